"""Maximum-likelihood logistic regression on a sliding window, at a cost that ignores the window's length.

The window's log loss is kept as a Taylor polynomial in the coefficients, about an anchor. Its moments
are sums over rows, so a row is added or dropped without visiting the others, and a refit is two Newton
steps on the polynomial. The window is read again only to move the anchor, when a bound on the
polynomial's error says so.

A row of history is its features, then its outcome and its two overlap factors. With several features
the first is the constant 1, and its coefficient is the only one that may be negative.

A softmax temperature is the same problem in one coefficient. Its feature is the range of the row's class
logits, its outcome says whether the true class came top, and the row ends
with each class's logit less the true class's, divided by that range.
"""

import math
from functools import partial

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, fused
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.refits import NO_FIT, REFIT
from calibrated_sizing.calibration.base import Calibrated
from calibrated_sizing.calibration.losses import (
    CURVATURE,
    LEVEL_OVERLAP,
    OUTCOME,
    RESIDUAL,
    SLOPE_OVERLAP,
    differentiate,
)
from calibrated_sizing.calibration.polynomial import Fit, axis_of, order_of, parent_of, times_one, times_two
from calibrated_sizing.signals.logits import to_probability

_TOLERANCE = 1e-7  # on a typical row's calibrated logit
_SATURATED = 40.0  # beyond this logit a row has no curvature left in double precision
_ANCHOR_LIFE = 8  # windows; bounds the rounding error that adding and dropping leave behind
_REACH = 1.5  # how far any row's logit may move from the anchor's: about half way to the poles at +-i*pi
_POLYNOMIAL_STEPS, _ROW_STEPS, _HALVINGS = 6, 100, 40  # the most that each search may take
_SLOW_STEPS = 25  # a search that is still moving after this many is heading for infinity

_CONSTANT = 0  # the polynomial's term with no coefficient in it
_INTERCEPT, _LOW_SLOPE = 0, 1  # places in `theta`, when there are several; the last is the slope at the high end


@partial(compiled, unrolls=True)
def slide(
    state: Records[Fit],
    history: Floats,
    start: int,
    window: int,
    decay: float,
    known: Ints,
    actions: Ints,
    features: Floats,
    answers: Records[Calibrated],
) -> None:
    """Learn `history[start:]`, answering for row i of `features` after the first `known[i]` of those.

    `window` is in outcomes, each new one multiplies older weights by `decay`, and `actions` are those of `Refits`.
    """
    fit = state[0]
    end = start
    oldest_weight = decay**window
    for i in range(len(known) + 1):
        while end < (start + known[i] if i < len(known) else len(history)):
            if fit.anchored:
                if decay < 1:
                    for t in range(len(fit.moments)):
                        fit.moments[t] *= decay
                    fit.tail *= decay
                _add(fit, history, end, 1.0)
                if fit.count >= window:
                    _add(fit, history, end - window, -oldest_weight)
            fit.count += 1
            end += 1
        if i == len(known) or actions[i] == NO_FIT:
            continue
        if actions[i] == REFIT:
            rows = min(fit.count, window)
            fresh = fit.anchored != 0 and fit.count - fit.anchored_at < _ANCHOR_LIFE * rows
            if not (fresh and _solve_polynomial(fit)):
                _move_anchor(fit, history[end - rows : end], decay)
        # Fading weights make the curvature understate the evidence (Kish's effective sample size).
        kish = (1 + decay ** min(fit.count, window)) / (1 + decay) if decay < 1 else 1.0
        slope_overlap = kish * history[end - 1, len(fit.theta) + SLOPE_OVERLAP]
        level_overlap = kish * history[end - 1, len(fit.theta) + LEVEL_OVERLAP]
        _answer(fit, features, i, slope_overlap, level_overlap, answers[i])


