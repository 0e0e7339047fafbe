"""What the user's broker charges, lends and accepts, read from its own settings."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import backtrader as bt

from calibrated_sizing._support.errors import InputError
from calibrated_sizing.bt import adapter
from calibrated_sizing.bt.broker import MarginBroker
from calibrated_sizing.outcomes.label import FillTime

_GAP_VOLATILITIES, _LEAST_GAP = 5, 0.02


def is_simulated(broker: Any) -> bool:
    return isinstance(broker, bt.brokers.BackBroker)


def checks_cash(broker: Any) -> bool:
    return is_simulated(broker) and not isinstance(broker, MarginBroker)


def fill_of(broker: Any) -> FillTime:
    return "close" if is_simulated(broker) and broker.p.coc else "next_open"


def check_equity_is_right(broker: Any, feeds: Iterable[Any]) -> None:
    """Refuse the setups in which backtrader misreports the equity that sizes come from."""
    if not is_simulated(broker):
        return
    if not broker.p.shortcash:
        raise InputError("broker: with shortcash=False backtrader misvalues shorts; leave it True")
    if broker.p.coc and slippage(broker, 1.0) and not broker.p.slip_out:
        raise InputError(
            "broker: with cheat-on-close, backtrader clips slippage to the next bar's range; pass slip_out=True"
        )
    for feed in feeds:
        info = broker.getcommissioninfo(feed)
        if info.stocklike and info.p.mult != 1:
            fault = f"mult={info.p.mult} on a stock; give it a margin, to make it a future"
        elif not info.stocklike and (info.p.automargin or info.get_leverage() != 1):
            fault = "automargin or leverage on a future; give it a fixed margin instead"
        else:
            continue
        raise InputError(f"{adapter.name_of(feed) or 'broker'}: backtrader misreports equity with {fault}")


def slippage(broker: Any, price: Any) -> Any:
    """As a share of the price, or of each of an array of prices."""
    if not is_simulated(broker) or not (broker.p.slip_open or broker.p.coc):
        return 0.0
    return broker.p.slip_perc or broker.p.slip_fixed / price


def trading_cost(broker: Any, feed: Any) -> Callable[[float], float]:
    """A function of the price: the one-way cost, as a share of a position the size of the starting equity."""
    cost = partial(_cost_at, broker, broker.getcommissioninfo(feed))
    shares = {cost(price) for price in (1e-3, 1.0, 1e3, 1e6)}
    return partial(_constant, *shares) if len(shares) == 1 else cost


def _constant(share: float, price: float) -> float:
    return share


def _cost_at(broker: Any, info: Any, price: float) -> float:
    notional = broker.startingcash or 1.0
    if not price > 0:
        return math.nan
    share = info.getcommission(notional / (price * info.p.mult), price) / notional + slippage(broker, price)
    return float(round(share, 12))


def gap_reserve(broker: Any, price: float, volatility: float) -> float:
    """How much worse than the last close a market order may fill, as a share of it."""
    gap = _GAP_VOLATILITIES * volatility if _GAP_VOLATILITIES * volatility > _LEAST_GAP else _LEAST_GAP
    return float(slippage(broker, price) + (0.0 if fill_of(broker) == "close" else gap))


def cash_flow(broker: Any, feed: Any, held: float, units: float, price: float, reserve: float) -> float:
    """The least cash that an order for `units` brings, at submission or at a fill `reserve` worse."""
    info = broker.getcommissioninfo(feed)
    closed = min(abs(units), abs(held)) if units * held < 0 else 0.0
    opened, leverage = abs(units) - closed, info.get_leverage()
    fees = info.getcommission(units, price * (1 + reserve))
    if not info.stocklike:
        return float((closed - opened) * info.get_margin(price) - closed * price * reserve * info.p.mult - fees)
    if units > 0:
        return float(-(closed + opened / leverage) * price * (1 + reserve) - fees)
    entry, worst = broker.getposition(feed).price or price, price * (1 - reserve)
    return float(closed * min(price / leverage, entry / leverage + worst - entry) + opened * worst - fees)


def affordable(broker: Any, feed: Any, held: float, units: float, price: float, reserve: float, cash: float) -> float:
    """`units`, or as much of it as `cash` pays for. The part that closes a position is never cut."""
    shortfall = -cash - cash_flow(broker, feed, held, units, price, reserve)
    closing = -held if units * held < 0 else 0.0
    if shortfall <= 0 or abs(units) <= abs(closing):
        return units
    # The first sliver carries any fixed fee, and the rest costs in proportion.
    sliver = closing + (units - closing) * 1e-9
    spare = cash + cash_flow(broker, feed, held, sliver, price, reserve)
    return closing + (units - closing) * (spare / (spare + shortfall) * (1 - 1e-9) if spare > 0 else 0.0)
