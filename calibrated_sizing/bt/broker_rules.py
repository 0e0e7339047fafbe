"""What the user's broker charges, lends and accepts, read from its own settings."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import backtrader as bt
import numpy as np

from calibrated_sizing._support.errors import InputError, SizingWarning
from calibrated_sizing.bt import adapter
from calibrated_sizing.bt.broker import MarginBroker
from calibrated_sizing.data.bars import PRICES, Bar
from calibrated_sizing.outcomes.label import FillTime
from calibrated_sizing.outcomes.sessions import Sessions

_GAP_VOLATILITIES, _LEAST_GAP = 5, 0.02
_JUDGED_BARS, _RANGED_BARS = 500, 100
_USUAL_ACCOUNT = 100_000.0


def is_simulated(broker: Any) -> bool:
    return isinstance(broker, bt.brokers.BackBroker)


def is_held_to_cash(broker: Any) -> bool:
    """Whether it refuses an order that its cash does not cover. Others lend, by rules of their own."""
    return not isinstance(broker, MarginBroker) if is_simulated(broker) else _is_from(broker, "ccxt")


def _is_from(broker: Any, package: str) -> bool:
    return any(package in f"{kind.__module__}.{kind.__name__}".lower() for kind in type(broker).__mro__)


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
    """A function of the price: the one-way cost, as a share of a position the size of the starting equity.

    A real broker's starting cash may be anything, so a usual account's is taken.
    """
    info = broker.getcommissioninfo(feed)
    if not is_simulated(broker) and not info.p.commission:  # IB's ignores setcommission
        info = bt.BrokerBase.getcommissioninfo(broker, feed)
    cost = partial(_cost_at, broker, info)
    shares = {cost(price) for price in (1e-3, 1.0, 1e3, 1e6)}
    return partial(_constant, *shares) if len(shares) == 1 else cost


def _constant(share: float, price: float) -> float:
    return share


def _cost_at(broker: Any, info: Any, price: float) -> float:
    notional = (broker.startingcash or 1.0) if is_simulated(broker) else _USUAL_ACCOUNT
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


def status_of(feed: Any) -> int:
    """Whether the feed's bar, which has no range, was shut or locked, as far as its recent bars show."""
    had_range = adapter.recent_values(feed.lines.high, _RANGED_BARS) != adapter.recent_values(
        feed.lines.low, _RANGED_BARS
    )
    if len(feed) < 2 or not (had_range or feed.close[0] == feed.close[-1]):
        return 0
    columns = {
        name: np.array(adapter.recent_values(getattr(feed.lines, name), _JUDGED_BARS)) for name in (*PRICES, "volume")
    }
    bars = Bar.zeros(len(columns["close"]))
    for name, values in (columns | {"time": np.arange(len(bars))}).items():
        bars[name] = values
    Sessions(1).mark(bars)
    return int(bars[-1].status)


def can_trade(broker: Any, feed: Any) -> bool:
    """IB's broker knows only its own feeds."""
    try:
        broker.getcommissioninfo(feed)
    except AttributeError:
        return False
    return True


def try_to_cancel(broker: Any, order: Any) -> None:
    try:
        broker.cancel(order)
    except Exception as error:  # brokers raise their own kinds, and positions may be open
        warnings.warn(
            f"Order {order.ref} could not be cancelled ({error!r}); check it at your broker", SizingWarning, 2
        )


def equity_reader(broker: Any, feeds: Sequence[Any]) -> Callable[[Any], float]:
    """CCXT's broker reports only the quote currency, and Oanda's leaves out open profit and loss."""
    if _is_from(broker, "ccxt") or _is_from(broker, "oanda"):
        return partial(_value_with_positions, feeds, _is_from(broker, "oanda"))
    return methodcaller("getvalue")


def _value_with_positions(feeds: Sequence[Any], counts_from_entry: bool, broker: Any) -> float:
    value: float = broker.getvalue()
    for feed in feeds:
        if (position := broker.getposition(feed)).size:
            price = feed.close[0] if len(feed) and feed.close[0] > 0 else math.nan
            value += position.size * (price - (position.price if counts_from_entry else 0.0))
    return value
