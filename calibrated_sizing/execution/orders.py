"""From target weights to orders in units, the same for every engine."""

import math

import numpy as np

from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.execution.account import Holding, close_bar
from calibrated_sizing.execution.pacing import paced, repays_minimum_fee
from calibrated_sizing.outcomes.events import IS_SHUT
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.portfolio.limits import (
    IMPACT,
    MARGIN,
    MAX_DRAWDOWN,
    MAX_GROSS,
    MAX_PARTICIPATION,
    limit_drawdown,
    restrict,
)
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.rules.base import NO_LIMIT

_NEGLIGIBLE_WEIGHT = 1e-3
_NOTABLE_PACING = 0.01  # of the target; less is not named as a limit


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
    risks: Records[BarRisk],
    targets: Records[Target],
    start: int,
    end: int,
    equity: float,
    drawdown_share: float,
    max_gross: float,
) -> None:
    """Set `order` for the symbols of one step, in rows `start` to `end`, from its closes and the `equity` at them.

    An `order` that is still there was not filled. What depends on equity is written back into the targets. The
    limits on drawdown and on margin act even between rebalances, and so does what is left of an earlier order.
    """
    limit_drawdown(targets, start, end, drawdown_share)
    needed = 0.0
    for row in range(start, end):
        holding = book[bars[row].symbol]
        close_bar(holding, bars[row], risks[row])
        if holding.margin > 0:
            needed += abs(targets[row].weight) * equity / (holding.price * holding.multiplier) * holding.margin
    if needed > 0:
        _keep_within_margin(book, bars, targets, start, end, equity, needed)
    lags = False
    for row in range(start, end):
        holding, target = book[bars[row].symbol], targets[row]
        if target.holds and not _is_forced(target):
            _go_on(holding, target)
        else:
            _rebalance(holding, target, equity)
        if holding.order != 0:
            _keep_to_volume(holding, target)
            _drop_if_too_small(holding)
            holding.too_thin += holding.order == 0 and holding.waiting != 0
        lags |= holding.waiting != 0 or not math.isnan(holding.paced_weight)
    if lags:
        _keep_within_gross(book, bars, targets, start, end, max_gross * equity)


@inlined
def _is_forced(target: Target) -> bool:
    return target.limit == MAX_DRAWDOWN or target.limit == MARGIN


@inlined
def _go_on(holding: Holding, target: Target) -> None:
    """Between rebalances: order what still waits, unless a barrier has ended the trade."""
    holding.order = holding.order + holding.waiting if target.kept == 1 else 0.0
    holding.waiting = 0.0
    holding.idle += not holding.status & IS_SHUT
    if not math.isnan(holding.paced_weight):
        holding.paced_weight *= target.kept
        target.weight = holding.paced_weight


@inlined
def _rebalance(holding: Holding, target: Target, equity: float) -> None:
    """Order the difference between the target, in whole lots, and what is held."""
    unit_value = holding.price * holding.multiplier
    units = whole_lots(equity * (target.weight / unit_value), holding.lot_size)
    holding.too_small += abs(target.weight) > _NEGLIGIBLE_WEIGHT and units == 0
    holding.paced_weight = np.nan
    if holding.impact > 0:
        units = _paced_units(holding, target, units, equity / unit_value)
    holding.order = units - holding.units
    if math.fabs(holding.order) < 1e-11 * abs(units):
        holding.order = 0.0
    elif holding.min_fee > 0 and units != 0 and holding.order != 0 and not _is_forced(target):
        holding.order *= repays_minimum_fee(holding, target, holding.order, equity)
    holding.waiting = 0.0
    holding.idle = 0


