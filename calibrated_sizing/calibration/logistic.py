"""Calibrators that are a logistic regression on features of the logit."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from calibrated_sizing._support.compiled import Floats, Ints, compiled
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.base import Calibrated, Calibrator, Learner, Scored, Windowed, blank_answers
from calibrated_sizing.calibration.polynomial import blank_fit
from calibrated_sizing.calibration.rows import class_logits, softmax
from calibrated_sizing.calibration.sliding import slide
from calibrated_sizing.outcomes.trade import Outcome
from calibrated_sizing.signals.logits import to_probability

_HALF_LIVES_KEPT = 30


class Logistic(Windowed):
    half_life: float | None = Field(None, ge=5, le=10**7)
    """Outcomes after which one counts half as much. The window then defaults to 30 half-lives."""

    @model_validator(mode="before")
    @classmethod
    def _widen_for_half_life(cls, given: Any) -> Any:
        half_life = given.get("half_life") if isinstance(given, Mapping) else None
        if isinstance(half_life, int | float) and 5 <= half_life <= 10**7:
            return {"window": math.ceil(_HALF_LIVES_KEPT * half_life), **given}
        return given

    @property
    def decay(self) -> float:
        """What each outcome's weight is multiplied by when another comes."""
        return float(0.5 ** (1 / (self.half_life * self._stretch))) if self.half_life else 1.0

    @abstractmethod
    def features(self, logits: Floats) -> list[Floats | float]: ...

    def start(self, classes: int = 2) -> Learner:
        return _SlidingFit(self, 2)

    def _for_one_fit(self) -> Self:
        return super()._for_one_fit().model_copy(update={"half_life": None})


class Temperature(Logistic):
    """Divides logits by the temperature of least log loss. It never reverses the model.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes in each fit; None for all so far.
    refit_every : int, default 1
        New outcomes between fits.
    half_life : float, optional
        Outcomes after which one counts half as much. The window then defaults to 30 half-lives.

    Examples
    --------
    >>> calibration = cs.Temperature().fit([2, 2, 2, 2], [1, 1, 1, 0])
    >>> round(calibration.temperature, 2), calibration.predict([2]).round(2).tolist()
    (1.82, [0.75])
    """

    type: Literal["temperature"] = "temperature"

    def features(self, logits: Floats) -> list[Floats | float]:
        return [logits]

    def start(self, classes: int = 2) -> Learner:
        return _SlidingFit(self, classes)


class Platt(Logistic):
    """A temperature and an intercept, for signals whose base rate is not a half.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes in each fit; None for all so far.
    refit_every : int, default 1
        New outcomes between fits.
    half_life : float, optional
        Outcomes after which one counts half as much. The window then defaults to 30 half-lives.

    Examples
    --------
    >>> calibration = cs.Platt().fit([-2, -2, -2, -2, 2, 2, 2, 2], [0, 0, 1, 1, 0, 1, 1, 1])
    >>> calibration.predict([-2, 2]).round(2).tolist()
    [0.5, 0.75]
    """

    type: Literal["platt"] = "platt"

    def features(self, logits: Floats) -> list[Floats | float]:
        return [1.0, logits]


class Beta(Logistic):
    """Platt with separate slopes for the low and the high end (Kull, Silva Filho and Flach, 2017).

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes in each fit; None for all so far.
    refit_every : int, default 1
        New outcomes between fits.
    half_life : float, optional
        Outcomes after which one counts half as much. The window then defaults to 30 half-lives.

    Examples
    --------
    >>> calibration = cs.Beta().fit([-2, -2, -2, 0, 0, 2, 2, 2, 2], [0, 0, 1, 0, 1, 0, 1, 1, 1])
    >>> calibration.predict([-2, 0, 2]).round(2).tolist()
    [0.33, 0.5, 0.75]
    """

    type: Literal["beta"] = "beta"

    def features(self, logits: Floats) -> list[Floats | float]:
        return [1.0, -np.logaddexp(0, -logits), np.logaddexp(0, logits)]


class _SlidingFit(Learner):
    SAVED = ("fit", "window")

    def __init__(self, settings: Logistic, classes: int) -> None:
        self._features, self._classes = settings.features, classes
        self._decay = settings.decay
        features = len(settings.features(np.empty(0)))
        self.fit = blank_fit(features, classes).copy()
        self.window = settings.refit_window(features + 3 + classes * (classes > 2), rereads_window=False)

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        history, start, window, actions, _ = self.window.plan(self._rows(outcomes), known)
        features, answers = _table(self._features(signals["score"]), len(signals)), blank_answers(len(signals))
        slide(self.fit, history, start, window, self._decay, known, actions, features, answers)
        return _with_classes(answers, signals, self._classes)

    def _rows(self, outcomes: Records[Outcome]) -> Floats:
        overlaps = outcomes["slope_overlap"], outcomes["level_overlap"]
        if self._classes == 2:
            return _table([*self._features(outcomes["score"]), outcomes["outcome"], *overlaps], len(outcomes))
        logits, true = class_logits(outcomes), np.rint(outcomes["outcome"] * (self._classes - 1)).astype(np.int64)
        spread, gaps = np.ptp(logits, axis=1), logits - np.take_along_axis(logits, true[:, None], axis=1)
        is_top = (gaps >= 0).sum(axis=1) == 1
        return _table([spread, is_top, *overlaps, *(gaps.T / np.maximum(spread, 1e-300))], len(outcomes))


def _table(columns: list[Any], rows: int) -> Floats:
    table = np.empty((rows, len(columns)))
    for position, column in enumerate(columns):
        table[:, position] = column
    return table


def _with_classes(answers: Records[Calibrated], signals: Scored, classes: int) -> Records[Calibrated]:
    if classes > 2:
        chances = softmax(class_logits(signals), answers["slope"])
        answers["probability"] = 0.5 + (chances[:, -1] - chances[:, 0]) / 2
    return answers


class Uncalibrated(Calibrator):
    """Takes the model at its word.

    Parameters
    ----------
    min_history : int, default 0
        Outcomes to wait for before trading.

    Examples
    --------
    >>> cs.walk_forward(cs.Uncalibrated(), [0, 2], [1, 0], delay=1).round(2).tolist()
    [0.5, 0.88]
    """

    type: Literal["none"] = "none"
    min_history: int = Field(0, ge=0)
    """Outcomes to wait for before trading."""

    @property
    def trusts_model(self) -> bool:
        return True

    def start(self, classes: int = 2) -> Learner:
        return _AsGiven(classes)


class _AsGiven(Learner):
    def __init__(self, classes: int) -> None:
        self._classes = classes

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        answers = blank_answers(len(signals))
        _as_given(signals["score"].copy(), answers)
        return _with_classes(answers, signals, self._classes)


@compiled
def _as_given(logits: Floats, answers: Records[Calibrated]) -> None:
    """Fill in each answer with its logit's own probability, and no error."""
    for i in range(len(logits)):
        answer = answers[i]
        answer.probability = to_probability(logits[i])
        answer.slope = 1.0
        answer.error = answer.undiscounted_error = answer.intercept = 0.0
