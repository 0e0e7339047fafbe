"""The one cost model. The no-trade band and the joint solve read `expected_cost`; both engines charge the rest,
and the report adds up what they charged."""

import math

from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.data.clock import DAY
from calibrated_sizing.execution.account import Holding

_INTEREST_YEAR = 365 * DAY


@inlined
def slipped(price: float, units: float, slippage: float) -> float:
    """`price`, made worse by the share `slippage` for an order of these signed `units`."""
    return price * (1 + math.copysign(slippage, units))


@inlined
def fill_price(holding: Holding, units: float, price: float) -> float:
    """What an order for these signed `units` gets, when the market is at `price`."""
    return slipped(price, units, holding.slippage)


@inlined
def slippage_paid(holding: Holding, units: float, price: float, quoted: float) -> float:
    """In money, for `units` filled at `price` when the market was at `quoted`."""
    return abs(units * (price - quoted)) * holding.multiplier


@inlined
def commission(holding: Holding, units: float, price: float) -> float:
    """In money, for `units` filled at `price`."""
    return abs(units) * (price * (holding.commission * holding.multiplier) + holding.fee_per_unit)


@inlined
def expected_cost(holding: Holding, price: float) -> float:
    """Commission and slippage one way, as a share of the value traded near `price`."""
    return holding.commission + holding.fee_per_unit / holding.multiplier / price + holding.slippage


def state_cost(book: Records[Holding], cost: float) -> None:
    """Make `expected_cost` this share for every symbol."""
    book["fee_per_unit"] = book["slippage"] = 0.0
    book["commission"] = cost


@compiled
def set_expected_costs(bars: Records[Bar], book: Records[Holding]) -> None:
    """Raise each bar's `cost` to that of trading at its close."""
    for row in range(len(bars)):
        bar = bars[row]
        bar.cost = max(bar.cost, expected_cost(book[bar.symbol], bar.close))


def has_holding_costs(book: Records[Holding]) -> bool:
    return bool(book["borrow_rate"].any() or book["financing_rate"].any())


@compiled
def holding_cost(book: Records[Holding], equity: float, elapsed: int) -> float:
    """In money, for holding the book at its last closes for `elapsed` microseconds.

    Shorts pay on their value, and longs on the part of theirs beyond equity. Futures (those with a margin) pay nothing.
    """
    long = on_longs = on_shorts = 0.0
    for number in range(len(book)):
        holding = book[number]
        if holding.margin == 0:
            value = holding.units * holding.price * holding.multiplier
            long += max(value, 0.0)
            on_longs += holding.financing_rate * max(value, 0.0)
            on_shorts -= holding.borrow_rate * min(value, 0.0)
    borrowed = (long - equity) / long if long > max(equity, 0.0) else 0.0
    return (on_shorts + on_longs * borrowed) * elapsed / _INTEREST_YEAR
