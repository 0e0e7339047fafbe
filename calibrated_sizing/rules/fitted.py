"""Rules fitted on resolved signals whose confidence was above a half (Meyer, Barziy and Joubert, 2023)."""

import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.refits import NO_FIT, REFIT, RefitWindow
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.rules.base import FittedRule, RuleLearner, rows_used

_LINEAR, _ECDF, _RAMP, _SIGMOID = range(4)
_LEAST_ROWS = 10

# Where the search for a curve may go, in deviations of the past confidences from their mean.
_LOWEST_MIDDLE, _HIGHEST_MIDDLE = -8, 2
_LEAST_LOG_WIDTH, _MOST_LOG_WIDTH = -2.5, 2
_FIRST_STEP, _LEAST_STEP = 0.5, 0.03


class _Curve(Record):
    """In units of confidence. A `width` of 0 is no bet."""

    middle: float
    width: float


class _OnWindow(FittedRule):
    weight: float = Field(1.0, gt=0)
    """The weight of a full-size bet."""
    window: int = Field(1000, ge=_LEAST_ROWS, le=10**6)
    """Past signals used, of those above a half."""
    shape: ClassVar[int]

    def start(self, stretch: int) -> RuleLearner:
        return _Learner(self, getattr(self, "refit_every", 1), stretch)


class Linear(_OnWindow):
    """The confidence, rescaled from 0 to 1 between the smallest and the largest past one.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.
    window : int, default 1000
        Resolved signals used, of those whose confidence was above a half.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.Linear(weight=0.5, window=250))
    """

    type: Literal["linear"] = "linear"
    shape: ClassVar[int] = _LINEAR


class Ecdf(_OnWindow):
    """The share of past confidences that were no higher.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.
    window : int, default 1000
        Resolved signals used, of those whose confidence was above a half.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.Ecdf(weight=0.5, window=250))
    """

    type: Literal["ecdf"] = "ecdf"
    shape: ClassVar[int] = _ECDF


class _Optimal(_OnWindow):
    refit_every: int = Field(50, ge=1)
    """New past signals between fits."""


class OptimalLinear(_Optimal):
    """a p + b, clipped to 0 and 1, with the a >= 0 and b that gave past signals the best Sharpe ratio.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.
    window : int, default 1000
        Resolved signals used, of those whose confidence was above a half.
    refit_every : int, default 50
        New resolved signals between fits.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.OptimalLinear(window=500, refit_every=20))
    """

    type: Literal["optimal_linear"] = "optimal_linear"
    shape: ClassVar[int] = _RAMP


class OptimalSigmoid(_Optimal):
    """The logistic function of a p + b, with the a >= 0 and b that gave past signals the best Sharpe ratio.

    Parameters
    ----------
    weight : float, default 1
        The weight of a full-size bet, as a share of equity.
    window : int, default 1000
        Resolved signals used, of those whose confidence was above a half.
    refit_every : int, default 50
        New resolved signals between fits.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.OptimalSigmoid(window=500, refit_every=20))
    """

    type: Literal["optimal_sigmoid"] = "optimal_sigmoid"
    shape: ClassVar[int] = _SIGMOID


class _Learner(RuleLearner):
    SAVED = ("curve", "window")

    def __init__(self, rule: _OnWindow, refit_every: int, stretch: int) -> None:
        self._rule = rule
        self.curve = _Curve.zeros(1)
        self.window = RefitWindow(rule.window * stretch, _LEAST_ROWS, refit_every * stretch, 2)

    def weigh(self, forecasts: Records[Forecast], costs: Floats, past: Floats, known: Ints) -> Floats:
        new = forecasts["confidence"].copy()
        past_confidences, _ = past.T
        rows, rows_known = rows_used(past, past_confidences > 0.5, known)
        history, _, window, actions, ends = self.window.plan(rows, rows_known, new > 0.5)
        confidences, returns = history.T.copy()
        shares = _shares(self.curve, self._rule.shape, confidences, returns, window, actions, ends, new)
        return self._rule.weight * shares


