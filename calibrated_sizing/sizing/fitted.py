"""Rules fitted on resolved signals whose confidence was above a half (Meyer, Barziy and Joubert, 2023)."""

import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.history import History, is_due
from calibrated_sizing.sizing.base import FittedRule, RuleLearner

_LINEAR, _ECDF, _RAMP, _SIGMOID = range(4)
_STATE = record(floats="middle width", ints="count fitted_at")
_LEAST_ROWS = 10


class _OnWindow(FittedRule):
    weight: float = Field(1.0, gt=0)
    """The weight of a full-size bet."""
    window: int = Field(1000, ge=_LEAST_ROWS, le=10**6)
    """Past signals used, of those above a half."""
    shape: ClassVar[int]

    def start(self) -> RuleLearner:
        return _Learner(self, getattr(self, "refit_every", 1))


class Linear(_OnWindow):
    """The confidence, rescaled from 0 to 1 between the smallest and the largest past one."""

    type: Literal["linear"] = "linear"
    shape: ClassVar[int] = _LINEAR


class Ecdf(_OnWindow):
    """The share of past confidences that were no higher."""

    type: Literal["ecdf"] = "ecdf"
    shape: ClassVar[int] = _ECDF


class _Optimal(_OnWindow):
    refit_every: int = Field(50, ge=1)
    """New past signals between fits."""


class OptimalLinear(_Optimal):
    """a p + b, clipped to 0 and 1, with the a >= 0 and b that gave past signals the best Sharpe ratio."""

    type: Literal["optimal_linear"] = "optimal_linear"
    shape: ClassVar[int] = _RAMP


class OptimalSigmoid(_Optimal):
    """The logistic function of a p + b, with the a >= 0 and b that gave past signals the best Sharpe ratio."""

    type: Literal["optimal_sigmoid"] = "optimal_sigmoid"
    shape: ClassVar[int] = _SIGMOID


class _Learner:
    def __init__(self, rule: _OnWindow, refit_every: int) -> None:
        self._weight, self._terms = rule.weight, (rule.shape, rule.window, refit_every)
        self.state = np.zeros(1, _STATE)
        self.history = History(rule.window, (np.float64, 2))

    def advance(self, bets: Records, forecasts: Records, sizes: Records, past: Floats, known: Ints) -> Floats:
        used = past[:, 0] > 0.5
        history, start = self.history.extend(past[used])
        known = np.concatenate([[0], used.cumsum()])[known]
        confidences, returns = history.T.copy()
        return self._weight * _advance(
            self.state, confidences, returns, start, known, sizes["confidence"].copy(), *self._terms
        )


@compiled
def _advance(
    state: Records,
    confidences: Floats,
    returns: Floats,
    start: int,
    known: Ints,
    new: Floats,
    shape: int,
    window: int,
    refit_every: int,
) -> Floats:
    s, shares = state[0], np.zeros(len(new))
    lowest_at = highest_at = scanned = -1
    for i in range(len(new)):
        p, end, count = new[i], start + known[i], s.count + known[i]
        first = max(end - window, 0)
        if not (p > 0.5 and count >= _LEAST_ROWS):
            continue
        if shape == _ECDF:
            shares[i] = _rank(confidences[first:end], p)
        elif shape == _LINEAR:
            if min(lowest_at, highest_at) < first:
                lowest_at = highest_at = scanned = first
            for row in range(scanned, end):
                lowest_at = row if confidences[row] <= confidences[lowest_at] else lowest_at
                highest_at = row if confidences[row] >= confidences[highest_at] else highest_at
            low, high, scanned = confidences[lowest_at], confidences[highest_at], end
            shares[i] = 1.0 if p >= high else 0.0 if p <= low else (p - low) / (high - low)
        else:
            if is_due(s, count, refit_every):
                _fit_curve(s, confidences[first:end], returns[first:end], shape)
                s.fitted_at = count
            shares[i] = _curve((p - s.middle) / s.width, shape) if s.width > 0 else 0.0
    s.count += len(confidences) - start
    return shares


@compiled
def _rank(past: Floats, p: float) -> float:
    below = 0
    for i in range(len(past)):
        below += past[i] <= p
    return below / len(past)


@inlined
def _curve(x: float, shape: int) -> float:
    return min(max(0.5 + x / 4, 0.0), 1.0) if shape == _RAMP else 1 / (1 + math.exp(-x))


@compiled
def _fit_curve(s: Record, confidences: Floats, returns: Floats, shape: int) -> None:
    """A coarse grid, then a pattern search. The width is 0, for no bet, if no curve made money.

    A Sharpe ratio ignores scale, so the curve's middle stays within two deviations of the mean confidence.
    """
    mean, deviation = confidences.mean(), max(confidences.std(), 1e-9)
    standard = (confidences - mean) / deviation
    best, middle, log_width = 0.0, 0.0, 0.0
    for trial_middle in range(-4, 3):
        for trial_width in range(-2, 2):
            sharpe = _sharpe(standard, returns, float(trial_middle), float(trial_width), shape)
            if sharpe > best:
                best, middle, log_width = sharpe, float(trial_middle), float(trial_width)
    step = 0.5
    while best > 0 and step > 0.03:
        before = best
        for across, up in (step, 0.0), (-step, 0.0), (0.0, step), (0.0, -step):
            if -8 <= middle + across <= 2 and -2.5 <= log_width + up <= 2:
                sharpe = _sharpe(standard, returns, middle + across, log_width + up, shape)
                if sharpe > best * (1 + 1e-5):
                    best, middle, log_width = sharpe, middle + across, log_width + up
        step /= 2 if best == before else 1
    s.middle, s.width = mean + middle * deviation, deviation * math.exp(log_width) * (best > 0)


@compiled
def _sharpe(standard: Floats, returns: Floats, middle: float, log_width: float, shape: int) -> float:
    total = square = 0.0
    steepness = math.exp(-log_width)
    for i in range(len(standard)):
        gain = _curve((standard[i] - middle) * steepness, shape) * returns[i]
        total, square = total + gain, square + gain * gain
    return total / math.sqrt(max(len(standard) * square - total * total, 1e-300))
