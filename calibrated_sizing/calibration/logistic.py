"""Calibrators that are a logistic regression on features of the logit."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from calibrated_sizing.calibration import sliding
from calibrated_sizing.calibration.base import Calibrator, Learner, Windowed, blank_forecasts
from calibrated_sizing.compiled import Floats, Ints, Records, compiled
from calibrated_sizing.history import History
from calibrated_sizing.logits import to_probability


class Logistic(Windowed):
    @abstractmethod
    def features(self, logits: Floats) -> list[Floats | float]: ...

    def start(self) -> Learner:
        return _SlidingFit(self)


class Temperature(Logistic):
    """Divides logits by the temperature of least log loss. It never reverses the model."""

    type: Literal["temperature"] = "temperature"

    def features(self, logits: Floats) -> list[Floats | float]:
        return [logits]


class Platt(Logistic):
    """A temperature and an intercept, for signals whose base rate is not a half."""

    type: Literal["platt"] = "platt"

    def features(self, logits: Floats) -> list[Floats | float]:
        return [1.0, logits]


class _SlidingFit:
    def __init__(self, settings: Logistic) -> None:
        self._settings = settings
        features = len(settings.features(np.empty(0)))
        self.state = sliding.blank_state(features).copy()
        self.history = History(settings.window, (np.float64, features + 3))

    def advance(self, logits: Floats, outcomes: Records, known: Ints) -> Records:
        settings = self._settings
        rest = [outcomes["outcome"], outcomes["slope_overlap"], outcomes["level_overlap"]]
        history, start = self.history.extend(_table(settings.features(outcomes["logit"]) + rest, len(outcomes)))
        features, forecasts = _table(settings.features(logits), len(logits)), blank_forecasts(len(logits))
        schedule = settings.window or 1 << 62, 1.0, settings.min_history, settings.refit_every
        sliding.advance(self.state, history, start, known, features, forecasts, *schedule)
        return forecasts


def _table(columns: list[Floats | float], rows: int) -> Floats:
    table = np.empty((rows, len(columns)))
    for position, column in enumerate(columns):
        table[:, position] = column
    return table


class Uncalibrated(Calibrator):
    """Takes the model at its word."""

    type: Literal["none"] = "none"
    min_history: int = Field(0, ge=0)
    """Outcomes to wait for before trading."""

    def start(self) -> Learner:
        return _AsGiven()


class _AsGiven:
    def advance(self, logits: Floats, outcomes: Records, known: Ints) -> Records:
        forecasts = blank_forecasts(len(logits))
        _as_given(logits, forecasts)
        return forecasts


@compiled
def _as_given(logits: Floats, forecasts: Records) -> None:
    for i in range(len(logits)):
        forecast = forecasts[i]
        forecast.probability = to_probability(logits[i])
        forecast.uncertainty, forecast.slope, forecast.intercept = 0.0, 1.0, 0.0