@fused
def _answer(fit: Fit, features: Floats, i: int, slope_overlap: float, level_overlap: float, answer: Calibrated) -> None:
    """Fill in `answer` for row i of `features`. The overlaps are factors on the two parts of its variance."""
    dimensions = len(fit.theta)
    p = to_probability(_dot(fit.theta, features, i))
    level_variance = 1 / fit.curvature if dimensions > 1 else 0.0
    slope_variance = max(_quadratic(fit.inverse, features, i) - level_variance, 0.0)
    answer.probability = p
    answer.error = p * (1 - p) * math.sqrt(slope_variance * slope_overlap + level_variance * level_overlap)
    answer.undiscounted_error = answer.error
    answer.slope = fit.theta[0] if dimensions == 1 else (fit.theta[_LOW_SLOPE] + fit.theta[dimensions - 1]) / 2
    answer.intercept = 0.0 if dimensions == 1 else fit.theta[_INTERCEPT]


@fused
def _dot(vector: Floats, rows: Floats, i: int) -> float:
    """The calibrated logit that the coefficients in `vector` give to row i."""
    total = 0.0
    for j in range(len(vector)):
        total += vector[j] * rows[i, j]
    return total


@fused
def _quadratic(matrix: Floats, rows: Floats, i: int) -> float:
    """x' M x, for row i's features x."""
    total = 0.0
    for j in range(len(matrix)):
        for k in range(len(matrix)):
            total += matrix[j, k] * rows[i, j] * rows[i, k]
    return total


@fused
def _misses(fit: Fit, theta: Floats, rows: Floats, i: int) -> bool:
    """Whether `theta` fails to put row i firmly on its outcome's side. A zero logit says nothing."""
    dimensions = len(theta)
    logit = _dot(theta, rows, i)
    outcome = rows[i, dimensions + OUTCOME]
    if dimensions == 1 and rows[i, 0] == 0:
        return False
    if len(fit.chances) > 2:
        return bool(logit <= 0 or outcome != 1)
    return not ((logit > 0 and outcome == 1) or (logit < 0 and outcome == 0))


@fused
def _add(fit: Fit, rows: Floats, i: int, weight: float) -> None:
    """Add row i to the polynomial and to the bounds on its error. A negative `weight` drops it."""
    degree = len(fit.derivatives) - 1
    logit = _dot(fit.anchor, rows, i)
    differentiate(fit, rows, i, logit, degree)
    for k in range(1, degree + 1):
        fit.derivatives[k] *= weight
    curvature = fit.derivatives[CURVATURE]
    fit.powers[_CONSTANT] = 1.0
    fit.moments[_CONSTANT] += curvature
    for t in range(1, len(fit.moments)):
        fit.powers[t] = fit.powers[parent_of(fit, t)] * rows[i, axis_of(fit, t)]
        fit.moments[t] += fit.derivatives[order_of(fit, t)] * fit.powers[t]
    leverage = np.sqrt(abs(_quadratic(fit.metric_inverse, rows, i)))
    fit.tail += curvature * leverage ** (degree + 1)
    reach = max(_REACH, abs(logit) - _SATURATED) if len(fit.chances) == 2 else _REACH
    fit.radius = min(fit.radius, reach / leverage)
    if fit.smoothing > 0 and weight > 0 and _misses(fit, fit.separator, rows, i):
        fit.anchored = False


