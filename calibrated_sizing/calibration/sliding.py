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

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.refits import NO_FIT, REFIT
from calibrated_sizing.calibration.base import Calibrated
from calibrated_sizing.calibration.losses import differentiate
from calibrated_sizing.calibration.polynomial import Fit
from calibrated_sizing.signals.logits import to_probability

_TOLERANCE = 1e-7  # on a typical row's calibrated logit
_SATURATED = 40.0  # beyond this logit a row has no curvature left in double precision
_ANCHOR_LIFE = 8  # windows; bounds the rounding error that adding and dropping leave behind


@compiled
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
    """Learn `history[start:]`, forecasting row i of `features` after the first `known[i]` of those."""
    s, end = state[0], start
    oldest_weight = decay**window
    for i in range(len(known) + 1):
        while end < (start + known[i] if i < len(known) else len(history)):
            if s.anchored:
                if decay < 1:
                    for t in range(len(s.moments)):
                        s.moments[t] *= decay
                    s.tail *= decay
                _add(s, history, end, 1.0)
                if s.count >= window:
                    _add(s, history, end - window, -oldest_weight)
            s.count += 1
            end += 1
        if i == len(known) or actions[i] == NO_FIT:
            continue
        if actions[i] == REFIT:
            rows = min(s.count, window)
            if not (s.anchored and s.count - s.anchored_at < _ANCHOR_LIFE * rows and _solve_polynomial(s)):
                _move_anchor(s, history[end - rows : end], decay)
        # Fading weights make the curvature understate the evidence (Kish's effective sample size).
        kish = (1 + decay ** min(s.count, window)) / (1 + decay) if decay < 1 else 1.0
        d = len(s.theta)
        _answer(s, features, i, kish * history[end - 1, d + 1], kish * history[end - 1, d + 2], answers[i])


@inlined
def _answer(s: Fit, features: Floats, i: int, slope_overlap: float, level_overlap: float, answer: Calibrated) -> None:
    d = len(s.theta)
    p = to_probability(_dot(s.theta, features, i))
    level_variance = 1 / s.curvature if d > 1 else 0.0
    slope_variance = max(_quadratic(s.inverse, features, i) - level_variance, 0.0)
    answer.probability = p
    answer.error = p * (1 - p) * math.sqrt(slope_variance * slope_overlap + level_variance * level_overlap)
    answer.undiscounted_error = answer.error
    answer.slope = s.theta[0] if d == 1 else (s.theta[1] + s.theta[d - 1]) / 2
    answer.intercept = 0.0 if d == 1 else s.theta[0]


@inlined
def _dot(vector: Floats, rows: Floats, i: int) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += vector[j] * rows[i, j]
    return total


@inlined
def _quadratic(matrix: Floats, rows: Floats, i: int) -> float:
    total = 0.0
    for j in range(len(matrix)):
        for k in range(len(matrix)):
            total += matrix[j, k] * rows[i, j] * rows[i, k]
    return total


@inlined
def _misses(s: Fit, theta: Floats, rows: Floats, i: int) -> bool:
    """Whether `theta` fails to put row i firmly on its outcome's side. A zero logit says nothing."""
    d, z = len(theta), _dot(theta, rows, i)
    if d == 1 and rows[i, 0] == 0:
        return False
    if len(s.chances) > 2:
        return bool(z <= 0 or rows[i, d] != 1)
    return not ((z > 0 and rows[i, d] == 1) or (z < 0 and rows[i, d] == 0))