@compiled
def _shares(
    curves: Records[_Curve],
    shape: int,
    confidences: Floats,
    returns: Floats,
    window: int,
    actions: Ints,
    ends: Ints,
    new: Floats,
) -> Floats:
    """The share of a full-size bet for each `new` confidence, from the past ones that `Refits` allows it."""
    curve = curves[0]
    shares = np.zeros(len(new))
    lowest_at = highest_at = scanned = -1
    for i in range(len(new)):
        if actions[i] == NO_FIT:
            continue
        p = new[i]
        end = ends[i]
        first = max(end - window, 0)
        if shape == _ECDF:
            shares[i] = _rank(confidences[first:end], p)
        elif shape == _LINEAR:
            # The window is scanned again only when one of its extremes has left it.
            if min(lowest_at, highest_at) < first:
                lowest_at = highest_at = scanned = first
            for row in range(scanned, end):
                lowest_at = row if confidences[row] <= confidences[lowest_at] else lowest_at
                highest_at = row if confidences[row] >= confidences[highest_at] else highest_at
            scanned = end
            low, high = confidences[lowest_at], confidences[highest_at]
            shares[i] = 1.0 if p >= high else 0.0 if p <= low else (p - low) / (high - low)
        else:
            if actions[i] == REFIT:
                _fit_curve(curve, confidences[first:end], returns[first:end], shape)
            shares[i] = _curve((p - curve.middle) / curve.width, shape) if curve.width > 0 else 0.0
    return shares


@compiled
def _rank(past: Floats, p: float) -> float:
    """The share of `past` confidences that are no higher than `p`."""
    below = 0
    for i in range(len(past)):
        below += past[i] <= p
    return below / len(past)


@inlined
def _curve(x: float, shape: int) -> float:
    """The share of a full-size bet at `x` widths above the middle. The ramp has the sigmoid's slope there."""
    return min(max(0.5 + x / 4, 0.0), 1.0) if shape == _RAMP else float(1 / (1 + np.exp(-x)))


@compiled
def _fit_curve(curve: _Curve, confidences: Floats, returns: Floats, shape: int) -> None:
    """Set `curve` to the best for these resolved signals: a coarse grid, then a pattern search.

    The width is 0, for no bet, if no curve made money. A Sharpe ratio ignores scale, so the curve's middle is kept
    from going far above the mean confidence, where every bet would be tiny.
    """
    mean = confidences.mean()
    deviation = max(confidences.std(), 1e-9)
    standard = (confidences - mean) / deviation
    best = middle = log_width = 0.0
    for trial_middle in range(-4, 3):
        for trial_width in range(-2, 2):
            sharpe = _sharpe(standard, returns, float(trial_middle), float(trial_width), shape)
            if sharpe > best:
                best = sharpe
                middle, log_width = float(trial_middle), float(trial_width)
    step = _FIRST_STEP
    while best > 0 and step > _LEAST_STEP:
        before = best
        for across, up in (step, 0.0), (-step, 0.0), (0.0, step), (0.0, -step):
            if (
                _LOWEST_MIDDLE <= middle + across <= _HIGHEST_MIDDLE
                and _LEAST_LOG_WIDTH <= log_width + up <= _MOST_LOG_WIDTH
            ):
                sharpe = _sharpe(standard, returns, middle + across, log_width + up, shape)
                if sharpe > best * (1 + 1e-5):
                    best = sharpe
                    middle += across
                    log_width += up
        step /= 2 if best == before else 1
    curve.middle = mean + middle * deviation
    curve.width = deviation * math.exp(log_width) * (best > 0)


@compiled
def _sharpe(standard: Floats, returns: Floats, middle: float, log_width: float, shape: int) -> float:
    """The Sharpe ratio, for one trade, of sizing `returns` by this curve of their `standard` confidences."""
    total = square = 0.0
    steepness = math.exp(-log_width)
    for i in range(len(standard)):
        gain = _curve((standard[i] - middle) * steepness, shape) * returns[i]
        total += gain
        square += gain * gain
    return total / math.sqrt(max(len(standard) * square - total * total, 1e-300))