@fused
def _solve_polynomial(fit: Fit) -> bool:
    """Move `theta` to the polynomial's minimum; False if the answer cannot be trusted."""
    dimensions = len(fit.theta)
    degree = len(fit.derivatives) - 1
    fit.curvature = fit.moments[_CONSTANT]
    for j in range(dimensions):
        # The error bounds are in the metric, so they hold only while the Hessian stays near it.
        growth = (fit.moments[fit.curved[_CONSTANT, j, j]] + 1e-300) / (fit.metric[j, j] + 1e-300)
        if not 0.5 <= growth <= 2:
            return False
    for _ in range(_POLYNOMIAL_STEPS):
        fit.powers[_CONSTANT] = 1.0
        for t in range(1, len(fit.times)):
            j = axis_of(fit, t)
            fit.powers[t] = fit.powers[parent_of(fit, t)] * ((fit.theta[j] - fit.anchor[j]) * fit.share[t])
        for j in range(dimensions):
            total = 0.0
            for t in range(len(fit.times)):
                total += fit.moments[times_one(fit, t, j)] * fit.powers[t]
            fit.gradient[j] = total
            for k in range(j + 1):
                total = 0.0
                for t in range(len(fit.curved)):
                    total += fit.moments[times_two(fit, t, j, k)] * fit.powers[t]
                fit.hessian[j, k] = fit.hessian[k, j] = total
        decrement = _newton_step(fit)
        _take_step(fit, 1.0)
        if decrement < 0.05 * _TOLERANCE * fit.curvature:
            break
    else:
        return False
    moved = uncancelled = 0.0
    for j in range(dimensions):
        uncancelled += fit.metric[j, j] * (fit.theta[j] - fit.anchor[j]) ** 2
        for k in range(dimensions):
            moved += fit.metric[j, k] * (fit.theta[j] - fit.anchor[j]) * (fit.theta[k] - fit.anchor[k])
    distance = np.sqrt(abs(moved) / fit.anchor_curvature)
    # The logistic function's poles at +-i*pi set the size of the first term left out.
    remainder = 8 / math.pi * fit.tail * (distance / math.pi) ** degree
    accurate = remainder <= _TOLERANCE * fit.curvature
    # Large moves that cancel between coefficients would leave only rounding error.
    well_conditioned = uncancelled <= 25 * fit.curvature
    return bool(distance <= fit.radius and accurate and well_conditioned)


@fused
def _newton_step(fit: Fit) -> float:
    """Set `step` and `inverse`, holding slopes that press on zero. Returns the squared decrement."""
    dimensions = len(fit.theta)
    first_slope = _LOW_SLOPE if dimensions > 1 else 0
    for j in range(dimensions):
        fit.held[j] = j >= first_slope and fit.theta[j] <= 0 and fit.gradient[j] >= 0
    decrement = 0.0
    settled = False
    while not settled:
        _invert(fit, 0.0)
        decrement = 0.0
        settled = True
        for j in range(dimensions):
            fit.step[j] = 0.0
            for k in range(dimensions):
                fit.step[j] -= fit.inverse[j, k] * fit.gradient[k]
            decrement -= fit.step[j] * fit.gradient[j]
            if j >= first_slope and fit.theta[j] <= 0 and fit.step[j] < 0:
                fit.held[j] = True
                settled = False
    return decrement


@fused
def _invert(fit: Fit, ridge: float) -> None:
    """Invert the Hessian by sweeps, leaving out held coefficients and those the data do not determine."""
    dimensions = len(fit.theta)
    for j in range(dimensions):
        for k in range(dimensions):
            fit.inverse[j, k] = fit.hessian[j, k]
        fit.inverse[j, j] += ridge * (fit.hessian[j, j] + 1e-40)
    for j in range(dimensions):
        pivot = fit.inverse[j, j]
        scale = 1 / pivot if pivot > 1e-12 * fit.hessian[j, j] and not fit.held[j] else 0.0
        fit.inverse[j, j] = 1.0
        for k in range(dimensions):
            fit.inverse[j, k] *= scale
        for other in range(dimensions):
            if other != j:
                factor = fit.inverse[other, j]
                fit.inverse[other, j] = 0.0
                for k in range(dimensions):
                    fit.inverse[other, k] -= factor * fit.inverse[j, k]


