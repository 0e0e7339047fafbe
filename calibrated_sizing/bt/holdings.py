"""What the account holds and has on order, whichever strategy asked for it."""

import math
from itertools import accumulate, chain
from typing import Any

from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.journal import Journal
from calibrated_sizing.bt.tickets import Ticket

_DOUBT_DAYS = 4.0  # a long weekend, after which a queued order would have filled


class Holdings:
    def __init__(self, strategy: Any, journal: Journal) -> None:
        self.broker, self._strategy, self._journal = strategy.broker, strategy, journal
        self.is_real = not broker_rules.is_simulated(self.broker)
        self.is_held_to_cash = broker_rules.is_held_to_cash(self.broker)
        self.feeds = [feed for feed in strategy.datas if broker_rules.can_trade(self.broker, feed)]
        self.has_closed = False
        """Whether the feeds' bars are over. Until the broker has had its turn, only their opens may be known."""
        self.slipped = 0.0
        """On a real broker: how far all fills so far have been from their bars' closes, in money."""
        self._tickets: dict[int, list[Ticket]] = {}
        self._lines = {id(feed): adapter.price_lines(feed) for feed in strategy.datas}
        self._prices: dict[int, float] = {}
        self._multipliers: dict[int, float] = {}

    def current(self, feed: Any) -> list[float]:
        """The open, high, low, close and date of its bar."""
        return adapter.current_values(self._lines[id(feed)])

    def price(self, feed: Any) -> float:
        """The latest that may be known, and was not a bad tick; NaN if there is none."""
        first, _, _, close, clock = self._lines[id(feed)]
        if not len(clock):
            return math.nan
        strategy = self._strategy
        is_opening = not self.has_closed and (not len(strategy) or clock[0] > strategy.datetime[0])
        price = (first if is_opening else close)[0]
        if 0 < price < math.inf:
            self._prices[id(feed)] = price
        return self._prices.get(id(feed), math.nan)

    def multiplier(self, feed: Any) -> float:
        if id(feed) not in self._multipliers:
            self._multipliers[id(feed)] = self.broker.getcommissioninfo(feed).p.mult
        return self._multipliers[id(feed)]

    def position(self, feed: Any) -> float:
        return float(self.broker.getposition(feed).size)

    def add(self, ticket: Ticket) -> None:
        self._tickets.setdefault(id(ticket.feed), []).append(ticket)

    def remove(self, ticket: Ticket) -> None:
        self._keep(id(ticket.feed), [one for one in self.working(ticket.feed) if one is not ticket])

    def _keep(self, key: int, tickets: list[Ticket]) -> None:
        if tickets:
            self._tickets[key] = tickets
        else:
            del self._tickets[key]

    @property
    def has_orders(self) -> bool:
        return bool(self._tickets)

    def working(self, feed: Any) -> list[Ticket]:
        """The feed's orders that may yet fill."""
        return self._tickets.get(id(feed), [])

    def all_working(self) -> list[Ticket]:
        return [*chain(*self._tickets.values())]

    def find(self, order: Any) -> Ticket | None:
        for ticket in self._tickets.get(id(order.data), ()):
            if ticket.order is order or (ticket.order is not None and ticket.order.ref == order.ref):
                return ticket
        return None

    def tidy(self, feed: Any = None) -> None:
        """Forget the orders that are done, of one feed or of all."""
        for key in list(self._tickets) if feed is None else [id(feed)] * (id(feed) in self._tickets):
            if self.is_real:
                self._add_slippage(self._tickets[key])
            self._keep(key, [one for one in self._tickets[key] if one.order.alive() or self._lingers(one)])

    def _add_slippage(self, tickets: list[Ticket]) -> None:
        """Of those that have ended."""
        for ticket in tickets:
            feed, fill = ticket.feed, ticket.order.executed
            if not ticket.order.alive() and fill.size and (gap := abs(fill.price - self.price(feed))) > 0:
                self.slipped += abs(fill.size) * gap * self.multiplier(feed)

    def _lingers(self, ticket: Ticket) -> bool:
        """Whether an order that has ended may be working all the same."""
        order = ticket.order
        if order.status not in (order.Margin, order.Rejected):
            return False
        if not self.is_real or order.status == order.Margin:
            self._journal.note(ticket.feed, ticket.side, "rejected by the broker; give it more cash or leverage")
            return False
        now = ticket.feed.datetime[0]
        if not ticket.doubted_since:
            ticket.doubted_since = now
            what = "rejected, but may only be queued, so it is not sent again for four days; check it at your broker"
            self._journal.note(ticket.feed, ticket.side, what)
        if now - ticket.doubted_since < _DOUBT_DAYS:
            return True
        broker_rules.try_to_cancel(self.broker, order)
        return False

    def expected(self, feed: Any, side: float = 0.0, beside: Ticket | None = None) -> float:
        """The position once market orders have filled, and any others that may build it on `side`.

        Of orders tied by `oco` only the largest counts, and none of the group that a new order goes `beside`.
        """
        units = self.position(feed)
        if not (tickets := self._tickets.get(id(feed))):
            return units
        groups: dict[Ticket, float] = {}
        doubted = 0.0
        for ticket in tickets:
            if (ticket.group or ticket) is beside or (ticket.leader and not ticket.at_market):
                continue
            if ticket.doubted_since:
                doubted += ticket.remaining * (ticket.side == side)
            elif ticket.at_market:
                units += ticket.step_from(units)
            elif ticket.side == side and ticket.goal != 0:
                group = ticket.group or ticket
                groups[group] = max(groups.get(group, 0.0), abs(ticket.remaining))
        units += doubted
        return units + side * sum(groups.values()) if units * side >= 0 else units

    def furthest(self, feed: Any) -> float:
        """The largest position that the orders on a feed may leave, with its sign."""
        return max(self.span(feed), key=abs)

    def span(self, feed: Any) -> tuple[float, float]:
        """The highest and the lowest position that its orders may leave, as resting entries fill or do not."""
        if id(feed) not in self._tickets:
            return (self.position(feed),) * 2
        return self._reach(feed, 1), self._reach(feed, -1)

    def peak(self, feed: Any) -> float:
        """The most units that it may hold on the way there, while market orders fill in turn."""
        at_market = (one for one in self.working(feed) if one.at_market)
        path = accumulate(at_market, lambda units, one: units + one.step_from(units), initial=self.position(feed))
        return max(abs(self.furthest(feed)), *map(abs, path))

    def _reach(self, feed: Any, side: float) -> float:
        """A resting entry against the position opens in full if that is closed first."""
        units = self.expected(feed, side)
        if units * side >= 0:
            return units
        groups: dict[Ticket, float] = {}
        for one in self.working(feed):
            if not (one.at_market or one.leader) and one.side == side and one.goal * side > 0:
                groups[one.group or one] = max(groups.get(one.group or one, 0.0), abs(one.remaining))
        goals = (abs(one.goal) for one in self.working(feed) if not one.at_market and one.goal * side > 0)
        return side * min(sum(groups.values()), max(goals, default=0.0)) or units
