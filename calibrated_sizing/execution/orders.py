"""From target weights to orders in units, the same for every engine."""

import math

import numpy as np

from calibrated_sizing._support.compiled import inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.execution.account import Holding
from calibrated_sizing.portfolio.limits import MARGIN, MAX_DRAWDOWN, limit_drawdown, restrict
from calibrated_sizing.portfolio.positions import Target

_NEGLIGIBLE_WEIGHT = 1e-3


@inlined
def whole_lots(units: float, lot_size: float) -> float:
    """Toward zero, so that no limit is passed, but forgiving the last digits of a division."""
    if lot_size == 0:
        return units
    return float(np.trunc(units * ((1 + 1e-12) / lot_size)) * lot_size)


@inlined
def plan_orders(
    book: Records[Holding],
    bars: Records[Bar],
    targets: Records[Target],
    start: int,
    end: int,
    equity: float,
    drawdown_share: float,
) -> None:
    """Set `order` for the symbols of one step, in rows `start` to `end`, from its closes and the `equity` at them.

    The two limits that need equity, on drawdown and on margin, are written back into the targets. They act
    even between rebalances.
    """
    limit_drawdown(targets, start, end, drawdown_share)
    needed = 0.0
    for row in range(start, end):
        holding = book[bars[row].symbol]
        holding.price = bars[row].close
        if holding.margin > 0:
            needed += abs(targets[row].weight) * equity / (holding.price * holding.multiplier) * holding.margin
    if needed > 0:
        _keep_within_margin(book, bars, targets, start, end, equity, needed)
    for row in range(start, end):
        holding, target = book[bars[row].symbol], targets[row]
        units = whole_lots(equity * (target.weight / (holding.price * holding.multiplier)), holding.lot_size)
        holding.order = units - holding.units
        is_held = target.holds and target.limit != MAX_DRAWDOWN and target.limit != MARGIN
        if is_held or math.fabs(holding.order) < 1e-11 * abs(units):
            holding.order = 0.0
        elif abs(holding.order) < holding.min_order * (1 - 1e-9) and units != 0:
            holding.order = 0.0 if units * holding.units >= 0 else -holding.units
        holding.too_small += (abs(target.weight) > _NEGLIGIBLE_WEIGHT) & (holding.units + holding.order == 0)


@inlined
def _keep_within_margin(
    book: Records[Holding],
    bars: Records[Bar],
    targets: Records[Target],
    start: int,
    end: int,
    free: float,
    needed: float,
) -> None:
    """Cut the step's futures alike, so that the margin `needed` fits in what the others leave `free`, in money."""
    for number in range(len(book)):
        free -= abs(book[number].units + book[number].order) * book[number].margin
    for row in range(start, end):
        holding = book[bars[row].symbol]
        free += abs(holding.units + holding.order) * holding.margin
    for row in range(start, end):
        if book[bars[row].symbol].margin > 0:
            restrict(targets[row], targets[row].weight * max(free, 0.0) / needed, MARGIN)


@inlined
def barrier_order(holding: Holding, kept: float) -> float:
    """The units that leave at a barrier, when the share `kept` of the position stays."""
    return whole_lots(holding.units * kept, holding.lot_size) - holding.units
