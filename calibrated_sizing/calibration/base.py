"""The interface that every calibrator has, and one fit on plain arrays."""

from abc import abstractmethod
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from calibrated_sizing.calibration.rows import Rows
from calibrated_sizing.compiled import Floats, Ints, Records, record
from calibrated_sizing.errors import InputError
from calibrated_sizing.settings import Settings

FORECAST = record(floats="probability uncertainty undiscounted slope intercept")
"""`probability` counts a tie, or the flat class, as half. `uncertainty` is its standard error, and
`undiscounted` the part of that which it has not already been shrunk for. What a calibrator lacks is NaN."""

NO_SKILL_TEMPERATURE = 1e12
"""Stands for the infinite temperature of a slope of zero, so that tables stay finite."""

_BLANK = np.full(FORECAST.itemsize // 8, np.nan).view(FORECAST)


def blank_forecasts(count: int) -> Records:
    return _BLANK.repeat(count)


def to_temperature(slope: Floats) -> Floats:
    return 1 / np.maximum(slope, 1 / NO_SKILL_TEMPERATURE)


class Learner(Protocol):
    """A calibrator in use: its one stateful step serves a bar and a whole history alike."""

    def advance(self, signals: Records, outcomes: Records, known: Ints) -> Records:
        """Learn all the new `outcomes`, forecasting `signals[i]` after the first `known[i]` of them."""


class Calibrator(Settings):
    """The settings of a way to turn logits into probabilities. It holds no state."""

    type: str
    min_history: int = Field(100, ge=1)
    """Outcomes needed before the first probability."""

    @abstractmethod
    def start(self, classes: int = 2) -> Learner:
        """A calibrator that knows only two classes reads three as up less down, with flat as a tie."""

    def fit(self, logits: ArrayLike, outcomes: ArrayLike) -> "Calibration":
        """One fit on all the rows given; NaN rows are skipped.

        Outcomes are 1, 0, or 0.5 for a tie. With three or more class logits a row, they are class numbers.
        """
        rows = self.read(logits)
        resolved, _ = rows.resolved(outcomes)
        if not len(resolved):
            raise InputError("nothing to fit; give at least one row with a logit and an outcome")
        learner = self._for_one_fit().start(rows.classes)
        learner.advance(resolved[:0], resolved, np.empty(0, np.int64))
        return Calibration(learner, rows.classes, resolved[:0].copy())

    def read(self, logits: ArrayLike) -> Rows:
        rows = Rows(logits)
        if rows.classes > 2 and self.type not in ("none", "temperature"):
            raise InputError(f"{self.type} is for two classes and there are {rows.classes}; use Temperature")
        return rows

    def _for_one_fit(self) -> Self:
        return self.model_copy(update={"min_history": 1})


class Windowed(Calibrator):
    """A calibrator refit on its most recent outcomes."""

    window: int | None = Field(500, ge=5, le=10**9)
    """Outcomes in each fit; null for all so far."""
    refit_every: int = Field(1, ge=1, le=10**9)
    """New outcomes between fits."""

    @property
    def schedule(self) -> tuple[int, int, int]:
        return self.window or 1 << 62, self.min_history, self.refit_every

    @property
    def outcomes_kept(self) -> int | None:
        """Enough to make the last fit again."""
        return self.window and self.window + self.refit_every

    def _for_one_fit(self) -> Self:
        return super()._for_one_fit().model_copy(update={"window": None})


class Calibration:
    """A fitted map from logits to probabilities."""

    def __init__(self, learner: Learner, classes: int, no_outcomes: Records) -> None:
        self._learner, self._classes, self._no_outcomes = learner, classes, no_outcomes

    def predict(self, logits: ArrayLike) -> Floats:
        """A probability for each row; with three or more classes, one for each class."""
        rows = Rows(logits)
        if rows.classes != self._classes:
            raise InputError(f"these logits have {rows.classes} classes; give {self._classes}, as in the fit")
        forecasts = blank_forecasts(len(rows.given))
        forecasts[rows.given] = self._forecast(rows.signals(rows.given))
        return rows.probabilities(forecasts["probability"], forecasts["slope"])

    @property
    def temperature(self) -> float:
        """What logits are divided by; 1e12 when no skill was found."""
        return float(to_temperature(self._forecast(np.zeros(1, self._no_outcomes.dtype))["slope"])[0])

    @property
    def intercept(self) -> float:
        return float(self._forecast(np.zeros(1, self._no_outcomes.dtype))["intercept"][0])

    def _forecast(self, signals: Records) -> Records:
        return self._learner.advance(signals, self._no_outcomes, np.zeros(len(signals), np.int64))
