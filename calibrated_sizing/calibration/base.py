"""The interface that every calibrator has, and the two ways to use one on plain arrays."""

from abc import abstractmethod
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from calibrated_sizing.compiled import Floats, Ints, Records, record
from calibrated_sizing.errors import InputError
from calibrated_sizing.logits import as_logits, as_shares
from calibrated_sizing.outcomes import OUTCOME, Overlap
from calibrated_sizing.settings import Settings

FORECAST = record(floats="probability uncertainty slope intercept")
"""`uncertainty` is the probability's standard error. What a calibrator does not have is NaN."""

NO_SKILL_TEMPERATURE = 1e12
"""Stands for the infinite temperature of a slope of zero, so that tables stay finite."""

_CHUNK = 1 << 16


def blank_forecasts(count: int) -> Records:
    return np.full(count * FORECAST.itemsize // 8, np.nan).view(FORECAST)


def to_temperature(slope: Floats) -> Floats:
    return 1 / np.maximum(slope, 1 / NO_SKILL_TEMPERATURE)


class Learner(Protocol):
    """A calibrator in use: its one stateful step serves a bar and a whole history alike."""

    def advance(self, logits: Floats, outcomes: Records, known: Ints) -> Records:
        """Learn all the new `outcomes`, forecasting `logits[i]` after the first `known[i]` of them."""


class Calibrator(Settings):
    """The settings of a way to turn logits into probabilities. It holds no state."""

    type: str
    min_history: int = Field(100, ge=1)
    """Outcomes needed before the first probability."""

    @abstractmethod
    def start(self) -> Learner: ...

    def fit(self, logits: ArrayLike, outcomes: ArrayLike) -> "Calibration":
        """One fit on all the rows given. Outcomes are 1, 0, or 0.5 for a tie; NaN rows are skipped."""
        resolved, _ = _resolve(as_logits(logits), outcomes)
        if not len(resolved):
            raise InputError("nothing to fit; give at least one row with a logit and an outcome")
        learner = self._for_one_fit().start()
        learner.advance(np.empty(0), resolved, np.empty(0, np.int64))
        return Calibration(learner)

    def _for_one_fit(self) -> Self:
        return self.model_copy(update={"min_history": 1})


class Windowed(Calibrator):
    """A calibrator refit on its most recent outcomes."""

    window: int | None = Field(500, ge=5)
    """Outcomes in each fit; null for all so far."""
    refit_every: int = Field(1, ge=1)
    """New outcomes between fits."""

    def _for_one_fit(self) -> Self:
        return super()._for_one_fit().model_copy(update={"window": None})


class Calibration:
    """A fitted map from logits to probabilities."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def predict(self, logits: ArrayLike) -> Floats:
        values = as_logits(logits)
        probabilities = np.full(len(values), np.nan)
        given = ~np.isnan(values)
        probabilities[given] = self._forecast(values[given])["probability"]
        return probabilities

    @property
    def temperature(self) -> float:
        """What logits are divided by; 1e12 when no skill was found."""
        return float(to_temperature(self._forecast(np.zeros(1))["slope"])[0])

    @property
    def intercept(self) -> float:
        return float(self._forecast(np.zeros(1))["intercept"][0])

    def _forecast(self, logits: Floats) -> Records:
        return self._learner.advance(logits, np.empty(0, OUTCOME), np.zeros(len(logits), np.int64))


def walk_forward(calibrator: Calibrator, logits: ArrayLike, outcomes: ArrayLike, *, delay: ArrayLike) -> Floats:
    """One out-of-sample probability a row, NaN during warm-up.

    Outcome `i` is usable from row `i + delay`; `delay` is one number, or one for each row. A NaN logit
    is no signal, and a NaN outcome never resolves.
    """
    values, delays = as_logits(logits), np.asarray(delay)
    if delays.dtype.kind not in "iu" or delays.shape not in ((), values.shape) or (delays < 1).any():
        raise InputError(f"delay is {delays}; a row cannot know its own outcome, so use whole numbers from 1")
    resolved, rows = _resolve(values, outcomes)
    usable = np.minimum(rows + np.broadcast_to(delays, values.shape)[rows].astype(np.int64), len(values))
    if delays.ndim:
        order = usable.argsort(kind="stable")
        resolved, rows = resolved.take(order), rows[order]
    known = np.bincount(usable, minlength=len(values))[: len(values)].cumsum()
    resolved["overlapping"] = np.arange(len(rows)) - known[rows]
    learner, overlap = calibrator.start(), Overlap(int(delays.max(initial=1)))
    probabilities = np.full(len(values), np.nan)
    learned = 0
    for start in range(0, len(values), _CHUNK):
        part = slice(start, start + _CHUNK)
        given = ~np.isnan(values[part])
        new = resolved[learned : known[part][-1]]
        overlap.measure(new)
        forecasts = learner.advance(values[part][given], new, known[part][given] - learned)
        probabilities[part][given] = forecasts["probability"]
        learned += len(new)
    return probabilities


def _resolve(logits: Floats, outcomes: ArrayLike) -> tuple[Records, Ints]:
    """The rows that have both a logit and an outcome, and their positions."""
    values = as_shares(outcomes, "outcomes")
    if values.shape != logits.shape:
        raise InputError(f"there are {len(logits)} logits and {values.size} outcomes; give one of each a row")
    rows = np.flatnonzero(~np.isnan(logits + values))
    resolved = np.zeros(len(rows), OUTCOME)
    resolved["logit"], resolved["outcome"] = logits[rows], values[rows]
    resolved["slope_overlap"] = resolved["level_overlap"] = 1
    return resolved, rows
