"""One row's log loss and its derivatives, for the state and the rows that `sliding` describes."""

import math

import numpy as np
from numpy.polynomial import Polynomial

from calibrated_sizing._support.compiled import Floats, inlined
from calibrated_sizing.calibration.polynomial import HIGHEST_DEGREE, Fit


def _derivative_table(orders: int) -> Floats:
    """Row k: the polynomial in p that, times p(1 - p), is the log loss's derivative of order k + 2."""
    table, polynomial = np.zeros((orders, orders)), Polynomial([1.0])
    for row in table:
        row[: len(polynomial.coef)] = polynomial.coef
        polynomial = (polynomial * Polynomial([0, 1, -1])).deriv()
    return table


_DERIVATIVES = _derivative_table(HIGHEST_DEGREE - 1)
_CHOOSE = np.array([[math.comb(n, k) for k in range(HIGHEST_DEGREE)] for n in range(HIGHEST_DEGREE)], np.float64)


@inlined
def differentiate(s: Fit, rows: Floats, i: int, z: float, degree: int) -> float:
    """Set row i's `derivatives` of log loss in z, from the first to `degree`. Returns the loss if that is 2."""
    if len(s.chances) > 2:
        return _differentiate_softmax(s, rows, i, z, degree)
    small = 1 / (1 + np.exp(abs(z)))
    target = s.smoothing + (1 - 2 * s.smoothing) * rows[i, len(s.theta)]
    against, curvature = 1 - target if z > 0 else target, small * (1 - small)
    s.derivatives[1] = against - small if z > 0 else small - against
    for k in range(degree - 1):
        value = 0.0
        for j in range(k, -1, -1):
            value = value * small + _DERIVATIVES[k, j]
        s.derivatives[k + 2] = (-curvature if z > 0 and k % 2 else curvature) * value
    return against * abs(z) - math.log(1 - small) if degree == 2 else 0.0


@inlined
def _differentiate_softmax(s: Fit, rows: Floats, i: int, z: float, degree: int) -> float:
    """The derivatives of a log-sum-exp are the cumulants of its terms' slopes."""
    classes, top, target, total, mean = len(s.chances), -np.inf, 0.0, 0.0, 0.0
    first = rows.shape[1] - classes
    for c in range(classes):
        top = max(top, z * rows[i, first + c])
        target += s.smoothing * rows[i, first + c]
    for c in range(classes):
        s.chances[c] = math.exp(z * rows[i, first + c] - top)
        total += s.chances[c]
        mean += s.chances[c] * rows[i, first + c]
    mean /= total
    for k in range(degree + 1):
        s.central[k] = 0.0
    for c in range(classes):
        power = s.chances[c] / total
        for k in range(1, degree + 1):
            power *= rows[i, first + c] - mean
            s.central[k] += power
    s.derivatives[1] = mean - target
    for k in range(2, degree + 1):
        s.derivatives[k] = s.central[k]
        for j in range(2, k - 1):
            s.derivatives[k] -= _CHOOSE[k - 1, j - 1] * s.derivatives[j] * s.central[k - j]
    return top + math.log(total) - z * target
