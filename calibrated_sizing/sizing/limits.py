"""From each symbol's average size to its target weight: the no-trade band, then the limits."""

import math

import numpy as np
from pydantic import Field

from calibrated_sizing.compiled import Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.settings import Settings

LIMITS = ("none", "worst_move", "long_only", "max_weight", "max_gross", "margin")
NONE, WORST_MOVE, LONG_ONLY, MAX_WEIGHT, MAX_GROSS, MARGIN = range(len(LIMITS))


class Limits(Settings):
    """Bounds on any rule's weights. A weight is signed notional exposure divided by equity."""

    max_weight: float = Field(1.0, gt=0)
    """Largest weight in one symbol, long or short."""
    max_gross: float | None = Field(None, gt=0)
    """Largest sum of absolute weights. By default 1, or `max_weight` if that is more."""
    long_only: bool = False

    @property
    def gross(self) -> float:
        return self.max_gross or max(self.max_weight, 1.0)


_HOLDING = record(floats="weight wanted")


class Allocator:
    def __init__(self, limits: Limits, symbols: int) -> None:
        self._terms = limits.long_only, limits.max_weight, limits.gross
        self.holdings = np.zeros(symbols, _HOLDING)

    def advance(self, bars: Records, retired: Ints, targets: Records) -> None:
        """Fill in each target's `weight` and `limit`."""
        _advance(self.holdings, bars, retired, targets, *self._terms)


@inlined
def end_of_step(bars: Records, start: int) -> int:
    """The first row after `start` with a later time."""
    end = start + 1
    while end < len(bars) and bars[end].time == bars[start].time:
        end += 1
    return end


@inlined
def restrict(target: Record, weight: float, limit: int) -> None:
    """Lower a target to `weight`, if that is smaller, and name the limit that did it."""
    if abs(target.weight) > abs(weight) * (1 + 1e-12):
        target.limit = limit
    if abs(target.weight) > abs(weight):
        target.weight = math.copysign(weight, target.weight) + 0.0


@compiled
def _advance(
    holdings: Records,
    bars: Records,
    retired: Ints,
    targets: Records,
    long_only: bool,
    max_weight: float,
    max_gross: float,
) -> None:
    start = gone = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        while gone < len(retired) and retired[gone, 0] == start:
            holdings[retired[gone, 1]].weight = holdings[retired[gone, 1]].wanted = 0.0
            gone += 1
        asked = 0.0
        for row in range(start, end):
            holding, target = holdings[bars[row].symbol], targets[row]
            side, most = np.sign(target.average), abs(target.average)
            held = max(side * holding.weight * target.kept, 0.0)
            target.weight = side * min(max(held, most - target.band), most) + 0.0
            if long_only and side < 0:
                restrict(target, 0.0, LONG_ONLY)
            restrict(target, max_weight, MAX_WEIGHT)
            holding.weight, holding.wanted = 0.0, abs(target.weight)
            asked += holding.wanted
        # A symbol with no bar now cannot trade, so what it holds is not on offer.
        room, wanted = max_gross, 0.0
        for number in range(len(holdings)):
            room -= abs(holdings[number].weight)
            wanted += holdings[number].wanted
        share = min(max_gross / wanted, max(room, 0.0) / asked) if asked > 0 else 1.0
        for row in range(start, end):
            restrict(targets[row], targets[row].weight * share, MAX_GROSS)
            holdings[bars[row].symbol].weight = targets[row].weight
        start = end
