"""The terms of the simulated account, and the record of what happened in it."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from calibrated_sizing.bars import DAY
from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.labels import Fill
from calibrated_sizing.sizing.orders import Instrument


class Broker(Instrument):
    """A margin account, marked to market at every close, and the terms of any symbol without its own."""

    cash: float = Field(100_000, gt=0, le=1e15)
    slippage: float = Field(0.0, ge=0, le=0.05)
    """Share of the price by which every fill is worse."""
    fill: Fill = "next_open"
    borrow_rate: float = Field(0.0, ge=0, le=2)
    """Yearly rate on the value of short positions."""
    financing_rate: float = Field(0.0, ge=0, le=2)
    """Yearly rate on the value of long positions beyond equity."""


FILL = record(floats="units price commission", ints="time", symbol=(np.int32,), reason=(np.int32,))
REASONS = ("rebalance", "barrier", "delisted", "limit_order")
REBALANCE, BARRIER, DELISTED, LIMIT_ORDER = range(len(REASONS))


class Execution(NamedTuple):
    equity: Floats
    """At each time step's close; shorter than the market if the run ended in ruin."""
    fills: Records
    financing: float
    too_small: int
    """Bars at which a position was wanted but came to less than a lot."""
    rejected: int

    @property
    def ruined(self) -> bool:
        return bool(self.equity[-1] <= 0)


@compiled
def financing_charge(book: Records, equity: float, elapsed: int, borrow_rate: float, financing_rate: float) -> float:
    """Interest for `elapsed` microseconds. Futures (those with a margin) carry none."""
    long = short = 0.0
    for number in range(len(book)):
        holding = book[number]
        if holding.margin == 0:
            value = holding.units * holding.price * holding.multiplier
            long, short = long + max(value, 0.0), short - min(value, 0.0)
    return (borrow_rate * short + financing_rate * max(long - equity, 0.0)) * elapsed / (365 * DAY)


@inlined
def slippage_paid(fill: Record, multiplier: float, slippage: float) -> float:
    slip = slippage * (fill.reason != LIMIT_ORDER)
    return float(abs(fill.units) * fill.price * multiplier * slip / (1 + np.sign(fill.units) * slip))


@compiled
def slippage_by_fill(fills: Records, multipliers: Floats, slippage: float) -> Floats:
    paid = np.empty(len(fills))
    for i in range(len(fills)):
        paid[i] = slippage_paid(fills[i], multipliers[fills[i].symbol], slippage)
    return paid


@compiled
def usage(
    bars: Records, times: Ints, multipliers: Floats, slippage: float, fills: Records, equity: Floats
) -> tuple[Floats, float, float, float]:
    """The gross exposure at each close; then the value traded and its costs, as sums of shares of equity, and
    those costs in money."""
    exposure, traded, drag, costs = np.zeros(len(times)), 0.0, 0.0, 0.0
    units, unit_value = np.zeros(len(multipliers)), np.zeros(len(multipliers))
    row = done = 0
    for step in range(len(equity)):
        per_equity = 1 / equity[step] if equity[step] > 0 else 0.0
        while done < len(fills) and fills[done].time <= times[step]:
            fill, multiplier = fills[done], multipliers[fills[done].symbol]
            cost = fill.commission + (slippage_paid(fill, multiplier, slippage) if slippage else 0.0)
            units[fill.symbol] += fill.units
            traded += abs(fill.units) * fill.price * multiplier * per_equity
            drag, costs, done = drag + cost * per_equity, costs + cost, done + 1
        while row < len(bars) and bars[row].time == times[step]:
            unit_value[bars[row].symbol] = bars[row].close * multipliers[bars[row].symbol]
            row += 1
        for number in range(len(units)):
            exposure[step] += abs(units[number]) * unit_value[number] * per_equity
    return exposure, traded, drag, costs
