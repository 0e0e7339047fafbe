"""Bounds on any rule's weights, and their names."""

import math

from pydantic import Field

from calibrated_sizing.compiled import Floats, Record, Records, compiled, inlined
from calibrated_sizing.settings import Settings

LIMITS = (
    "none",
    "worst_move",
    "max_risk",
    "long_only",
    "max_weight",
    "max_gross",
    "max_net",
    "max_volatility",
    "max_drawdown",
    "margin",
)
NONE, WORST_MOVE, MAX_RISK, LONG_ONLY, MAX_WEIGHT, MAX_GROSS, MAX_NET, MAX_VOLATILITY, MAX_DRAWDOWN, MARGIN = range(
    len(LIMITS)
)


class Limits(Settings):
    """A weight is signed notional exposure divided by equity."""

    max_weight: float = Field(1.0, gt=0)
    """Largest weight in one symbol, long or short."""
    max_gross: float | None = Field(None, gt=0)
    """Largest sum of absolute weights. By default 1, or `max_weight` if that is more."""
    max_net: float | None = Field(None, ge=0)
    """Largest difference between long and short weights."""
    long_only: bool = False
    max_volatility: float | None = Field(None, gt=0, le=5)
    """Largest forecast yearly standard deviation of equity."""
    max_drawdown: float | None = Field(None, gt=0, le=1)
    """Weights shrink from full size at half this drawdown to nothing at it."""
    max_risk: float | None = Field(None, gt=0, le=1)
    """Largest share of equity that one trade loses at its stop, or without one at two standard deviations."""

    @property
    def gross(self) -> float:
        return self.max_gross or max(self.max_weight, 1.0)

    @property
    def net(self) -> float:
        return math.inf if self.max_net is None else self.max_net


@inlined
def restrict(target: Record, weight: float, limit: int) -> None:
    """Lower a target to `weight`, if that is smaller, and name the limit that did it."""
    if abs(target.weight) > abs(weight) * (1 + 1e-6):
        target.limit = limit
    if abs(target.weight) > abs(weight):
        target.weight = math.copysign(weight, target.weight) + 0.0


@compiled
def limit_risk(bets: Records, sizes: Records, max_risk: float) -> None:
    for i in range(len(bets)):
        size, most = sizes[i], max_risk / bets[i].at_risk if bets[i].at_risk > 0 else 0.0
        if abs(size.size) > most:
            size.band = max(size.band - (abs(size.size) - most), 0.0)
            size.size, size.limit = math.copysign(most, size.size), MAX_RISK


@inlined
def throttle(peak: Floats, equity: float, max_drawdown: float) -> float:
    """Note a new `equity`, and return the share of full size allowed. A `max_drawdown` of 0 is none."""
    peak[0] = max(peak[0], equity)
    if max_drawdown == 0 or peak[0] <= 0:
        return 1.0
    return float(min(max(2 - 2 * (1 - equity / peak[0]) / max_drawdown, 0.0), 1.0))


@inlined
def apply_throttle(targets: Records, start: int, end: int, share: float) -> None:
    for row in range(start, end if share < 1 else start):
        restrict(targets[row], targets[row].weight * share, MAX_DRAWDOWN)
