"""How an order is held open to change until all of its bar's orders are known, and what happens to it afterwards."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import backtrader as bt

from calibrated_sizing.bt import adapter, broker_rules, cash
from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.journal import Journal
from calibrated_sizing.bt.room import Room
from calibrated_sizing.bt.tickets import Ticket
from calibrated_sizing.execution.orders import whole_lots
from calibrated_sizing.outcomes.events import is_blocked

_ORPHANED = "cancelled, as other orders have done its work"


class Venue(ABC):
    def __init__(self, holdings: Holdings, journal: Journal) -> None:
        self._holdings, self._broker, self._journal = holdings, holdings.broker, journal

    @abstractmethod
    def open(self, ticket: Ticket, send: Callable[..., Any], arguments: dict[str, Any]) -> None:
        """Give the ticket its `order`. `send` is the strategy's own buy or sell."""

    @abstractmethod
    def release(self, batch: Sequence[Ticket], refusal: Callable[[Ticket], str]) -> None:
        """These are final, and are to be filled in this order. A real broker gets none that has a `refusal`."""

    @abstractmethod
    def before_fills(self, most_gross: Callable[[], float]) -> None:
        """The broker is about to have its turn. `most_gross` gives the money that all positions may come to."""

    @abstractmethod
    def after_bar(self) -> None:
        """Every strategy has had its turn."""

    @abstractmethod
    def cancel(self, ticket: Ticket) -> None: ...

    def resize(self, ticket: Ticket, units: float) -> None:
        """With the exits that go with it."""
        if units == ticket.units or not ticket.order.alive():
            return
        ticket.units = units
        if ticket.remaining:
            adapter.resize_order(self._broker, ticket.order, ticket.side * units)
        else:
            self.cancel(ticket)
        for follower, its_units in ticket.followers_units():
            self.resize(follower, round_to_lots(ticket, its_units))

    def grant(self, ticket: Ticket, units: float) -> None:
        """Give an entry its share of the room or the cash."""
        ticket.move_goal(units)
        self.resize(ticket, units)

    def _cut_to_room(self, ticket: Ticket, room: float) -> None:
        what = "cut, as other orders have done a part of its work" if room > 0 else _ORPHANED
        self._journal.note(ticket.feed, ticket.side, what, is_routine=True)
        self.resize(ticket, abs(ticket.order.executed.size) + max(room, 0.0))


def round_to_lots(ticket: Ticket, units: float) -> float:
    return float(whole_lots(units, ticket.lot_size))


def allowed(ticket: Ticket, units: float) -> float:
    """`units` for an entry that is being cut, in whole lots; or only what closes, if that is under the minimum."""
    if units >= ticket.wanted * (1 - 1e-12):
        return ticket.wanted
    units = ticket.closing + round_to_lots(ticket, max(units - ticket.closing, 0.0))
    return units if units >= ticket.least else ticket.closing


