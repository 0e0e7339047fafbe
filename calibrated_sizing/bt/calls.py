"""A strategy's calls of buy, sell, close, cancel and brackets, taken into the order path.

backtrader tells a sizer only the feed and the side, and nothing of orders that come with a size.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import backtrader as bt

from calibrated_sizing._support.errors import InputError
from calibrated_sizing.bt import adapter
from calibrated_sizing.bt.intentions import Intentions
from calibrated_sizing.bt.legs import bracket_of, stop_distances
from calibrated_sizing.bt.tickets import AT_MARKET, STOPS, Ticket
from calibrated_sizing.bt.trader import Trader
from calibrated_sizing.bt.venues import round_to_lots
from calibrated_sizing.pipeline.trace import Trace, to_target
from calibrated_sizing.portfolio.brackets import Bracket, limit_bracket
from calibrated_sizing.portfolio.limits import LIMITS

_ORDER_ARGUMENTS = list(inspect.signature(bt.Strategy.buy).parameters)[1:]
_BRACKET_ARGUMENTS = list(inspect.signature(bt.Strategy.buy_bracket).parameters)[1:]
_TOKEN_WEIGHT = 1e-3
_NOT_AN_ENTRY = (
    "declined, as the exit from a trade that is not open; if it is an entry, call close() first, or set reverse"
)
_FOR_RESTING = "taken as the exit for a resting entry; if it is an entry too, tie the two by oco"
_REVERSING = "sized to reverse the position, as `reverse` is set; for a stop that only exits, call close(exectype=...)"
_WIDE_BRACKET = "cut, as its bracket is wider than the label's move; bring the target nearer, or widen the label"
_UNSIZED = (
    "given its own size, as by order_target_percent, so the sizer was not asked; "
    "leave the size out, or call cs.order_target_weight"
)


class Calls:
    def __init__(self, trader: Trader) -> None:
        self.trader, self._strategy, self._holdings = trader, trader.strategy, trader.holdings
        self._journal, self._router = trader.journal, trader.router
        self._order: dict[str, Any] | None = None
        self._bracket: dict[str, Any] = {}
        """The arguments of the calls that are being served."""
        self._is_closing = False
        self._ticket: Ticket | None = None
        self.intentions = Intentions()

    def order(self, side: float, send: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(_ORDER_ARGUMENTS, args, strict=False)) | kwargs if args else kwargs
        feed = given["data"] = feed_of(self._strategy, given.get("data"))
        size, parent, trader = given.pop("size", None), given.get("parent"), self.trader
        trader.pipeline.sync()
        if given.get("exectype") is None and (exectype := trader.pipeline.order_type) is not None:
            given["exectype"] = exectype
        if given.get("oco") is not None and adapter.was_declined(given["oco"]):
            given["oco"] = None
        if self._holdings.is_real:
            self._holdings.tidy(feed)
        if parent is not None and not parent.alive() and not parent.executed.size:
            ticket = None
        elif size is None and parent is None:
            ticket = self._ask_sizer(feed, side, given)
        else:
            ticket = self._with_own_size(feed, side, abs(given["parent"].created.size if size is None else size), given)
        given.pop("portion", None)
        if ticket is None:
            # A bracket's legs refer to each other, so "no bet" has to be an order too.
            is_leg = parent is not None or not given.get("transmit", True)
            return adapter.declined_order(self._strategy, side, given) if is_leg else None
        if given.get("oco") is not None and (tied := self._holdings.find(given["oco"])):
            ticket.group = tied.group or tied
        ticket.is_stop = given.get("exectype") in STOPS
        if parent is not None or self._holdings.working(feed):
            self._attach(ticket, given)
        if ticket.is_stop and parent is None and not ticket.opening and trader.pipeline.settings.max_risk:
            self._note_late_stop(ticket, given)
        if parent is None and not ticket.is_entry and trader.pipeline.standalone:
            trader.check_uncut(ticket)
        return trader.router.submit(ticket, send, given)

    def bracket(self, send: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._bracket = dict(zip(_BRACKET_ARGUMENTS, args, strict=False)) | kwargs
        try:
            return send(*args, **kwargs)
        finally:
            self._bracket = {}

    def close(self, send: Callable[..., Any], data: Any = None, *args: Any, **kwargs: Any) -> Any:
        """A stop or a target closes what an entry on its way will leave, where backtrader would see no position."""
        self.intentions.forget(feed := feed_of(self._strategy, data))
        self._is_closing = True
        try:
            is_resting = kwargs.get("exectype") not in AT_MARKET and not args and kwargs.get("size") is None
            if is_resting and (units := self._holdings.expected(feed) or self._holdings.furthest(feed)):
                leave = self._strategy.sell if units > 0 else self._strategy.buy
                return leave(feed, **kwargs | {"size": abs(units)})
            return send(data, *args, **kwargs)
        finally:
            self._is_closing = False

    def cancel(self, send: Callable[..., Any], order: Any) -> None:
        ticket = None if order is None else self._holdings.find(order)
        self._router.reopen()
        if ticket and ticket.send:
            self._router.venue.cancel(ticket)
            self._holdings.tidy(ticket.feed)
        elif order is not None and not adapter.was_declined(order):
            send(order)
            self._holdings.tidy(order.data)

    def _ask_sizer(self, feed: Any, side: float, given: dict[str, Any]) -> Ticket | None:
        """Through backtrader, so that a subclass of the sizer has its say."""
        self._router.undo_trial(feed)
        self._order, self._ticket = given, None
        try:
            units = self._strategy.getsizing(feed, isbuy=side > 0)
        finally:
            self._order = None
        ticket: Ticket | None = self._ticket
        if ticket and units and units != ticket.units:
            ticket.units = ticket.wanted = abs(units)
            ticket.closing, ticket.goal = min(ticket.closing, ticket.units), math.nan
        return (ticket or self._with_own_size(feed, side, abs(units), given)) if units else None

    def size(self, feed: Any, side: float) -> float:
        """The sizer's answer. Outside an order, it is what one would get if it were the only one."""
        if self._order is None:
            self.trader.pipeline.sync()
        ticket = self._ticket = self._sized(feed, side, self._order or {})
        if ticket and self._order is None and ticket.is_entry:
            return self._router.try_alone(ticket)[0]
        return ticket.units if ticket else 0.0

    def _with_own_size(self, feed: Any, side: float, units: float, given: dict[str, Any]) -> Ticket | None:
        if not units:
            return None
        if self._router.batch and self._router.batch[0].strategy is not self._strategy:
            self._router.undo_trial(feed)
        at_market, held = given.get("exectype") in AT_MARKET, self._holdings.expected(feed, -side)
        ticket = Ticket(self._strategy, feed, side, units, self._price(feed, side, given), at_market)
        ticket.closing = min(abs(held), units) if held * side < 0 else 0.0
        if self._is_closing or given.get("parent") is not None:
            ticket.goal, ticket.closing = 0.0, units
        elif ticket.opening and self.trader.pipeline.standalone:
            self._journal.note(feed, side, _UNSIZED)
            if at_market:
                self.intentions.enter(feed, side)
        elif at_market and units >= abs(held):
            self.intentions.forget(feed)
        if at_market and ticket.price > 0 and (number := self.trader.pipeline.find(feed)) is not None:
            ticket.gap = partial(self.trader.gap_reserve, number, ticket.price)
        return ticket

    def _price(self, feed: Any, side: float, given: dict[str, Any]) -> float:
        """Where the order should fill: at the market, if its own price is through that."""
        exectype, now = given.get("exectype"), self._holdings.price(feed)
        if exectype in AT_MARKET or not (price := given.get("price")):
            return now
        waits_for = side if exectype in STOPS else -side
        return now if waits_for * (price - now) < 0 else float(price)

    def _resting_entry(self, feed: Any, side: float, given: dict[str, Any]) -> Ticket | None:
        """The strategy's unfilled entry that this resting order would be an exit for."""
        if given.get("exectype") in AT_MARKET or not given.get("transmit", True):
            return None
        tied = given.get("oco") and self._holdings.find(given["oco"])
        if tied and tied.side != side:
            return None
        own = (one for one in reversed(self._holdings.working(feed)) if one.strategy is self._strategy)
        resting = (one for one in own if one.side != side and not one.at_market and one.opening and not one.leader)
        return next((one for one in resting if one.order.alive()), None)

    def _sized(self, feed: Any, side: float, given: dict[str, Any]) -> Ticket | None:
        trader, pipeline, exectype = self.trader, self.trader.pipeline, given.get("exectype")
        number, portion = pipeline.number_of(feed), _portion(given.get("portion"))
        tied = given.get("oco") and self._holdings.find(given["oco"])
        held = self._holdings.expected(feed, side, (tied.group or tied) if tied else None)
        entry = self._resting_entry(feed, side, given) if held * side <= 0 else None
        if entry:
            held = self._holdings.expected(feed, -side)
        price, is_against = self._price(feed, side, given), held * side < 0
        if self._order is not None and self._is_false_exit(feed, side, given, is_against):
            self._journal.note(feed, side, _NOT_AN_ENTRY, is_routine=True)
            return None
        only_closes, bracket = is_against and (entry is not None or not pipeline.settings.reverse), None
        if not only_closes and len(feed):
            bracket = bracket_of(self._bracket, side, price) if self._bracket else None
            pipeline.propose(number, side, bracket, is_entry=held * side <= 0 and self._order is not None)
        if not trader.may_send(number, side):
            return None
        units, latest = 0.0, None
        if not only_closes:
            latest = pipeline.latest(number)
            units = side * self._units_to_target(number, side, held, price, latest, bracket)
        units = max(units, abs(held) if is_against else 0.0)
        if units <= 0:
            return None
        ticket = trader.ticket(number, side * units, held, price, exectype)
        if exectype == bt.Order.Limit and (through := side * ((given.get("price") or price) / price - 1)) > 0:
            ticket.gap = min(trader.gap_reserve(number, price), through)
        if entry and (exectype in STOPS) == entry.is_stop:  # the shape of a straddle, or of quotes on both sides
            self._journal.note(feed, side, _FOR_RESTING, is_routine=True)
        if exectype in STOPS and ticket.closing and ticket.opening and given.get("transmit", True):
            self._journal.note(feed, side, _REVERSING, is_routine=True)
        if portion < 1:
            whole = abs(ticket.goal) if ticket.opening else ticket.closing
            part = portion * whole + (ticket.closing if ticket.opening else 0.0)
            ticket.units = ticket.wanted = min(round_to_lots(ticket, part), units)
            ticket.closing = min(ticket.closing, ticket.units)
            if ticket.at_market and ticket.closing and ticket.opening:  # even if a stop closes the position first
                ticket.goal = side * ticket.opening
        if latest is not None and pipeline.weighs_correlation:
            ticket.alone = max(abs(latest.aim) - latest.band, 0.0)
        return ticket if ticket.units else None

    def _is_false_exit(self, feed: Any, side: float, given: dict[str, Any], is_against: bool) -> bool:
        """Whether the order is the exit from a trade that is not open."""
        if self.trader.pipeline.settings.reverse:
            return False
        is_exit = not isinstance(self._strategy, bt.SignalStrategy) and (
            self.intentions.is_exit(feed, side, given, is_against)
        )
        if is_against or not given.get("transmit", True):
            return False
        return is_exit or self._is_leaving(feed, side)

    def _is_leaving(self, feed: Any, side: float) -> bool:
        """Whether the same exit was asked for on an earlier bar, and has yet to fill."""
        for one in self._holdings.working(feed):
            if one.side == side and one.at_market and one.wanted and one.goal == 0 and one not in self._router.batch:
                return True
        return False

    def _units_to_target(
        self, number: int, side: float, held: float, price: float, latest: Trace, bracket: Bracket | None
    ) -> float:
        trader, pipeline = self.trader, self.trader.pipeline
        feed, weight = pipeline.readers[number].feed, float(latest.target_weight)
        if bracket and weight * side > 0 and not pipeline.learns_brackets:
            target = to_target(latest)
            limit_bracket(target[0], bracket, latest.volatility)
            if (kept := float(target[0].weight) / weight) < 1:
                self._journal.note(feed, side, _WIDE_BRACKET, f" (to {kept:.0%} of its size)", is_routine=True)
            weight = float(target[0].weight)
        weight = max(side * weight, 0.0)
        if weight:
            stop = bracket.stop_loss if bracket else math.inf
            weight = abs(trader.stops.within(number, side * weight, held, price, stop))
        weight *= (share := trader.drawdown_share())
        if not trader.knows_equity(feed, side):
            return 0.0
        units = trader.units_to(number, side * weight, held, price, latest) if weight else 0.0
        if pipeline.learns_exits and (held + units) * side <= 0 < share:
            return self._token(number, side, held, price, trader.equity())
        if share == 0:
            self._journal.note(feed, side, "declined, as max_drawdown has been reached")
        elif not weight and held * side >= 0:
            self._journal.note(feed, side, _why_not(latest), is_routine=True)
        elif units * side <= 0 and held:
            self._journal.mention(feed, side, "declined, as the position is at its target")
        return units

    def _token(self, number: int, side: float, held: float, price: float, equity: float) -> float:
        """The least that lets the strategy go through with its trade, so that its outcome is learned."""
        holding, feed = self.trader.book[number], self.trader.pipeline.readers[number].feed
        unit_value = price * holding.multiplier
        units = max(holding.lot_size or _TOKEN_WEIGHT * equity / unit_value, holding.min_order)
        units = max(units, math.ceil(holding.min_order_value / unit_value / units) * units)
        if units * unit_value > self.trader.max_weights[number] * equity:
            self._journal.note(
                feed, side, "declined, as the least order passes max_weight, so its trade is not learned"
            )
            return 0.0
        self._journal.note(feed, side, "given the least size, only to learn how its trade ends", is_routine=True)
        return float(side * units - held)

    def _attach(self, ticket: Ticket, given: dict[str, Any]) -> None:
        """Make an exit follow the entry that it is for. A stop also bounds an entry of this bar by `max_risk`."""
        router, parent = self._router, given.get("parent")
        if parent is not None:
            leader = self._holdings.find(parent)
        elif ticket.opening or not ticket.closing:
            return
        else:
            own = (one for one in reversed(self._holdings.working(ticket.feed)) if one.strategy is ticket.strategy)
            others = (one for one in own if one.side != ticket.side and one in router.batch)
            leader = next(others, None) or self._resting_entry(ticket.feed, ticket.side, given)
        if leader is None or not leader.opening or (leader.group or leader) is ticket.group:
            return
        ticket.follow(leader)
        ticket.goal = 0.0
        has_limit = self.trader.pipeline.settings.max_risk
        if has_limit and ticket.is_stop and leader.is_entry and not self._bracket and leader in router.batch:
            distance = stop_distances(given, leader.side, leader.price)[0]
            self.trader.stops.bound(leader, distance, ticket.units - leader.opening)
            router.reopen()

    def _note_late_stop(self, stop: Ticket, given: dict[str, Any]) -> None:
        """One that comes on a later bar than its entry can only bound the entries to come."""
        trader, entry = self.trader, stop.leader
        if entry in trader.router.batch or trader.pipeline.find(stop.feed) is None:
            return
        price = entry.price if entry else self._strategy.broker.getposition(stop.feed).price
        if price > 0 and 0 < (distance := stop_distances(given, -stop.side, price)[0]) < math.inf:
            trader.stops.note_late(stop, distance, price)