@compiled
def _paced_units(holding: Holding, target: Target, units: float, units_per_weight: float) -> float:
    """The target's `units`, or fewer or nearer ones if impact calls for that. A forced cut is never slowed."""
    held = holding.units / units_per_weight
    weight = paced(holding, target, held, units_per_weight)
    is_cut = _is_forced(target) and abs(target.weight) < abs(held)
    if weight == target.weight or is_cut or (units == 0 and abs(held) < _NEGLIGIBLE_WEIGHT):
        return units
    nearest = weight * units_per_weight
    if holding.lot_size > 0:
        nearest = np.rint(nearest / holding.lot_size) * holding.lot_size
    nearest = min(max(nearest, min(units, holding.units, 0.0)), max(units, holding.units, 0.0))
    if abs(weight - target.weight) > _NOTABLE_PACING * max(abs(target.weight), abs(held)):
        target.limit = IMPACT
    target.weight = holding.paced_weight = weight
    return nearest


@inlined
def _keep_to_volume(holding: Holding, target: Target) -> None:
    """Cut the order to its share of recent volume. The rest waits."""
    most = holding.max_participation * holding.volume
    if 0 < most < abs(holding.order):
        _send_only(holding, math.copysign(whole_lots(most, holding.lot_size), holding.order))
        target.limit = target.limit if _is_forced(target) else MAX_PARTICIPATION


@inlined
def _send_only(holding: Holding, units: float) -> None:
    holding.waiting += holding.order - units
    holding.order = units


@inlined
def _drop_if_too_small(holding: Holding) -> None:
    """An order under the minimum is sent only as far as it closes the position."""
    if not (holding.min_order or holding.min_order_value):
        return
    least = max(holding.min_order, holding.min_order_value / (holding.price * holding.multiplier))
    after = holding.units + holding.order
    if 0 < abs(holding.order) < least * (1 - 1e-9) and after != 0:
        holding.order = 0.0 if after * holding.units >= 0 else -holding.units
        holding.under_minimum += holding.units + holding.order == 0


@compiled
def _keep_within_gross(
    book: Records[Holding], bars: Records[Bar], targets: Records[Target], start: int, end: int, most: float
) -> None:
    """While some sales lag, what the step's orders add waits for them, all alike. `most` is in money."""
    gross = added = 0.0
    for number in range(len(book)):
        holding = book[number]
        gross += 0.0 if holding.is_frozen else abs(holding.units + holding.order) * holding.price * holding.multiplier
    for row in range(start, end):
        holding = book[bars[row].symbol]
        added += abs(_units_added(holding)) * holding.price * holding.multiplier
    if gross <= most * (1 + 1e-9) or added == 0:
        return
    for row in range(start, end):
        holding = book[bars[row].symbol]
        units = _units_added(holding)
        if units != 0:
            allowed = whole_lots(units * max(1 - (gross - most) / added, 0.0), holding.lot_size)
            _send_only(holding, holding.order - units + allowed)
            _drop_if_too_small(holding)
            if targets[row].limit == NO_LIMIT:
                targets[row].limit = MAX_GROSS


@inlined
def _units_added(holding: Holding) -> float:
    """The part of the order that opens or adds to a position."""
    after = holding.units + holding.order
    if after * holding.order <= 0:
        return 0.0
    return after if after * holding.units < 0 else holding.order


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
        free -= _margin_used(book[number])
    for row in range(start, end):
        free += _margin_used(book[bars[row].symbol])
    for row in range(start, end):
        if book[bars[row].symbol].margin > 0:
            restrict(targets[row], targets[row].weight * max(free, 0.0) / needed, MARGIN)


@inlined
def _margin_used(holding: Holding) -> float:
    return 0.0 if holding.is_frozen else abs(holding.units + holding.order) * holding.margin


@inlined
def freeze(holding: Holding) -> None:
    """For a symbol that has long been silent: its units stay, and its orders lapse."""
    holding.is_frozen = True
    holding.order = holding.waiting = 0.0
    holding.paced_weight = np.nan


@inlined
def barrier_order(holding: Holding, kept: float) -> float:
    """The units that leave at a barrier, when the share `kept` of the position stays."""
    return whole_lots(holding.units * kept, holding.lot_size) - holding.units
