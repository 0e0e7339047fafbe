"""One row's log loss and its derivatives, for the state and the rows that `sliding` describes."""

import math

import numpy as np
from numpy.polynomial import Polynomial

from calibrated_sizing._support.compiled import Floats, fused
from calibrated_sizing.calibration.polynomial import HIGHEST_DEGREE, Fit

OUTCOME, SLOPE_OVERLAP, LEVEL_OVERLAP = range(3)
"""The columns of a row, counted from the end of its features."""
RESIDUAL, CURVATURE = 1, 2
"""Places in `Fit.derivatives`, which are the orders of those derivatives."""


def _derivative_table(orders: int) -> Floats:
    """Row k: the polynomial in p that, times p(1 - p), is the log loss's derivative of order k + 2."""
    table, polynomial = np.zeros((orders, orders)), Polynomial([1.0])
    for row in table:
        row[: len(polynomial.coef)] = polynomial.coef
        polynomial = (polynomial * Polynomial([0, 1, -1])).deriv()
    return table


_DERIVATIVES = _derivative_table(HIGHEST_DEGREE - 1)
_CHOOSE = np.array([[math.comb(n, k) for k in range(HIGHEST_DEGREE)] for n in range(HIGHEST_DEGREE)], np.float64)


@fused
def differentiate(fit: Fit, rows: Floats, i: int, logit: float, degree: int) -> float:
    """Set `derivatives` to those of row i's log loss in its calibrated `logit`, from the first to `degree`.

    Returns the loss, in nats, if `degree` is 2. The polynomial's higher degrees have no use for it.
    """
    if len(fit.chances) > 2:
        return _differentiate_softmax(fit, rows, i, logit, degree)
    # Working with the less likely side keeps precision far from zero.
    unlikely = 1 / (1 + np.exp(abs(logit)))
    target = fit.smoothing + (1 - 2 * fit.smoothing) * rows[i, len(fit.theta) + OUTCOME]
    against = 1 - target if logit > 0 else target
    curvature = unlikely * (1 - unlikely)
    fit.derivatives[RESIDUAL] = against - unlikely if logit > 0 else unlikely - against
    for k in range(degree - 1):
        value = 0.0
        for j in range(k, -1, -1):
            value = value * unlikely + _DERIVATIVES[k, j]
        fit.derivatives[CURVATURE + k] = (-curvature if logit > 0 and k % 2 else curvature) * value
    return against * abs(logit) - math.log(1 - unlikely) if degree == CURVATURE else 0.0


@fused
def _differentiate_softmax(fit: Fit, rows: Floats, i: int, logit: float, degree: int) -> float:
    """The same for three or more classes: the derivatives of a log-sum-exp are the cumulants of its terms' slopes."""
    classes = len(fit.chances)
    first_class = rows.shape[1] - classes
    top = -np.inf
    target = total = mean = 0.0
    for c in range(classes):
        top = max(top, logit * rows[i, first_class + c])
        target += fit.smoothing * rows[i, first_class + c]
    for c in range(classes):
        fit.chances[c] = math.exp(logit * rows[i, first_class + c] - top)
        total += fit.chances[c]
        mean += fit.chances[c] * rows[i, first_class + c]
    mean /= total
    for k in range(degree + 1):
        fit.central[k] = 0.0
    for c in range(classes):
        power = fit.chances[c] / total
        for k in range(1, degree + 1):
            power *= rows[i, first_class + c] - mean
            fit.central[k] += power
    fit.derivatives[RESIDUAL] = mean - target
    for k in range(CURVATURE, degree + 1):
        fit.derivatives[k] = fit.central[k]
        for j in range(2, k - 1):
            fit.derivatives[k] -= _CHOOSE[k - 1, j - 1] * fit.derivatives[j] * fit.central[k - j]
    return top + math.log(total) - logit * target
