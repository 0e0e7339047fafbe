"""Every use of backtrader's private parts, which is why its version is pinned."""

import inspect
import math
from array import array
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from typing import Any, cast

import backtrader as bt
import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing.data.clock import DAY, SECOND

_EPOCH_DAY = 719_163
_NEVER_SENT = "calibrated_sizing_stand_in"
_TICK = 100  # microseconds; backtrader's floating-point dates are good to about ten


def to_day_numbers(microseconds: Ints) -> Floats:
    days, rest = np.divmod(microseconds, DAY)
    return np.asarray((days + _EPOCH_DAY) + rest / DAY)


def from_day_number(number: Any, as_date: bool = False) -> Any:
    """Microseconds, from one of backtrader's dates or an array of them.

    Its readers stamp a daily bar just short of midnight. That is its day's last second, or `as_date` its start.
    """
    ticks = ((number - _EPOCH_DAY) * (DAY // _TICK) + 0.5) // 1
    times = (int(ticks) if isinstance(ticks, float) else ticks.astype(np.int64)) * _TICK
    return times - (DAY if as_date else SECOND) * ((times % DAY == 0) & (number % 1 > 0.5))


def name_of(data: Any) -> str:
    return str(data._name)


def loads_rows_unchanged(data: Any) -> bool:
    return not (data._filters or data._tzinput or data.p.fromdate or data.p.todate)


def fill_lines(data: Any, columns: Mapping[str, Floats]) -> None:
    for name, values in columns.items():
        getattr(data.lines, name).array = array("d", values.tobytes())
    data.home()


def current_values(lines: Iterable[Any]) -> list[float]:
    return [line.array[line._idx] for line in lines]


def price_lines(data: Any) -> tuple[Any, ...]:
    """Open, high, low, close and date, to spare the slow lookup of `data.close`."""
    lines = data.lines
    return lines.open, lines.high, lines.low, lines.close, lines.datetime


def whole_line(line: Any) -> Floats:
    return np.array(line.array, dtype=np.float64)[: line.buflen()]


def is_preloaded(strategy: Any) -> bool:
    return bool(strategy.env._dopreload)


def may_read_ahead(strategy: Any) -> bool:
    """Whether the run is neither live nor asked to save memory."""
    cerebro = strategy.env
    return not (cerebro._dolive or cerebro.p.live or cerebro._exactbars > 0)


def recent_values(line: Any, count: int) -> list[float]:
    """Up to the current bar, and as many as the line keeps."""
    return (
        list(line.array[max(line._idx + 1 - count, 0) : line._idx + 1]) if isinstance(line.array, array) else [line[0]]
    )


def is_live(data: Any) -> bool:
    """Whether its bar may be traded on. A feed that ever says LIVE is in the past until it has."""
    status = data._laststatus
    return bool(
        status == data.LIVE
        or (status == data.CONNECTED and not (data.islive() and _says_live(cast(Hashable, type(data)))))
    )


@cache
def _says_live(kind: Any) -> bool:
    """Before its first report, a feed that is replaying history looks like one that never reports. Its code tells."""
    methods = (
        method for base in kind.__mro__ if base.__module__ != "backtrader.feed" for method in vars(base).values()
    )
    return any("LIVE" in method.__code__.co_names for method in methods if inspect.isfunction(method))


def is_clone(data: Any) -> bool:
    return bool(data._clone)


def bar_days(data: Any) -> float:
    """The length of one of its bars. A tick counts as a second."""
    frames = bt.TimeFrame
    seconds = {frames.Minutes: 60, frames.Days: 86_400, frames.Weeks: 604_800, frames.Months: 2_678_400}
    return float(seconds.get(data._timeframe, 1) * data._compression / 86_400)


def running_strategies(strategy: Any) -> list[Any]:
    """A new list for each run."""
    return cast("list[Any]", strategy.env.runningstrats)


def update_indicators(strategy: Any) -> None:
    """Timers fire before the strategy's indicators have seen the new bar."""
    for indicator in strategy.getindicators():
        if len(indicator._clock) > len(indicator):
            if strategy.env._dopreload and strategy.env._dorunonce:
                indicator.advance()
            else:
                indicator._next()


def watch_broker(
    broker: Any, before: Callable[[], None], after: Callable[[], None], most_to_fill: Callable[[Any], float] | None
) -> None:
    """Be called around each of its turns; and, by a simulated one, before each fill."""
    unwatch_broker(broker)
    turn = broker.next

    def watched_turn() -> None:
        before()
        turn()
        after()

    broker.next = watched_turn
    if most_to_fill:
        broker._try_exec = partial(_fill_at_most, broker, broker._try_exec, most_to_fill)
    if getattr(type(broker), "notify", None) is bt.brokers.BackBroker.notify and "notify" not in vars(broker):
        broker.notify = partial(_notify_quickly, broker)


def _notify_quickly(broker: Any, order: Any) -> None:
    """backtrader clones an order three times on its way, and `copy.copy` takes a tenth of a run to do it."""
    order.executed.markpending()
    clone = _copied(order)
    clone.executed = _copied(order.executed)
    broker.notifs.append(clone)


def _copied(thing: Any) -> Any:
    twin = object.__new__(type(thing))
    twin.__dict__ = vars(thing).copy()
    return twin


def _fill_at_most(broker: Any, fill: Callable[[Any], None], most_to_fill: Callable[[Any], float], order: Any) -> None:
    most = most_to_fill(order)
    if most == math.inf:
        fill(order)
    elif most > 0:
        filler = broker.p.filler
        broker.p.filler = lambda *given: min(most, filler(*given) if filler else abs(order.executed.remsize))
        try:
            fill(order)
        finally:
            broker.p.filler = filler


def unwatch_broker(broker: Any) -> None:
    for name in "next", "_try_exec":
        vars(broker).pop(name, None)
    if getattr(vars(broker).get("notify"), "func", None) is _notify_quickly:
        del broker.notify


def accept_orders(broker: Any, refs: Container[int]) -> None:
    """Spare these a simulated broker's check on submission. It still checks each fill."""
    for _ in range(len(broker.submitted)):
        order = broker.submitted.popleft()
        if order.ref in refs:
            broker.submit_accept(order)
        else:
            broker.submitted.append(order)


def withdrawal(broker: Any) -> float:
    """The money that `add_cash` will take from a simulated broker after its next fills."""
    moves = getattr(broker, "_cash_addition", None)
    return max(-float(sum(moves)), 0.0) if moves else 0.0


def open_orders(broker: Any) -> list[Any]:
    return [*broker.submitted, *broker.pending]


def sort_orders(broker: Any, key: Callable[[Any], int]) -> None:
    """Have a simulated broker check and then fill its orders in this sequence."""
    for queue in broker.submitted, broker.pending:
        ordered = sorted(queue, key=key)
        queue.clear()
        queue.extend(ordered)
        broker.check_submitted()


def resize_order(broker: Any, order: Any, units: float) -> None:
    """Change the signed size of an order that is in a simulated broker's hands, or is a stand-in."""
    unsent = [one for one in broker.notifs if one.ref == order.ref] if isinstance(broker, bt.brokers.BackBroker) else []
    for one in order, *unsent:
        one.size = one.created.size = units
        one.executed.remsize = units - one.executed.size


def withdraw_order(broker: Any, order: Any) -> None:
    """A simulated broker cancels only what it has accepted. One that is dropped takes none of its oco group along."""
    for one in [one for one in broker.submitted if one is order or one.parent is order]:
        broker.submitted.remove(one)
        broker.pending.append(one)
    group = broker._ocol.pop(broker._ocos.get(order.ref), None)
    if order.parent is not None and order.parent.alive():
        broker._pchildren[order.parent.ref].remove(order)
    broker.cancel(order, bracket=order.parent is not None and order.parent.alive())
    if group:
        broker._ocol[broker._ocos[order.ref]] = group


@contextmanager
def as_pending(broker: Any, order: Any) -> Iterator[None]:
    """While the broker tries an order, that is out of its queue."""
    broker.pending.appendleft(order)
    yield
    if order.alive():
        broker.pending.popleft()


def stand_in(strategy: Any, side: float, units: float, arguments: Mapping[str, Any]) -> Any:
    """An order that no broker has seen."""
    names = "data", "price", "exectype", "valid", "tradeid", "trailamount", "trailpercent", "parent", "transmit"
    given = {name: arguments[name] for name in names if name in arguments}
    order = (bt.BuyOrder if side > 0 else bt.SellOrder)(owner=strategy, size=units, **given)
    order.addinfo(**{_NEVER_SENT: True})
    return order


@contextmanager
def in_place_of(order: Any) -> Iterator[Callable[[Any], None]]:
    """The next order made gets this stand-in's `ref`. Given that order, the function makes the two one."""

    def become(real: Any) -> None:
        if real is None:
            end_stand_in(order, is_rejected=True)
        else:
            order.__class__, order.__dict__ = real.__class__, real.__dict__

    numbers = bt.OrderBase.refbasis
    bt.OrderBase.refbasis = chain([order.ref], numbers)
    try:
        yield become
    finally:
        bt.OrderBase.refbasis = numbers


def end_stand_in(order: Any, is_rejected: bool) -> None:
    """The strategy hears that it was rejected or cancelled."""
    order.status = order.Rejected if is_rejected else order.Canceled
    order.owner.broker.notify(order)


def declined_order(strategy: Any, side: float, arguments: Mapping[str, Any]) -> Any:
    """An order for nothing that never reaches the broker; the strategy hears that it was cancelled."""
    order = stand_in(strategy, side, 0, arguments)
    end_stand_in(order, is_rejected=False)
    return order


def was_declined(order: Any) -> bool:
    return _NEVER_SENT in order.info and not order.alive()


def exit_price(strategy: Any, trade: Any) -> float:
    """Of a trade that has just closed: that of the last fill on its feed."""
    fills = [order for order in strategy._orderspending if order.data is trade.data and order.executed.exbits]
    closing = [bit.price for order in fills for bit in order.executed.exbits if bit.closed]
    return float(closing[-1] if closing else trade.data.close[0])


def fill_now(strategy: Any, data: Any, units: float, price: float, **info: Any) -> None:
    """Book a fill at `price` inside the bar just closed, as an order resting at the broker would have."""
    broker = strategy.broker
    order = (broker.buy if units > 0 else broker.sell)(strategy, data, abs(units), _checksubmit=False, **info)
    broker.pending.remove(order)
    broker._execute(order, ago=0, price=price)
    revalue(broker)


class PlainStepping(bt.feed.DataBase):
    """For a preloaded feed that no user's code reads: it steps without keeping the copies of each bar as a tick."""

    tick_open = tick_high = tick_low = tick_close = None

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        for line in self.lines.lines:
            line._idx += size
            line.lencount += size

    def advance_peek(self) -> float:
        clock = self.lines.datetime
        return float(clock.array[clock._idx + 1]) if clock.lencount < len(clock.array) else math.inf


class RepricingBroker(bt.brokers.BackBroker):
    """Lets a subclass choose the price of each fill, and hold an order back."""

    def may_fill(self, order: Any) -> bool:
        raise NotImplementedError

    def _try_exec(self, order: Any) -> None:
        if self.may_fill(order):
            super()._try_exec(order)
        elif self.p.coc:
            order.created.pclose = order.data.close[0]

    def reprice(self, order: Any, quoted: float) -> float:
        raise NotImplementedError

    def _execute(self, order: Any, ago: int | None = None, price: float | None = None, **others: Any) -> Any:
        is_real = ago is not None and price is not None
        return super()._execute(order, ago, self.reprice(order, cast(float, price)) if is_real else price, **others)


def revalue(broker: Any) -> None:
    broker._get_value()


def forget_orders(broker: Any) -> None:
    """Drop the broker's records of finished orders, which would otherwise keep about 6 KB each."""
    if not broker.pending:
        for records in broker._pchildren, broker._ocos, broker._ocol:
            records.clear()


def attach_analyzer(strategy: Any, analyzer: type, **params: Any) -> None:
    strategy._addanalyzer(analyzer, **params)


def param_names(kind: Any) -> list[str]:
    return list(kind.params._getkeys())


def given_params(thing: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(thing.p, name)) is not None}


def withdraw_orders(broker: Any, data: Any) -> float:
    """Cancel a feed's pending orders, and return the units that they still had to trade."""
    orders = [order for order in broker.pending if order.data is data]
    for order in orders:
        broker.cancel(order)
    return float(sum(order.executed.remsize for order in orders))


def add_indicator(parent: Any, indicator: Any, *feeds: Any) -> Any:
    """An indicator of the strategy's own, with a panel of its own, made from inside `parent`."""
    return indicator(*feeds, _ownerskip=parent)


def owner_of(indicator: Any) -> Any:
    return indicator._owner
