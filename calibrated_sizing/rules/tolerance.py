"""Risk-constrained Kelly (Busseti, Ryu and Boyd, 2016).

If E[(1 + wR)^-k] <= 1 on every bet, equity ever falls to a share s of its start with a chance under s^k.
"""

import math

import numpy as np
from pydantic import Field

from calibrated_sizing._support.compiled import inlined
from calibrated_sizing._support.settings import Settings

Scenarios = tuple[float, float, float, float]
"""A figure for each of: a win of nothing, a large win, a small loss and the worst loss."""

_MOST_STEPS = 60


class Tolerance(Settings):
    """At most this `chance` of ever falling `drawdown` below the starting equity."""

    drawdown: float = Field(gt=0, lt=1)
    chance: float = Field(gt=0, lt=1)

    @property
    def exponent(self) -> float:
        return math.log(self.chance) / math.log(1 - self.drawdown)


@inlined
def worst_case(
    p: float, win: float, win_square: float, loss: float, loss_square: float, worst: float
) -> tuple[Scenarios, Scenarios]:
    """Chances and returns of the most dangerous payoffs with these moments and this worst loss.

    `p` is the chance of a win. The others are means, mean squares and the worst of the trade's return, with losses
    positive. Wins are pushed out to zero and losses out to the worst, which bounds any convex, falling risk
    measure with a falling curvature.
    """
    large_win = max(win_square / win, win)
    variance = max(loss_square - loss**2, 0.0)
    reach = max(worst - loss, 1e-9 * loss)
    at_worst = variance / (variance + reach**2)
    small_loss = loss - variance / reach
    chances = p * (1 - win / large_win), p * win / large_win, (1 - p) * (1 - at_worst), (1 - p) * at_worst
    returns = 0.0, large_win, -small_loss, -loss - reach
    return chances, returns


@inlined
def constrained_weight(chances: Scenarios, returns: Scenarios, exponent: float) -> float:
    """The weight, as a share of equity, of greatest log growth among those that keep the bound.

    Newton's method finds it, with bisection when a step would leave the bracket.
    """
    mean = square = worst = 0.0
    for i in range(len(chances)):
        mean += chances[i] * returns[i]
        square += chances[i] * returns[i] ** 2
        worst = max(worst, -returns[i] * (chances[i] > 0))
    if not (mean > 0 and worst > 0):
        return 0.0
    low, high = 0.0, 1 / worst
    weight = min(mean / square * min(2 / (exponent + 1), 1.0), high / 2)
    for _ in range(_MOST_STEPS):
        # Up to an exponent of 1 the growth-optimal weight keeps the bound by itself.
        excess, slope = _excess(chances, returns, max(exponent, 1.0), weight)
        if excess < 0:
            low = weight
        else:
            high = weight
        if abs(excess / slope) < 1e-10 * weight:
            break
        weight -= excess / slope
        if not low < weight < high:
            weight = (low + high) / 2
    return weight


@inlined
def _excess(chances: Scenarios, returns: Scenarios, exponent: float, weight: float) -> tuple[float, float]:
    """(E[(1 + wR)^-k] - 1) / w, which rises through zero once, and its slope."""
    total = slope = 0.0
    for i in range(len(chances)):
        if chances[i] > 0:
            rise = np.expm1(-exponent * np.log1p(weight * returns[i]))
            total += chances[i] * rise
            slope -= chances[i] * exponent * returns[i] * (1 + rise) / (1 + weight * returns[i])
    return total / weight, (slope - total / weight) / weight