@inlined
def _add(s: Fit, rows: Floats, i: int, weight: float) -> None:
    degree, z = len(s.derivatives) - 1, _dot(s.anchor, rows, i)
    differentiate(s, rows, i, z, degree)
    for k in range(1, degree + 1):
        s.derivatives[k] *= weight
    curvature = s.derivatives[2]
    s.powers[0] = 1.0
    s.moments[0] += curvature
    for t in range(1, len(s.moments)):
        s.powers[t] = s.powers[s.parent[t]] * rows[i, s.axis[t]]
        s.moments[t] += s.derivatives[s.order[t]] * s.powers[t]
    leverage = math.sqrt(abs(_quadratic(s.metric_inverse, rows, i)))
    s.tail += curvature * leverage ** (degree + 1)
    s.radius = min(s.radius, (max(1.5, abs(z) - _SATURATED) if len(s.chances) == 2 else 1.5) / leverage)
    if s.smoothing > 0 and weight > 0 and _misses(s, s.separator, rows, i):
        s.anchored = False


@inlined
def _solve_polynomial(s: Fit) -> bool:
    """Minimise the polynomial; False if the answer cannot be trusted."""
    d, degree = len(s.theta), len(s.derivatives) - 1
    s.curvature = s.moments[0]
    for j in range(d):
        if not 0.5 <= (s.moments[s.curved[0, j, j]] + 1e-300) / (s.metric[j, j] + 1e-300) <= 2:
            return False
    for _ in range(6):
        s.powers[0] = 1.0
        for t in range(1, len(s.times)):
            j = s.axis[t]
            s.powers[t] = s.powers[s.parent[t]] * ((s.theta[j] - s.anchor[j]) * s.share[t])
        for j in range(d):
            total = 0.0
            for t in range(len(s.times)):
                total += s.moments[s.times[t, j]] * s.powers[t]
            s.gradient[j] = total
            for k in range(j + 1):
                total = 0.0
                for t in range(len(s.curved)):
                    total += s.moments[s.curved[t, j, k]] * s.powers[t]
                s.hessian[j, k] = s.hessian[k, j] = total
        decrement = _newton_step(s)
        _take_step(s, 1.0)
        if decrement < 0.05 * _TOLERANCE * s.curvature:
            break
    else:
        return False
    moved = uncancelled = 0.0
    for j in range(d):
        uncancelled += s.metric[j, j] * (s.theta[j] - s.anchor[j]) ** 2
        for k in range(d):
            moved += s.metric[j, k] * (s.theta[j] - s.anchor[j]) * (s.theta[k] - s.anchor[k])
    distance = math.sqrt(abs(moved) / s.anchor_curvature)
    # The logistic function's poles at +-i*pi set the size of the first term left out.
    remainder = 8 / math.pi * s.tail * (distance / math.pi) ** degree
    return bool(distance <= s.radius and remainder <= _TOLERANCE * s.curvature and uncancelled <= 25 * s.curvature)


@inlined
def _newton_step(s: Fit) -> float:
    """Set `step` and `inverse`, holding slopes that press on zero. Returns the squared decrement."""
    d = len(s.theta)
    first_slope = 1 if d > 1 else 0
    for j in range(d):
        s.held[j] = j >= first_slope and s.theta[j] <= 0 and s.gradient[j] >= 0
    decrement, settled = 0.0, False
    while not settled:
        _invert(s, 0.0)
        decrement, settled = 0.0, True
        for j in range(d):
            s.step[j] = 0.0
            for k in range(d):
                s.step[j] -= s.inverse[j, k] * s.gradient[k]
            decrement -= s.step[j] * s.gradient[j]
            if j >= first_slope and s.theta[j] <= 0 and s.step[j] < 0:
                s.held[j], settled = True, False
    return decrement


@inlined
def _invert(s: Fit, ridge: float) -> None:
    """Invert the Hessian by sweeps, leaving out held coefficients and those the data do not determine."""
    d = len(s.theta)
    for j in range(d):
        for k in range(d):
            s.inverse[j, k] = s.hessian[j, k]
        s.inverse[j, j] += ridge * (s.hessian[j, j] + 1e-40)
    for j in range(d):
        pivot = s.inverse[j, j]
        scale = 1 / pivot if pivot > 1e-12 * s.hessian[j, j] and not s.held[j] else 0.0
        s.inverse[j, j] = 1.0
        for k in range(d):
            s.inverse[j, k] *= scale
        for other in range(d):
            if other != j:
                factor, s.inverse[other, j] = s.inverse[other, j], 0.0
                for k in range(d):
                    s.inverse[other, k] -= factor * s.inverse[j, k]