class Simulated(Venue):
    """backtrader's own broker does nothing until its next turn, so its orders are placed at once, and amended."""

    def __init__(self, holdings: Holdings, journal: Journal) -> None:
        super().__init__(holdings, journal)
        self._checks_opens = holdings.is_held_to_cash and not self._broker.p.coc
        self._ranks: dict[int, int] = {}
        """By `ref`, of the orders released since the broker's last turn."""
        self._funded: set[int] = set()
        """Those of them that we sized to the cash."""
        self._room: Room | None = None

    def open(self, ticket: Ticket, send: Callable[..., Any], arguments: dict[str, Any]) -> None:
        ticket.order = send(size=ticket.units, **arguments)

    def release(self, batch: Sequence[Ticket], refusal: Callable[[Ticket], str]) -> None:
        for ticket in batch:
            order = ticket.order
            self._ranks[order.ref] = len(self._ranks)
            if ticket.wanted if order.parent is None else order.parent.ref in self._funded:
                self._funded.add(order.ref)

    def cancel(self, ticket: Ticket) -> None:
        adapter.withdraw_order(self._broker, ticket.order)

    def before_fills(self, most_gross: Callable[[], float]) -> None:
        if self._funded:
            # The broker's own check adds up orders of which only one can fill, and forgets what pending sales bring.
            adapter.accept_orders(self._broker, self._funded)
            self._funded.clear()
        if len(self._ranks) > 1:
            adapter.sort_orders(self._broker, lambda order: self._ranks.get(order.ref, -1))
        self._ranks.clear()
        self._room, tickets = None, self._holdings.all_working()
        if not any(one.is_entry for one in tickets):
            return
        if self._checks_opens and any(map(self._has_gapped, tickets)):
            self._fit_to_opens()
        if (most := most_gross()) < math.inf:
            self._room = Room(self._holdings, most, self._is_slow)

    def after_bar(self) -> None:
        """Its orders are checked as they fill."""

    def _has_gapped(self, ticket: Ticket) -> bool:
        gap = ticket.side * (self._holdings.current(ticket.feed)[0] / ticket.price - 1)
        return gap > 0.9 * ticket.reserve and _fills_at_open(ticket)

    def _fit_to_opens(self) -> None:
        """The broker would reject a whole order that the cash no longer covers. Let it fill what it can."""
        adapter.sort_orders(self._broker, lambda order: 0)
        tickets = [ticket for ticket in self._holdings.all_working() if ticket.order.alive()]
        for ticket in filter(_fills_at_open, tickets):
            ticket.price, ticket.at_market = ticket.feed.open[0], True
            ticket.gap = broker_rules.slippage(self._broker, ticket.price)
        entries = {ticket: ticket.units for ticket in tickets if ticket.is_entry and _fills_at_open(ticket)}
        for ticket, units in cash.affordable(self._holdings, tickets, entries).items():
            if units < ticket.units:
                units = allowed(ticket, units)
                detail = f", from {ticket.units:g} to {units:g}"
                self._journal.note(ticket.feed, ticket.side, "cut to the cash left after a gap", detail)
                self.grant(ticket, units)

    def most_to_fill(self, order: Any) -> float:
        """The most units that an order may fill now. It may also be made smaller for good."""
        if self._room:
            self._room.turn_to(order.data)
        if self._is_blocked(order):
            return 0.0
        if (ticket := self._holdings.find(order)) is None:
            return math.inf
        position = self._holdings.position(order.data)
        if ticket.awaits and any(map(self._is_slow, ticket.awaits)):
            self._hold_back(ticket)
            return max(-ticket.side * position, 0.0)
        room = ticket.side * (ticket.goal - position)
        most = self._most_to_goal(ticket, room) if abs(ticket.remaining) > room * (1 + 1e-9) else math.inf
        return min(most, self._most_in_room(ticket, position, self._room)) if self._room and most else most

    def _most_in_room(self, ticket: Ticket, position: float, room: Room) -> float:
        """A market order waits while exits are on their way, and else is cut. A resting one waits for room."""
        if not ticket.is_entry:
            return math.inf
        most = max(round_to_lots(ticket, room.units(ticket)) - ticket.side * position, 0.0)
        if most >= abs(ticket.remaining):
            return math.inf
        if not ticket.at_market or any(one.is_leaving for one in self._others_working(ticket)):
            self._hold_back(ticket)
            return most
        self._journal.note(ticket.feed, ticket.side, "cut to what max_gross leaves as it fills")
        with adapter.as_pending(self._broker, ticket.order):
            self.resize(ticket, abs(ticket.order.executed.size) + most)
        return math.inf if most else 0.0

    def _hold_back(self, ticket: Ticket) -> None:
        if not ticket.is_held_back and ticket.opening:
            ticket.is_held_back = True
            self._journal.note(ticket.feed, ticket.side, "held back until exits leave room for it", is_routine=True)

    def _others_working(self, ticket: Ticket) -> Iterator[Ticket]:
        return (one for one in self._holdings.all_working() if one.feed is not ticket.feed and one.order.alive())

    def _most_to_goal(self, ticket: Ticket, room: float) -> float:
        """For an order that would go past its goal."""
        order = ticket.order
        if ticket.awaits_entry:
            return max(room, 0.0)
        others = (one for one in self._holdings.working(ticket.feed) if one.side != ticket.side and one.at_market)
        if any(one.order.alive() and one.order.ref < order.ref for one in others):
            return 0.0
        with adapter.as_pending(self._broker, order):
            self._cut_to_room(ticket, room)
        return math.inf if room > 0 else 0.0

    def _is_blocked(self, order: Any) -> bool:
        """Whether its feed's bar is bad, shut, or locked against it."""
        if not self._checks_opens:
            return False
        first, high, low, close, _ = self._holdings.current(order.data)
        if not (0 < first < math.inf and 0 < close < math.inf):
            return True
        return high == low and is_blocked(broker_rules.status_of(order.data), order.size)

    def _is_slow(self, exit: Ticket) -> bool:
        """Whether it may not be done when the broker's turn ends. One that reverses may come later in that turn."""
        order, rules = exit.order, self._broker.p
        if not order.alive():
            return False
        if not (rules.coc or rules.coo) and exit.feed.datetime[0] <= order.created.dt:
            return True
        is_sure = exit.is_entry and not rules.filler and not self._is_blocked(order)
        return not is_sure and self._holdings.position(exit.feed) * exit.side < 0


