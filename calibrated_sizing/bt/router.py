"""The one path from every strategy on a broker to that broker.

Orders gather until each strategy has had its turn. Exits then go first, and entries share the room and the cash left.
"""

import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from calibrated_sizing._support.errors import SizingWarning
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules, cash
from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.journal import Journal
from calibrated_sizing.bt.tickets import AT_MARKET, Ticket
from calibrated_sizing.bt.venues import Real, Simulated, Venue, allowed
from calibrated_sizing.portfolio.entries import Entry
from calibrated_sizing.portfolio.limits import LIMITS

_KEY = "calibrated_sizing_router"
_BY_CASH = "cut to the cash available; give the broker leverage, or lower max_weight"
_BY_WITHDRAWAL = "cut for the money that is being withdrawn"
_ROUTINE_CUT = 0.1
_LONGEST_WAIT_DAYS = 10.0  # longer than any exchange's holidays


class Member(Protocol):
    """A strategy's settings, as the router needs them."""

    strategy: Any

    @property
    def max_gross(self) -> float: ...
    @property
    def has_finer_limits(self) -> bool: ...
    def equity(self) -> float: ...
    def bound(self, entry: Ticket) -> None: ...
    def needs_cutting(self) -> bool: ...
    def cut(self, feeds: Sequence[Any], entries: Records[Entry], tickets: Sequence[Ticket]) -> None: ...
    def refusal(self, ticket: Ticket) -> str: ...
    def check_net(self) -> None: ...


