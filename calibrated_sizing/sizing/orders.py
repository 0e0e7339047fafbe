"""From target weights to orders in units, the same for every engine."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from calibrated_sizing.compiled import Record, Records, inlined, record
from calibrated_sizing.settings import Settings
from calibrated_sizing.sizing.limits import MARGIN, apply_throttle, restrict

_NEGLIGIBLE_WEIGHT = 1e-3


class Instrument(Settings):
    """How one symbol trades."""

    multiplier: float = Field(1.0, gt=0)
    """Money gained by one unit when the price rises by 1."""
    margin: float = Field(0.0, ge=0)
    """Money set aside for each unit held. The total may not exceed equity."""
    lot_size: float = Field(1.0, ge=0)
    """Positions are whole multiples of this; 0 allows any fraction."""
    min_order: float = Field(0.0, ge=0)
    """Orders for fewer units are not sent, unless they close the position."""
    commission: float = Field(0.0002, ge=0, le=0.05)
    """Share of the traded value: 0.0002 is two basis points."""
    fee_per_unit: float = Field(0.0, ge=0)
    """Money for each unit traded, on top of `commission`."""


HOLDING = record(floats=" ".join([*Instrument.model_fields, "units price marked order"]), ints="too_small")
"""An instrument, the units held, its last close, the price at which its gain was last counted, the
order to send, and how many were too small to."""


def make_book(instruments: Sequence[Instrument]) -> Records:
    terms = [tuple(getattr(one, name) for name in Instrument.model_fields) for one in instruments]
    return np.array([(*row, 0.0, 0.0, 0.0, 0.0, 0) for row in terms], HOLDING)


@inlined
def whole_lots(units: float, lot_size: float) -> float:
    """Toward zero, so that no limit is passed, but forgiving the last digits of a division."""
    if lot_size == 0:
        return units
    return float(np.trunc(units * ((1 + 1e-12) / lot_size)) * lot_size)


@inlined
def plan_orders(
    book: Records, bars: Records, targets: Records, start: int, end: int, equity: float, share: float
) -> None:
    """Set `order` for the symbols in rows `start` to `end`, which have one time, at this `share` of full size."""
    apply_throttle(targets, start, end, share)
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
        if math.fabs(holding.order) < 1e-11 * abs(units):
            holding.order = 0.0
        elif abs(holding.order) < holding.min_order * (1 - 1e-9) and units != 0:
            holding.order = 0.0 if units * holding.units >= 0 else -holding.units
        holding.too_small += (abs(target.weight) > _NEGLIGIBLE_WEIGHT) & (holding.units + holding.order == 0)


@inlined
def _keep_within_margin(
    book: Records, bars: Records, targets: Records, start: int, end: int, free: float, needed: float
) -> None:
    for number in range(len(book)):
        free -= abs(book[number].units + book[number].order) * book[number].margin
    for row in range(start, end):
        holding = book[bars[row].symbol]
        free += abs(holding.units + holding.order) * holding.margin
    for row in range(start, end):
        if book[bars[row].symbol].margin > 0:
            restrict(targets[row], targets[row].weight * max(free, 0.0) / needed, MARGIN)


@inlined
def barrier_order(holding: Record, kept: float) -> float:
    """The units that leave at a barrier, when the share `kept` of the position stays."""
    return float(whole_lots(holding.units * kept, holding.lot_size) - holding.units)