def feed_of(strategy: Any, data: Any) -> Any:
    if isinstance(data, str):
        return strategy.getdatabyname(data)
    return strategy.datas[0] if data is None else data


def _portion(given: Any) -> float:
    if given is not None and not (isinstance(given, int | float) and 0 < given <= 1):
        raise InputError(f"portion is {given!r}; give a share of the target above 0 and up to 1, such as 0.5")
    return given or 1.0


def _why_not(latest: Trace) -> str:
    if math.isnan(latest.probability) and not latest.active_signals:
        return "declined, as there is no signal, or too little history to size it on"
    if latest.limit and not latest.target_weight:
        return f"declined, as {LIMITS[latest.limit]} allows none"
    return "declined, as the model and its record do not back it"


def intercept(strategy: Any, current: Callable[[], Calls | None]) -> None:
    """Send the strategy's calls to the `current` ones, while there are any."""

    for side, name in (1.0, "buy"), (-1.0, "sell"):
        setattr(strategy, name, partial(_serve, current, "order", (side, getattr(strategy, name))))
        setattr(
            strategy, f"{name}_bracket", partial(_serve, current, "bracket", (getattr(strategy, f"{name}_bracket"),))
        )
    for name in "close", "cancel":
        setattr(strategy, name, partial(_serve, current, name, (getattr(strategy, name),)))


def _serve(current: Callable[[], Calls | None], name: str, bound: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> Any:
    calls = current()
    return getattr(calls, name)(*bound, *args, **kwargs) if calls else bound[-1](*args, **kwargs)
