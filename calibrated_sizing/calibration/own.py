"""A user's own calibrator, refit on the same schedule as the others."""

from typing import Any

import numpy as np

from calibrated_sizing.calibration.base import Learner, Windowed, blank_forecasts
from calibrated_sizing.compiled import Ints, Records, record
from calibrated_sizing.errors import InputError
from calibrated_sizing.history import History, is_due
from calibrated_sizing.logits import LEAST_DOUBT
from calibrated_sizing.user_code import UserClass

_STATE = record(ints="count fitted_at")


class OwnCalibrator(UserClass, Windowed):
    """A class with `fit(logits, outcomes)` and `predict(logits)`.

    Each fit gets a fresh instance and a copy of the resolved window, and `predict` gets one logit at a
    time, so the class is never handed anything from the future.
    """

    model_config = UserClass.model_config

    def start(self, classes: int = 2) -> Learner:
        return _Refitter(self)


class _Refitter:
    def __init__(self, settings: OwnCalibrator) -> None:
        self._settings, self._make = settings, settings.maker("fit", "predict")
        self._model: Any = None
        self.state = np.zeros(1, _STATE)
        self.history = History(settings.outcomes_kept, (np.float64, 3))

    def advance(self, signals: Records, outcomes: Records, known: Ints) -> Records:
        rows = np.column_stack([outcomes["logit"], outcomes["outcome"], outcomes["level_overlap"]])
        history, start = self.history.extend(rows)
        state, (window, min_history, refit_every) = self.state[0], self._settings.schedule
        forecasts = blank_forecasts(len(signals))
        for i, count in enumerate((state["count"] + known).tolist()):
            if count < min_history:
                continue
            if is_due(state, count, refit_every):
                state["fitted_at"], self._model = count, None
            end = start + state["fitted_at"] - state["count"]
            past = history[max(end - window, 0) : end]
            if self._model is None:
                model = self._make()
                fitted = model.fit(past[:, 0].copy(), past[:, 1].copy())
                self._model = fitted if hasattr(fitted, "predict") else model
            p = self._predict(signals["logit"][i])
            # Its own error is unknown, so it gets that of a base rate: the least that any fit would have.
            error = (past[-1, 2] * p * (1 - p) / len(past)) ** 0.5
            forecasts[i] = p, error, error, np.nan, np.nan
        state["count"] += len(outcomes)
        return forecasts

    def _predict(self, logit: float) -> float:
        answer = np.ravel(self._model.predict(np.array([logit])))
        if answer.size != 1 or answer.dtype.kind not in "fiub" or not 0 <= answer[0] <= 1:
            raise InputError(
                f"{self._settings.type}: predict gave {answer} for the logit {logit:g}; "
                "return one probability from 0 to 1 for each logit"
            )
        return min(max(float(answer[0]), LEAST_DOUBT), 1 - LEAST_DOUBT)
