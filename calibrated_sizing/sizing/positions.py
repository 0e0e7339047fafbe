"""Signals whose trades overlap share one position: the average of their sizes."""

import math

import numpy as np

from calibrated_sizing.compiled import Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.outcomes import BOTH_BARRIERS
from calibrated_sizing.sizing.limits import NONE

TARGET = record(floats="average band risk weight kept exit_price", ints="active limit")
"""Per row. `weight` is wanted after the close. During the bar, barriers cut the position held to the
share `kept` of it, at `exit_price`."""

_POSITION = record(floats="size band risk taken_over", ints="active sized limited limit ended")
_EXITS_REMEMBERED = 250


class Positions:
    def __init__(self, symbols: int) -> None:
        self.totals = np.zeros(symbols, _POSITION)

    def advance(self, bars: Records, trades: Records, sizes: Records, first_new: int, released: Ints) -> Records:
        """`sizes` has a row for each of `trades`; a NaN size marks a signal that takes no share."""
        targets = np.empty(len(bars), TARGET)
        _advance(self.totals, bars, trades, sizes, first_new, released, targets)
        return targets


@compiled
def _advance(
    totals: Records, bars: Records, trades: Records, sizes: Records, new: int, released: Ints, targets: Records
) -> None:
    done = 0
    for row in range(len(bars)):
        total, target = totals[bars[row].symbol], targets[row]
        held, exited, proceeds = total.size, 0.0, 0.0
        arrives = new < len(trades) and trades[new].row == row
        while done < len(released) and trades[released[done]].released == row:
            trade, size = trades[released[done]], sizes[released[done]]
            done += 1
            _count(totals[trade.symbol], size, -1)
            if abs(size.size) > 0:
                _note_exit(totals[trade.symbol], arrives and not trade.barrier and sizes[new].size * size.size > 0)
            if trade.barrier and size.size * held > 0:
                exited += size.size
                proceeds += size.size * _exit_price(trade, size.size)
        target.kept, target.exit_price = 1.0, np.nan
        if exited != 0:
            target.kept = max(1 - exited / held, 0.0) if total.sized else 0.0
            target.exit_price = proceeds / exited
        if arrives:
            _count(total, sizes[new], 1)
            new += 1
        active = max(total.active, 1)
        target.average, target.band, target.risk = (total.size / active, total.band / active, total.risk / active)
        target.band *= 1 - total.taken_over / 2
        target.active, target.limit = total.active, total.limit if total.limited else NONE


@inlined
def _count(total: Record, size: Record, sign: int) -> None:
    if math.isnan(size.size):
        return
    total.active += sign
    total.sized += sign * (size.size != 0)
    if size.limit != NONE:
        total.limited, total.limit = total.limited + sign, size.limit if sign > 0 else total.limit
    total.size += sign * size.size
    total.band += sign * size.band
    total.risk += sign * size.risk
    # Rounding must not leave a sliver of a position when sizes cancel or are all gone.
    if total.sized == 0 or abs(total.size) < 1e-12 * abs(size.size):
        total.size = 0.0
    if total.sized == 0:
        total.band = 0.0
    if total.active == 0:
        total.risk = 0.0


@inlined
def _note_exit(total: Record, taken_over: bool) -> None:
    """A position that the next signal takes over is not sold, so the band need not charge for its exit."""
    total.ended += 1
    total.taken_over += (taken_over - total.taken_over) / min(total.ended + 10, _EXITS_REMEMBERED)


@inlined
def _exit_price(trade: Record, size: float) -> float:
    """If one bar touched both barriers, the one that hurts this position."""
    both = trade.barrier == BOTH_BARRIERS
    return float(trade.entry * (1 - math.copysign(trade.stop_loss, size)) if both else trade.exit)