def _fills_at_open(ticket: Ticket) -> bool:
    order, feed = ticket.order, ticket.feed
    if ticket.awaits_entry or not (feed.datetime[0] > order.created.dt and feed.open[0] > 0):
        return False
    is_past_stop = order.exectype == bt.Order.Stop and ticket.side * (feed.open[0] - order.created.price) > 0
    is_through = order.exectype == bt.Order.Limit and ticket.reserve > 0
    is_within_limit = is_through and ticket.side * (order.created.price - feed.open[0]) >= 0
    return bool(order.exectype == bt.Order.Market or ((is_past_stop or is_within_limit) and order.active()))


class Real(Venue):
    """A real broker acts at once. So the strategy gets a stand-in, which becomes the real order when that is sent."""

    def open(self, ticket: Ticket, send: Callable[..., Any], arguments: dict[str, Any]) -> None:
        ticket.order = adapter.stand_in(ticket.strategy, ticket.side, ticket.units, arguments)

        def send_when_final(size: float) -> Any:
            is_alone = arguments.get("oco") is not None and adapter.was_declined(arguments["oco"])
            return send(size=size, **arguments | ({"oco": None} if is_alone else {}))

        ticket.send = send_when_final

    def release(self, batch: Sequence[Ticket], refusal: Callable[[Ticket], str]) -> None:
        for ticket in batch:
            if ticket.send and ticket.at_market and (room := self._room(ticket)) * (1 + 1e-9) < ticket.units:
                self._cut_to_room(ticket, room)
            if not (ticket.send and ticket.order.alive()) or self._is_early(ticket):
                continue
            if reason := refusal(ticket):
                self._journal.note(ticket.feed, ticket.side, f"refused, as {reason}")
                self.resize(ticket, 0.0)
                continue
            for other in self._holdings.working(ticket.feed):
                if other.doubted_since and other.side != ticket.side and ticket.at_market:
                    broker_rules.try_to_cancel(self._broker, other.order)
            self._send(ticket, ticket.send)

    def _is_early(self, ticket: Ticket) -> bool:
        """Whether it is an exit that prices could reach without filling its entry on the way."""
        if not (ticket.awaits_entry and ticket.leader and ticket.order.parent is None):
            return False
        now, entry = self._holdings.price(ticket.feed), ticket.leader.price
        return bool((entry - now) * (ticket.order.created.price - entry) < 0)

    def _room(self, ticket: Ticket) -> float:
        """To its goal, after the market orders already sent. A rejected one on its side may yet fill."""
        sent = (one for one in self._holdings.working(ticket.feed) if one.at_market and not one.send)
        coming = sum(one.remaining for one in sent if one.side == ticket.side or not one.doubted_since)
        return ticket.side * (ticket.goal - self._holdings.position(ticket.feed) - coming)

    def _send(self, ticket: Ticket, send: Callable[..., Any]) -> None:
        ticket.send = None
        try:
            with adapter.in_place_of(ticket.order) as become:
                become(send(int(ticket.units) if ticket.units % 1 == 0 else ticket.units))
        except Exception as error:  # brokers raise their own kinds, and positions may be open
            self._journal.note(ticket.feed, ticket.side, "met with an error from the broker", f": {error!r}")
            adapter.end_stand_in(ticket.order, is_rejected=True)
        if adapter.was_declined(ticket.order):
            self._cancel_legs(ticket)

    def _send_late(self, ticket: Ticket, send: Callable[..., Any]) -> None:
        """An exit that was kept back until its entry was done."""
        if (room := self._room(ticket)) < ticket.units:
            self._cut_to_room(ticket, room)
        if ticket.order.alive():
            self._send(ticket, send)

    def _cancel_legs(self, ticket: Ticket) -> None:
        for follower, _, _ in ticket.followers:
            if follower.send and follower.order.parent is not None:
                self.cancel(follower)

    def cancel(self, ticket: Ticket) -> None:
        if ticket.send:
            ticket.send = None
            adapter.end_stand_in(ticket.order, is_rejected=False)
            self._cancel_legs(ticket)
        else:
            broker_rules.try_to_cancel(self._broker, ticket.order)

    def before_fills(self, most_gross: Callable[[], float]) -> None:
        """They are out of our hands."""

    def after_bar(self) -> None:
        """Send exits whose entry is done, and cancel those whose position is gone. Missed once, it may be late."""
        holdings = self._holdings
        for ticket in holdings.all_working():
            if ticket.send and ticket.leader and ticket.order.alive() and not ticket.awaits_entry:
                self._send_late(ticket, ticket.send)
            if ticket.goal == 0 and not ticket.at_market and ticket.units:
                is_orphan = holdings.expected(ticket.feed, -ticket.side) * ticket.side >= 0
                if is_orphan and ticket.was_orphan:
                    self._journal.note(ticket.feed, ticket.side, _ORPHANED)
                    self.cancel(ticket)
                    ticket.units = 0.0
                ticket.was_orphan = is_orphan