@fused
def _take_step(fit: Fit, length: float) -> None:
    """Go `length` along `step`, or less if a slope reaches zero first."""
    dimensions = len(fit.theta)
    blocked = -1
    for j in range(_LOW_SLOPE if dimensions > 1 else 0, dimensions):
        if fit.theta[j] + length * fit.step[j] < 0:
            length = -fit.theta[j] / fit.step[j]
            blocked = j
    for j in range(dimensions):
        fit.theta[j] = 0.0 if j == blocked else fit.theta[j] + length * fit.step[j]


@compiled
def _move_anchor(fit: Fit, rows: Floats, decay: float) -> None:
    """Fit the window's `rows`, oldest first, and build the polynomial afresh about the answer."""
    dimensions = len(fit.theta)
    fit.smoothing = 0.0
    if not _fit_rows(fit, rows, decay):
        # Separable rows have no finite optimum. Softened outcomes do, as in Platt (1999).
        for j in range(dimensions):
            fit.separator[j] = fit.theta[j]
        fit.smoothing = 1 / (len(rows) + 2)
        _fit_rows(fit, rows, decay)
    for j in range(dimensions):
        fit.held[j] = False
    _invert(fit, 1e-10)
    for j in range(dimensions):
        fit.anchor[j] = fit.theta[j]
        for k in range(dimensions):
            fit.metric[j, k] = fit.hessian[j, k]
            fit.metric_inverse[j, k] = fit.inverse[j, k] * fit.curvature
    _newton_step(fit)
    for t in range(len(fit.moments)):
        fit.moments[t] = 0.0
    fit.anchor_curvature = fit.curvature
    fit.radius = np.inf
    fit.tail = 0.0
    weight = 1.0
    for i in range(len(rows) - 1, -1, -1):
        _add(fit, rows, i, weight)
        weight *= decay
    fit.anchored = True
    fit.anchored_at = fit.count


@compiled
def _fit_rows(fit: Fit, rows: Floats, decay: float) -> bool:
    """Damped Newton from zero on the rows themselves; False if the optimum is at infinity. Overwrites `anchor`."""
    dimensions = len(fit.theta)
    for j in range(dimensions):
        fit.theta[j] = 0.0
    loss, misses = _evaluate(fit, rows, decay)
    for iteration in range(_ROW_STEPS):
        if misses == 0 and fit.smoothing == 0:
            return False
        if _newton_step(fit) < 1e-20 * len(rows):
            drifting = False
            for j in range(dimensions):
                drifting |= abs(fit.step[j]) > 1e-3 * abs(fit.theta[j])
            return iteration < _SLOW_STEPS or not drifting
        before = loss
        length = 1.0
        for j in range(dimensions):
            fit.anchor[j] = fit.theta[j]
        for _ in range(_HALVINGS):
            _take_step(fit, length)
            loss, misses = _evaluate(fit, rows, decay)
            if loss <= before * (1 + 1e-9):
                break
            length /= 2
            for j in range(dimensions):
                fit.theta[j] = fit.anchor[j]
    return False


@compiled
def _evaluate(fit: Fit, rows: Floats, decay: float) -> tuple[float, int]:
    """Set the gradient and Hessian at `theta`; returns the loss and how many rows it misses."""
    dimensions = len(fit.theta)
    for j in range(dimensions):
        fit.gradient[j] = 0.0
        for k in range(dimensions):
            fit.hessian[j, k] = 0.0
    fit.curvature = 0.0
    loss = 0.0
    misses = 0
    weight = 1.0
    for i in range(len(rows) - 1, -1, -1):
        loss += weight * differentiate(fit, rows, i, _dot(fit.theta, rows, i), CURVATURE)
        residual = fit.derivatives[RESIDUAL]
        curvature = weight * fit.derivatives[CURVATURE]
        misses += _misses(fit, fit.theta, rows, i)
        fit.curvature += curvature
        for j in range(dimensions):
            fit.gradient[j] += weight * residual * rows[i, j]
            for k in range(dimensions):
                fit.hessian[j, k] += curvature * rows[i, j] * rows[i, k]
        weight *= decay
    return loss, misses
