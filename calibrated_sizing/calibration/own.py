"""A user's own calibrator, refit on the same schedule as the others."""

from typing import Any

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.refits import RefittedModel
from calibrated_sizing._support.user_code import UserClass
from calibrated_sizing.calibration.base import Calibrated, Learner, Scored, Windowed, blank_answers
from calibrated_sizing.outcomes.trade import Outcome
from calibrated_sizing.signals.logits import LEAST_DOUBT


class OwnCalibrator(UserClass, Windowed):
    """A class with `fit(logits, outcomes)` and `predict(logits)`.

    Each fit gets a fresh instance and a copy of the resolved window, and `predict` gets one logit at a
    time, so the class is never handed anything from the future.

    Parameters
    ----------
    model : class or object
        Your class, or an instance to copy.
    type : str
        In place of `model`: "file.py:Class" or "package.module:Class".
    min_history, window, refit_every
        As for `Isotonic`.
    **arguments
        Passed to your constructor, as is any setting above that you give and that it names.

    Examples
    --------
    >>> class WinRate:
    ...     def fit(self, logits, outcomes):
    ...         self.rate = outcomes.mean()
    ...
    ...     def predict(self, logits):
    ...         return np.full(len(logits), self.rate)
    >>> calibrator = cs.OwnCalibrator(model=WinRate, min_history=2)
    >>> cs.walk_forward(calibrator, [1, 1, 1], [1, 0, 1], delay=1).tolist()
    [nan, nan, 0.5]
    """

    model_config = UserClass.model_config

    def start(self, classes: int = 2) -> Learner:
        return _Refitter(self, schedule=self)

    def _start_one_fit(self, classes: int) -> Learner:
        # Only the schedule is widened: a class that takes `window` still gets the one that was given.
        return _Refitter(self, schedule=self._for_one_fit())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With the class and its arguments, and without the keys for which the class has its own default."""
        unsaid = self.unsaid_keys
        return {name: value for name, value in super().get_params().items() if name not in unsaid} | self.as_given()


class _Refitter(Learner):
    SAVED = ("window",)

    def __init__(self, settings: OwnCalibrator, schedule: Windowed) -> None:
        self._settings = settings
        self._make = settings.maker("fit", "predict")
        self._model = RefittedModel(self._fit)
        self.window = schedule.refit_window(3)

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        rows = np.column_stack([outcomes["score"], outcomes["outcome"], outcomes["level_overlap"]])
        answers = blank_answers(len(signals))
        for i, model, past in self._model.for_each_signal(self.window.plan(rows, known)):
            p = self._predict(model, signals[i].score)
            *_, overlap = past[-1]
            # Its own error is unknown, so it gets that of a base rate: the least that any fit would have.
            answers[i].error = answers[i].undiscounted_error = (overlap * p * (1 - p) / len(past)) ** 0.5
            answers[i].probability = p
        return answers

    def _fit(self, past: Floats) -> Any:
        model, (logits, outcomes, _) = self._make(), past.T.copy()
        fitted = model.fit(logits, outcomes)
        return fitted if hasattr(fitted, "predict") else model

    def _predict(self, model: Any, logit: float) -> float:
        answer = np.ravel(model.predict(np.array([logit])))
        if answer.size != 1 or answer.dtype.kind not in "fiub" or not 0 <= answer[0] <= 1:
            raise InputError(
                f"{self._settings.type}: predict gave {answer} for the logit {logit:g}; "
                "return one probability from 0 to 1 for each logit"
            )
        return min(max(float(answer[0]), LEAST_DOUBT), 1 - LEAST_DOUBT)