class OrderRouter:
    def __init__(self, strategy: Any) -> None:
        broker = self._broker = strategy.broker
        self._run = adapter.running_strategies(strategy)
        is_simulated = broker_rules.is_simulated(broker)
        self.journal = Journal(logging.INFO if is_simulated else logging.WARNING)
        self.holdings = Holdings(strategy, self.journal)
        self.venue: Venue = (Simulated if is_simulated else Real)(self.holdings, self.journal)
        self.members: list[Member] = []
        self.turns = 0
        """How many the broker has had. Bars have closed once it has had its turn on them."""
        self.batch: list[Ticket] = []
        self._is_shared_out = False
        self._strategies: list[Any] = []
        most_to_fill = self.venue.most_to_fill if isinstance(self.venue, Simulated) else None
        adapter.watch_broker(broker, self._before_turn, self._after_turn, most_to_fill)

    @classmethod
    def of(cls, strategy: Any) -> "OrderRouter":
        """A broker has one for each run."""
        router: OrderRouter | None = vars(strategy.broker).get(_KEY)
        if router is None or router._run is not adapter.running_strategies(strategy):
            router = vars(strategy.broker)[_KEY] = cls(strategy)
        if not any(one is strategy for one in router._strategies):
            router._strategies.append(strategy)
        return router

    def submit(self, ticket: Ticket, send: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """Returns the order. A bar's first has the size that it will get if no other follows."""
        self._is_shared_out = not self.batch
        if not self.batch and ticket.is_entry:
            units, ticket.cut_by = self.try_alone(ticket)
            self._is_shared_out = units > ticket.closing
            if self._is_shared_out:
                ticket.move_goal(units)
                ticket.units = units
        self.venue.open(ticket, send, arguments)
        if ticket.order is not None:
            self.batch.append(ticket)
            self.holdings.add(ticket)
        return ticket.order

    def undo_trial(self, feed: Any) -> None:
        """Before another order on this feed is sized: it must find the same, whichever feed's came first."""
        if self.batch and (first := self.batch[0]).feed is feed and first.units < first.wanted:
            self.venue.grant(first, first.wanted)
            self.reopen()

    def reopen(self) -> None:
        """An entry of this bar has been changed, or an order cancelled."""
        self._is_shared_out = False

    def try_alone(self, entry: Ticket) -> tuple[float, str]:
        """What an entry that is not placed yet would get, if no other came."""
        self.holdings.add(entry)
        try:
            return self._share_out([entry])[entry]
        finally:
            self.holdings.remove(entry)

    def _share_out(self, entries: Sequence[Ticket]) -> dict[Ticket, tuple[float, str]]:
        """The units that each entry gets, and why no more."""
        if len(self._run) > len(self._strategies):
            self._adopt_others_orders()
        units = {ticket: ticket.wanted for ticket in entries}
        reasons = dict.fromkeys(entries, _BY_CASH)
        if len(self.members) > 1 or self.members[0].needs_cutting():
            self._keep_to_limits(units, reasons)
        if self.holdings.is_held_to_cash:
            affordable = cash.affordable(self.holdings, self.holdings.all_working(), units)
            reasons |= {ticket: _BY_CASH for ticket in entries if affordable[ticket] < units[ticket]}
            units = affordable
        return {ticket: (allowed(ticket, units[ticket]), reasons[ticket]) for ticket in entries}

    def _keep_to_limits(self, units: dict[Ticket, float], reasons: dict[Ticket, str]) -> None:
        """Every strategy's limits on totals are the account's."""
        holdings, equity = self.holdings, self.members[0].equity() - adapter.withdrawal(self._broker)
        if equity <= 0:
            units.update({ticket: ticket.closing for ticket in units})
            return
        numbers = {id(feed): number for number, feed in enumerate(holdings.feeds)}
        rows = Entry.one(alone=math.nan).repeat(len(numbers))
        spans = self._spans_without(units, equity)
        rows["highest"], rows["lowest"] = zip(*spans, strict=True)
        rows["held"] = [max(span, key=abs) for span in spans]
        weights = {
            one: one.side * (one.wanted - one.closing) * one.price * holdings.multiplier(one.feed) / equity
            for one in units
        }
        # Of orders tied by oco only one can fill, and a symbol ends up on only one side.
        largest = {(one.group or one): one for one in sorted(weights, key=lambda one: abs(weights[one]))}
        sides = [[0.0] * len(numbers), [0.0] * len(numbers)]
        for ticket in largest.values():
            sides[ticket.side > 0][numbers[id(ticket.feed)]] += weights[ticket]
        asked = rows["added"] = [max(pair, key=abs) for pair in zip(*sides, strict=True)]
        sure = [1.0] * len(numbers)
        for ticket in largest.values():
            number = numbers[id(ticket.feed)]
            if asked[number] and (not ticket.at_market or ticket.side * asked[number] < 0):
                sure[number] -= abs(weights[ticket] / asked[number])
        rows["sure"] = sure
        for member in self.members:
            member.cut(holdings.feeds, rows, list(units))
        added, limits = rows["added"].tolist(), rows["limit"].tolist()
        for ticket in units:
            number = numbers[id(largest[ticket.group or ticket].feed)]
            if abs(added[number]) < abs(asked[number]):
                units[ticket] = ticket.closing + (ticket.wanted - ticket.closing) * added[number] / asked[number]
                reasons[ticket] = f"cut to what {LIMITS[limits[number]]} leaves" if limits[number] else ""

    def _spans_without(self, entries: Mapping[Ticket, float], equity: float) -> list[list[float]]:
        """Each feed's highest and lowest weight, but for what these entries open and the exits that go with that."""
        holdings = self.holdings
        left_out = [(one, one.closing) for one in entries]
        left_out += [(follower, 0.0) for one in entries for follower, _, _ in one.followers]
        if len(groups := {one.group or one for one in entries}) == 1:  # they share the room of those tied to them
            tied = (one for one in holdings.all_working() if (one.group or one) in groups and one not in entries)
            left_out += [(one, 0.0) for one in tied]
        before = [(ticket, ticket.units, ticket.goal) for ticket, _ in left_out]
        for ticket, units in left_out:
            ticket.units, ticket.goal = units, 0.0
        spans = [holdings.span(feed) for feed in holdings.feeds]
        for ticket, units, goal in before:
            ticket.units, ticket.goal = units, goal
        weights = []
        for feed, span in zip(holdings.feeds, spans, strict=True):
            unit = holdings.price(feed) * holdings.multiplier(feed) / equity if any(span) else 0.0
            weights.append([units * unit for units in span])
        return weights

    def _adopt_others_orders(self) -> None:
        """Those of strategies that we do not size, which only a simulated broker can list."""
        for order in adapter.open_orders(self._broker) if isinstance(self.venue, Simulated) else ():
            if order.parent is None and not self.holdings.find(order):
                side, at_market = math.copysign(1.0, order.size), order.exectype in AT_MARKET
                ticket = Ticket(order.owner, order.data, side, abs(order.size), order.created.price, at_market)
                ticket.order = order
                self.holdings.add(ticket)

    def _note_cut(self, ticket: Ticket, units: float, reason: str) -> None:
        if units < ticket.wanted:
            detail = f" ({units:g} of {ticket.wanted:g} units)"
            is_slight = units - ticket.closing > (1 - _ROUTINE_CUT - ticket.reserve) * (ticket.wanted - ticket.closing)
            if not reason or (is_slight and units > ticket.closing):
                self.journal.mention(ticket.feed, ticket.side, (reason or "cut for correlated holdings") + detail)
            else:
                self.journal.note(ticket.feed, ticket.side, reason, detail)

    def settle(self) -> None:
        """Give the gathered orders their final sizes, and let them go."""
        batch, self.batch = [ticket for ticket in self.batch if ticket.order.alive()], []
        if entries := [ticket for ticket in batch if ticket.is_entry]:
            self._settle_entries(entries)
        self.venue.release(self._exits_first(batch) if len(batch) > 1 else batch, self._refusal)

    def _settle_entries(self, entries: Sequence[Ticket]) -> None:
        for ticket in entries:
            for member in self.members:
                member.bound(ticket)
            if ticket.wanted < ticket.units:
                self.reopen()
        if withdrawal := adapter.withdrawal(self._broker):
            self._allow_for(withdrawal, entries)
        if not self._is_shared_out:
            self._grant(entries)
        for ticket in entries:
            self._note_cut(ticket, ticket.units, ticket.cut_by)
        if len(self.holdings.feeds) > 1:
            self._wait_for_exits(entries)

    def _grant(self, entries: Sequence[Ticket]) -> None:
        for ticket, (units, reason) in self._share_out(entries).items():
            ticket.cut_by = reason
            self.venue.grant(ticket, units)

    def _share_again(self) -> None:
        """Among the entries that were waiting for an exit that is now cancelled, or has stalled."""
        tickets = self.holdings.all_working()
        now = self._strategies[0].datetime[0] if len(self._strategies[0]) else 0.0
        for one in tickets:
            last_heard = one.order.executed.dt or one.order.created.dt
            most = max(_LONGEST_WAIT_DAYS, 2 * adapter.bar_days(one.feed))
            one.is_stalled = one.at_market and one.closing > 0 and now - last_heard > most
        waiting = [one for one in tickets if one.awaits and one.order.alive()]
        dropped = {exit for exit in set().union(*(one.awaits for one in waiting)) if exit.was_dropped}
        if entries := [one for one in waiting if dropped and not dropped.isdisjoint(one.awaits)]:
            for ticket in entries:
                ticket.wanted, ticket.awaits = ticket.units, [one for one in ticket.awaits if one not in dropped]
            self.holdings.tidy()
            self._grant(entries)
            for ticket in entries:
                self._note_cut(ticket, ticket.units, ticket.cut_by)
            self._wait_for_exits(entries)
            self.venue.release(entries, self._refusal)

    def _allow_for(self, withdrawal: float, entries: Sequence[Ticket]) -> None:
        """Their targets are shares of an equity that is about to shrink."""
        lost = withdrawal / max(self.members[0].equity(), withdrawal)
        for ticket in entries:
            target = ticket.wanted - ticket.closing if math.isnan(ticket.goal) else ticket.asked_goal
            ticket.wanted = allowed(ticket, ticket.wanted - lost * target)
            self.journal.note(ticket.feed, ticket.side, _BY_WITHDRAWAL, is_routine=True)
        self.reopen()

    def _wait_for_exits(self, entries: Sequence[Ticket]) -> None:
        """If the entries need the room or the cash of exits, and those are slow to fill, they wait for them."""
        holdings = self.holdings
        if holdings.is_real:
            return
        if not (exits := [one for one in holdings.all_working() if one.is_leaving]):
            return
        gross = sum(
            units * holdings.price(feed) * holdings.multiplier(feed)
            for feed in holdings.feeds
            if (units := holdings.peak(feed))
        )
        needs_room = gross > self.members[0].equity() * min(member.max_gross for member in self.members)
        needs_cash = holdings.is_held_to_cash and (
            cash.cash_left(holdings, holdings.all_working(), dict.fromkeys(exits, 0.0)) < 0
        )
        is_needed = needs_room or needs_cash or any(member.has_finer_limits for member in self.members)
        for ticket in entries if is_needed else ():
            ticket.awaits = [one for one in exits if one.feed is not ticket.feed]

    def _exits_first(self, batch: Sequence[Ticket]) -> list[Ticket]:
        """Then shorts, which raise cash. One feed's orders keep their sequence, and so do those tied by oco."""
        numbers = {id(feed): number for number, feed in enumerate(self.holdings.feeds)}
        ranks: dict[Ticket, tuple[bool, float, int]] = {}
        last: dict[int, tuple[bool, float, int]] = {}
        for ticket in batch:
            rank = ticket.opening > 0, ticket.side, numbers.get(key := id(ticket.feed), 0)
            ranks[ticket] = last[key] = max(rank, last.get(key, rank))
        if any(ticket.group and ticket.group.feed is not ticket.feed for ticket in batch):
            return list(batch)
        return sorted(batch, key=ranks.__getitem__)

    def _refusal(self, ticket: Ticket) -> str:
        return next((one.refusal(ticket) for one in self.members if one.strategy is ticket.strategy), "")

    def _before_turn(self) -> None:
        if self.batch:
            self.settle()
        if self.holdings.has_orders:
            if len(self.holdings.feeds) > 1 and not self.holdings.is_real:
                self._share_again()
            self.venue.before_fills(self._most_gross)

    def _most_gross(self) -> float:
        """In money; infinite if no order has been cut to it."""
        if len(self.holdings.feeds) < 2 or not any(member.needs_cutting() for member in self.members):
            return math.inf
        return self.members[0].equity() * min(member.max_gross for member in self.members)

    def _after_turn(self) -> None:
        self.turns += 1
        self.holdings.has_closed = True
        if self.holdings.has_orders:
            for member in self.members:
                member.check_net()
            self.holdings.tidy()

    def end_turn(self, strategy: Any) -> None:
        """The strategy is done with this bar."""
        if strategy is self._strategies[-1]:
            if self.batch:
                self.settle()
            self.venue.after_bar()
            self.holdings.has_closed = False

    def close(self, strategy: Any) -> None:
        """Let go of the broker, so that it can be pickled or run again."""
        if strategy is self._strategies[-1] and vars(self._broker).pop(_KEY, None):
            if self.batch:
                self.settle()
            adapter.unwatch_broker(self._broker)
            for line in self.journal.totals(least=2) if self.journal.warns else ():
                warnings.warn(line, SizingWarning, stacklevel=2)