@inlined
def _take_step(s: Fit, length: float) -> None:
    """Go `length` along `step`, or less if a slope reaches zero first."""
    d, blocked = len(s.theta), -1
    for j in range(1 if d > 1 else 0, d):
        if s.theta[j] + length * s.step[j] < 0:
            length, blocked = -s.theta[j] / s.step[j], j
    for j in range(d):
        s.theta[j] = 0.0 if j == blocked else s.theta[j] + length * s.step[j]


@compiled
def _move_anchor(s: Fit, rows: Floats, decay: float) -> None:
    d = len(s.theta)
    s.smoothing = 0.0
    if not _fit(s, rows, decay):
        # Separable rows have no finite optimum. Softened outcomes do, as in Platt (1999).
        for j in range(d):
            s.separator[j] = s.theta[j]
        s.smoothing = 1 / (len(rows) + 2)
        _fit(s, rows, decay)
    for j in range(d):
        s.held[j] = False
    _invert(s, 1e-10)
    for j in range(d):
        s.anchor[j] = s.theta[j]
        for k in range(d):
            s.metric[j, k], s.metric_inverse[j, k] = s.hessian[j, k], s.inverse[j, k] * s.curvature
    _newton_step(s)
    for t in range(len(s.moments)):
        s.moments[t] = 0.0
    s.anchor_curvature, s.radius, s.tail, weight = s.curvature, np.inf, 0.0, 1.0
    for i in range(len(rows) - 1, -1, -1):
        _add(s, rows, i, weight)
        weight *= decay
    s.anchored, s.anchored_at = True, s.count


@compiled
def _fit(s: Fit, rows: Floats, decay: float) -> bool:
    """Damped Newton from zero on the rows themselves; False if the optimum is at infinity."""
    d = len(s.theta)
    for j in range(d):
        s.theta[j] = 0.0
    loss, misses = _evaluate(s, rows, decay)
    for iteration in range(100):
        if misses == 0 and s.smoothing == 0:
            return False
        if _newton_step(s) < 1e-20 * len(rows):
            drifting = False
            for j in range(d):
                drifting |= abs(s.step[j]) > 1e-3 * abs(s.theta[j])
            return iteration < 25 or not drifting
        before, length = loss, 1.0
        for j in range(d):
            s.anchor[j] = s.theta[j]
        for _ in range(40):
            _take_step(s, length)
            loss, misses = _evaluate(s, rows, decay)
            if loss <= before * (1 + 1e-9):
                break
            length /= 2
            for j in range(d):
                s.theta[j] = s.anchor[j]
    return False


@compiled
def _evaluate(s: Fit, rows: Floats, decay: float) -> tuple[float, int]:
    """Set the gradient and Hessian at `theta`; returns the loss and how many rows it misses."""
    d = len(s.theta)
    for j in range(d):
        s.gradient[j] = 0.0
        for k in range(d):
            s.hessian[j, k] = 0.0
    loss, misses, weight, s.curvature = 0.0, 0, 1.0, 0.0
    for i in range(len(rows) - 1, -1, -1):
        loss += weight * differentiate(s, rows, i, _dot(s.theta, rows, i), 2)
        error, curvature = s.derivatives[1], weight * s.derivatives[2]
        misses += _misses(s, s.theta, rows, i)
        s.curvature += curvature
        for j in range(d):
            s.gradient[j] += weight * error * rows[i, j]
            for k in range(d):
                s.hessian[j, k] += curvature * rows[i, j] * rows[i, k]
        weight *= decay
    return loss, misses
