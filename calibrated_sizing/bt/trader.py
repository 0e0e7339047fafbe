"""One strategy's side of the order path: what each of its orders should be, before the account has its say."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import backtrader as bt

from calibrated_sizing._support.errors import InputError, suggest
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules, guard
from calibrated_sizing.bt.feed_pipeline import FeedPipeline
from calibrated_sizing.bt.feed_reader import feed_name
from calibrated_sizing.bt.router import OrderRouter
from calibrated_sizing.bt.stops import Stops
from calibrated_sizing.bt.tickets import AT_MARKET, Ticket
from calibrated_sizing.bt.transfers import Transfers
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.execution.account import Account, Holding, Instrument
from calibrated_sizing.execution.orders import plan_orders
from calibrated_sizing.outcomes.events import is_blocked
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.pipeline.trace import Trace
from calibrated_sizing.portfolio.entries import Entry
from calibrated_sizing.portfolio.limits import LIMITS, MAX_PARTICIPATION, drawdown_share
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.rules.base import NO_LIMIT

LOT_SETTINGS = ("lot_size", "min_order", "min_order_value", "impact")
TRADER_SETTINGS = (*LOT_SETTINGS, "equity", "peak")
PerSymbol: TypeAlias = float | Mapping[str, float]

_STALE_BARS, _LEAST_STALE_DAYS = 5, 60 / 86_400
_PRICES_MOVED = 1.02
_LONE_LEG, _NEVER_CUT = "it filled before the order that hedges it", "it is an exit or has its own size"


class Trader:
    def __init__(
        self,
        strategy: Any,
        make_pipeline: Callable[..., FeedPipeline],
        settings: Mapping[str, Any],
        book: Records[Holding] | None = None,
    ) -> None:
        """`make_pipeline` is called on first use, when the strategy's indicators exist. A `book` is taken as it is."""
        self.strategy, self._make_pipeline, self._given_book = strategy, make_pipeline, book
        self._lots = {key: value for key, value in settings.items() if key in LOT_SETTINGS}
        self.router = OrderRouter.of(strategy)
        self.holdings, self.journal = self.router.holdings, self.router.journal
        self._equity = settings.get("equity") or broker_rules.equity_reader(strategy.broker, self.holdings.feeds)
        if not callable(self._equity):
            raise InputError(f"equity is {self._equity!r}; give a function of the broker, such as lambda broker: 1e5")
        self._peak = settings.get("peak")
        if self._peak is not None and not (isinstance(self._peak, int | float) and 0 < self._peak < math.inf):
            raise InputError(f"peak is {self._peak!r}; give the account's highest equity, a number above 0")
        self._bar, self._risk, self._target = Bar.zeros(1), BarRisk.one(borrow_fee=math.nan), Target.one(kept=1.0)
        self._transfers = Transfers(self.holdings)
        self._fills_at_close = self.holdings.is_held_to_cash and broker_rules.fill_of(strategy.broker) == "close"
        self._heard_at: dict[int, tuple[int, float]] = {}

    @cached_property
    def pipeline(self) -> FeedPipeline:
        pipeline = self._make_pipeline(clock=self.router)
        self.router.members.append(self)
        if self._peak is not None:
            pipeline.stream.equity_peak[:] = self._peak
        return pipeline

    @cached_property
    def stops(self) -> Stops:
        return Stops(self.holdings, self.pipeline, self.journal, self.equity)

    @cached_property
    def book(self) -> Records[Holding]:
        """The stated one, with the broker's multipliers and the sizer's lot settings in place of its own."""
        if self._given_book is not None:
            return self._given_book
        readers, book = self.pipeline.readers, self.pipeline.stream.book.copy()
        names = [feed_name(self.strategy, one.feed) for one in readers]
        book["margin"] = 0.0  # the broker's own is met through its cash
        for setting, given in self._lots.items():
            if isinstance(given, Mapping) and (unknown := [name for name in given if name not in names]):
                raise InputError(f"{setting}: no feed is named {unknown[0]!r}; {suggest(unknown[0], names)}")
        for number, (reader, name) in enumerate(zip(readers, names, strict=True)):
            own = {key: given.get(name) if isinstance(given, Mapping) else given for key, given in self._lots.items()}
            own["multiplier"] = self.holdings.multiplier(reader.feed)
            instrument = Instrument.parse({key: value for key, value in own.items() if value is not None}, name)
            for key, value in instrument.as_given().items():
                book[key][number] = value
        return book

    @cached_property
    def _lot_rules(self) -> list[tuple[float, float, float, float, bool]]:
        """For each feed, in plain numbers. The last says whether its orders need all that `plan_orders` does."""
        book = self.book
        is_involved = book[["impact", "max_participation", "min_fee", "margin"]].tolist()
        columns = (book[name].tolist() for name in ("multiplier", "lot_size", "min_order", "min_order_value"))
        return list(zip(*columns, map(any, is_involved), strict=True))

    @cached_property
    def max_weights(self) -> list[float]:
        settings, names = self.pipeline.settings, self.pipeline.stream.symbols
        return (settings.account or Account()).max_weights(names, settings.max_weight)

    @property
    def max_gross(self) -> float:
        return self.pipeline.settings.gross

    def equity(self) -> float:
        """NaN if a real broker cannot say."""
        if not self.holdings.is_real:
            return float(self._equity(self.strategy.broker))
        try:
            equity = float(self._equity(self.strategy.broker))
        except Exception:  # brokers raise their own kinds, and positions may be open
            return math.nan
        return equity if 0 < equity < math.inf else math.nan

    def knows_equity(self, feed: Any, side: float) -> bool:
        """Says if not."""
        if self.holdings.is_real and math.isnan(self.equity()):
            self.journal.note(feed, side, "declined, as the equity is not known")
            return False
        return True

    def bounded(self, number: int, weight: float) -> float:
        """A weight that the strategy chose, within the limits on one symbol."""
        most = self.max_weights[number] * self.drawdown_share()
        allowed = min(max(weight, 0.0 if self.pipeline.settings.long_only else -most), most)
        if allowed != weight:
            what = "cut to max_weight, max_drawdown or long_only"
            self.journal.note(self.pipeline.readers[number].feed, weight, what, f" ({allowed:g} of {weight:g})")
        return allowed

    def drawdown_share(self) -> float:
        """Money that is paid in or taken out moves the peak with it."""
        pipeline = self.pipeline
        if not pipeline.settings.max_drawdown:
            return 1.0
        equity = self.equity()
        if math.isnan(equity) or pipeline.has_bad_bar:
            return 1.0
        if self.holdings.is_real and not all(map(adapter.is_live, filter(self.holdings.position, self.holdings.feeds))):
            # Old prices say nothing of today's equity, so they set no peak.
            return drawdown_share(pipeline.stream.equity_peak.copy(), equity, pipeline.settings.max_drawdown)
        pipeline.stream.equity_peak *= self._transfers.growth(equity)
        return pipeline.stream.note_equity(equity)

    def new_bar(self) -> None:
        pipeline = self.pipeline
        pipeline.sync()
        if pipeline.settings.max_drawdown:
            self.drawdown_share()
        for feed in self.holdings.feeds if self.holdings.is_real else ():
            if self._heard_at.get(id(feed), (0, 0.0))[0] != len(feed):
                self._heard_at[id(feed)] = len(feed), time.monotonic()

    def units_to(self, number: int, weight: float, held: float, price: float, latest: Trace) -> float:
        """The order that takes `held` units to `weight`, or toward it as far as costs and volume allow."""
        book, bar, target, holding = self.book, self._bar[0], self._target[0], self.book[number]
        bar.symbol = number
        bar.close = price
        target.weight = weight
        if is_involved := self._lot_rules[number][-1]:
            target.limit = NO_LIMIT
            target.stiffness, target.persistence = latest.stiffness, latest.persistence
            self._risk[0].volume, self._risk[0].volatility = latest.volume, latest.volatility
            if holding.margin:
                book["units"], book["order"] = [self.holdings.expected(one.feed) for one in self.pipeline.readers], 0.0
        holding.units = held
        plan_orders(book, self._bar, self._risk, self._target, 0, 1, max(self.equity(), 1e-300), 1.0, math.inf)
        units, feed = float(holding.order), self.pipeline.readers[number].feed
        if is_involved and target.limit != NO_LIMIT:
            what = f"cut for {LIMITS[target.limit]}"
            is_volume = target.limit == MAX_PARTICIPATION
            detail = "; the rest is dropped unless you order again" if is_volume else ""
            self.journal.note(feed, weight or -held, what, detail, is_routine=not is_volume)
        if not units and not held and weight:
            self.note_too_small(number, weight)
        return units

    def gap_reserve(self, number: int, price: float) -> float:
        if not self.holdings.is_held_to_cash:
            return 0.0
        return broker_rules.gap_reserve(self.strategy.broker, price, self.pipeline.volatility(number))

    def check_uncut(self, ticket: Ticket) -> None:
        """Say if an exit, or an order with its own size, passes a limit on its feed."""
        feed, side = ticket.feed, ticket.side
        if (number := self.pipeline.find(feed)) is None:
            return
        if ticket.opening:
            units = side * self.holdings.expected(feed, side) + ticket.units
            most = self.max_weights[number]
            if units * ticket.price * self.holdings.multiplier(feed) > most * self.equity() * _PRICES_MOVED:
                self.journal.note(feed, side, "let past max_weight, as it has its own size")
        if self._lot_rules[number][-1] and (share := self.book[number].max_participation):
            most = share * self.pipeline.latest(number).volume
            if ticket.at_market and ticket.units > most:
                what = "let past max_participation, as it is an exit or has its own size"
                self.journal.note(feed, side, what, f" ({ticket.units:g} units against {most:g})")

    def check_net(self) -> None:
        """Say if an order that is never cut, or one leg of a hedge, has just taken the account past `max_net`."""
        if (most := self.pipeline.settings.max_net) is None or not self.pipeline.standalone:
            return
        holdings = self.holdings
        tickets = holdings.all_working()
        coming = {one.side for one in tickets if one.at_market and one.is_entry and one.order.alive()}
        filled = (one for one in tickets if one.order.executed.size)
        if not (uncut := [one for one in filled if (-one.side in coming if one.is_entry else not one.order.alive())]):
            return
        held = ((feed, holdings.position(feed)) for feed in holdings.feeds)
        value = sum(units * holdings.price(feed) * holdings.multiplier(feed) for feed, units in held if units)
        for ticket in uncut:
            if ticket.side * value > most * (equity := self.equity()) * _PRICES_MOVED and equity > 0:
                what = f"let past max_net, as {_LONE_LEG if ticket.is_entry else _NEVER_CUT}"
                self.journal.note(ticket.feed, ticket.side, what, f" (the net weight is {value / equity:.3g})")

    def note_too_small(self, number: int, side: float) -> None:
        """Of a position that was wanted and not opened, if it was large enough to be missed."""
        holding, feed = self.book[number], self.pipeline.readers[number].feed
        if holding.too_small:
            self.journal.note(feed, side, "declined, as it came to less than a lot; raise cash or lower lot_size")
        elif holding.under_minimum:
            what = "declined, as it was under min_order, which counts units, or min_order_value, which counts money"
            self.journal.note(feed, side, what)
        holding.too_small = holding.under_minimum = 0

    def ticket(self, number: int, units: float, held: float, price: float, exectype: int | None) -> Ticket:
        """For an order of these signed `units`, which the account's limits may cut."""
        feed, side = self.pipeline.readers[number].feed, math.copysign(1.0, units)
        multiplier, lot_size, min_order, min_value, _ = self._lot_rules[number]
        ticket = Ticket(self.strategy, feed, side, abs(units), price, exectype in AT_MARKET, abs(units))
        ticket.closing = min(abs(held), abs(units)) if held * side < 0 else 0.0
        ticket.goal, ticket.lot_size = held + units, lot_size
        ticket.least = max(min_order, min_value / (price * multiplier))
        if exectype != bt.Order.Limit:
            ticket.gap = partial(self.gap_reserve, number, price)
        return ticket

    def trade(self, number: int, units: float, held: float, alone: float = math.nan) -> list[Any]:
        """Send a market order toward a target. Returns it, if it was sent."""
        feed, exectype = self.pipeline.readers[number].feed, self.pipeline.order_type
        if self.holdings.is_real:
            doubted = sum(
                one.remaining for one in self.holdings.working(feed) if one.doubted_since and one.side * units > 0
            )
            units, held = units - doubted if abs(units) > abs(doubted) else 0.0, held + doubted
        if not units or not self.may_send(number, units):
            return []
        ticket = self.ticket(number, units, held, self.holdings.price(feed), exectype)
        ticket.alone = alone
        send = partial(type(self.strategy).buy if units > 0 else type(self.strategy).sell, self.strategy)
        order = self.router.submit(ticket, send, {"data": feed, "exectype": exectype})
        return [] if order is None else [order]

    def held(self, feed: Any) -> float:
        """The units to count as held, in trading to a target. What is left of our earlier orders makes way."""
        holdings = self.holdings
        self.router.undo_trial(feed)
        if holdings.is_real:
            holdings.tidy(feed)
        for ticket in () if holdings.is_real else holdings.working(feed):
            if ticket.at_market and ticket.wanted and ticket.order.executed.size and not ticket.followers:
                self.router.venue.cancel(ticket)
                self.router.reopen()
                holdings.tidy(feed)
        return holdings.expected(feed)

    def may_send(self, number: int, side: float) -> bool:
        """Says why not."""
        feed = self.pipeline.readers[number].feed
        if not self.pipeline.may_trade(number):
            self.journal.note(feed, side, "declined, as its bar was old or bad, or its feed not live", is_routine=True)
            return False
        is_flat = self._fills_at_close and feed.high[0] == feed.low[0]
        if is_flat and is_blocked(broker_rules.status_of(feed), side):
            self.journal.note(feed, side, "declined, as the market was shut or locked")
            return False
        return True

    def bound(self, entry: Ticket) -> None:
        """Once all of its bar's orders are in."""
        if self.pipeline.settings.max_risk and entry.strategy is self.strategy and self.pipeline.standalone:
            self.stops.allow_for_a_late_one(entry)

    @property
    def has_finer_limits(self) -> bool:
        settings = self.pipeline.settings
        return self.pipeline.standalone and bool(
            settings.max_net is not None or settings.groups or settings.max_volatility
        )

    def needs_cutting(self) -> bool:
        """Whether limits on totals could cut an order. A strategy that holds the pipeline's targets is within them."""
        pipeline = self.pipeline
        return pipeline.standalone and (len(self.holdings.feeds) > 1 or pipeline.settings.totals_can_bind_one)

    def cut(self, feeds: Sequence[Any], entries: Records[Entry], tickets: Sequence[Ticket]) -> None:
        """`entries` has a row for each of the account's `feeds`."""
        numbers = {id(feed): number for number, feed in enumerate(feeds)}
        entries["alone"] = math.nan
        for ticket in tickets:
            if ticket.strategy is self.strategy:
                entries["alone"][numbers[id(ticket.feed)]] = ticket.alone
        own = [numbers.pop(id(reader.feed)) for reader in self.pipeline.readers]
        order = [*own, *numbers.values()]
        rows = entries.take(order)
        self.pipeline.cut_entries(rows)
        entries.put(order, rows)

    def refusal(self, ticket: Ticket) -> str:
        """Why an order may not go to a real broker, if it may not."""
        feed, equity = ticket.feed, self.equity()
        if not adapter.is_live(feed):
            return "its feed is not live"
        if self._is_stale(feed):
            return "its last price is stale or bad"
        if math.isnan(equity):
            return "" if ticket.goal == 0 else "the equity is not known"
        number = self.pipeline.find(feed)
        most = self.pipeline.settings.max_weight if number is None else self.max_weights[number]
        limit = guard.passed_limit(self.holdings, ticket, equity, most, self.max_gross)
        return limit and f"it could pass {limit}"

    def _is_stale(self, feed: Any) -> bool:
        """By the other feeds' clocks, or by the time since its last bar came."""
        if not len(feed) or not 0 < feed.close[0] < math.inf:
            return True
        days = max(_STALE_BARS * adapter.bar_days(feed), _LEAST_STALE_DAYS)
        length, heard_at = self._heard_at.get(id(feed), (0, 0.0))
        newest = max(one.datetime[0] for one in self.holdings.feeds if len(one))
        is_silent = length == len(feed) and time.monotonic() - heard_at > days * 86_400
        return bool(is_silent or newest - feed.datetime[0] > days)
