"""How much may be added to a position before the loss at its stops passes `max_risk`."""

import math
from collections.abc import Callable
from typing import Any

from calibrated_sizing.bt.feed_pipeline import FeedPipeline
from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.journal import Journal
from calibrated_sizing.bt.tickets import Ticket
from calibrated_sizing.bt.venues import allowed
from calibrated_sizing.portfolio.limits import loss_at_stop, most_at_risk

_STOPS_VARY = 1.1


class Stops:
    """One strategy's `max_risk`."""

    def __init__(
        self, holdings: Holdings, pipeline: FeedPipeline, journal: Journal, equity: Callable[[], float]
    ) -> None:
        self._holdings, self._pipeline, self._journal, self._equity = holdings, pipeline, journal, equity
        self._late: dict[int, float] = {}
        """By feed: the widest stop that came on a later bar than its entry, in the last trade that had one."""
        self._entered: set[int] = set()

    def _room(
        self, number: int, side: float, held: float, price: float, stop: float = math.inf, covered: float = 0.0
    ) -> float:
        """The units that `max_risk` lets join the unsigned `held`, at `price` and with a `stop` at that distance.

        That stop may also have `covered` some of those held. With no stops at all, the target has kept to the limit.
        """
        settings, feed = self._pipeline.settings, self._pipeline.readers[number].feed
        if not settings.max_risk:
            return math.inf
        volatility, unit_value = self._pipeline.volatility(number), price * self._holdings.multiplier(feed)
        lots = _protected_lots(self._holdings, feed, side, volatility) if held else []
        new_loss = loss_at_stop(stop, volatility) * unit_value if stop < math.inf else None
        if new_loss is None and not lots:
            return math.inf
        if not volatility >= 0:
            return 0.0
        if new_loss and covered > 0:
            lots.append((new_loss, covered))
        most_bare = 0.0 if settings.stop_loss else most_at_risk(1.0, math.inf, volatility, settings.horizon)
        bare_loss = unit_value / most_bare if most_bare else 0.0
        return _units_within(settings.max_risk * self._equity(), held, lots, new_loss, bare_loss)

    def within(self, number: int, weight: float, held: float, price: float, stop: float = math.inf) -> float:
        """`weight`, or as near to it from the signed `held` as `max_risk` allows. Says if that is less."""
        if not (self._pipeline.settings.max_risk and weight):
            return weight
        feed, side = self._pipeline.readers[number].feed, math.copysign(1.0, weight)
        held = max(side * held, 0.0)
        units = held + self._room(number, side, held, price, stop)
        most = units * price * self._holdings.multiplier(feed) / max(self._equity(), 1e-300)
        if not most < abs(weight):
            return weight
        if held:
            self._journal.note(feed, side, "cut to what max_risk leaves at the position's stops", is_routine=True)
        return side * most

    def bound(self, entry: Ticket, distance: float, covered: float = 0.0) -> None:
        """Lower what an entry of this bar wants, for a stop at this distance."""
        feed, side = entry.feed, entry.side
        held = max(side * self._holdings.expected(feed, side) - entry.opening, 0.0)
        room = self._room(self._pipeline.number_of(feed), side, held, entry.price, distance, covered)
        entry.wanted = allowed(entry, entry.closing + room)
        if entry.wanted < entry.units:
            self._journal.note(feed, side, "cut to max_risk at its stop", is_routine=True)

    def allow_for_a_late_one(self, entry: Ticket) -> None:
        """An entry with no stop yet is sized for one as in the feed's last trade, or else the widest of any feed's."""
        self._entered.add(id(entry.feed))
        if self._late and not any(follower.is_stop for follower, _, _ in entry.followers):
            self.bound(entry, self._late.get(id(entry.feed)) or max(self._late.values()))

    def note_late(self, stop: Ticket, distance: float, entry_price: float) -> None:
        """Remember a stop that came after its entry, and say if it loses more than `max_risk`."""
        feed, most = stop.feed, self._pipeline.settings.max_risk or math.inf
        self._late[id(feed)] = max(distance, 0.0 if id(feed) in self._entered else self._late.get(id(feed), 0.0))
        self._entered.discard(id(feed))
        unit_loss = loss_at_stop(distance, self._pipeline.volatility(self._pipeline.number_of(feed))) * entry_price
        risk = stop.closing * unit_loss * self._holdings.multiplier(feed) / max(self._equity(), 1e-300)
        if risk > most * _STOPS_VARY:
            what = "placed after its entry, too far away for max_risk; later entries allow for it, or use a bracket"
            self._journal.note(feed, stop.side, what, f" (it risks {risk:.2%})")


def _protected_lots(holdings: Holdings, feed: Any, side: float, volatility: float) -> list[tuple[float, float]]:
    """For each stop on a position on this `side`: the money that a unit loses there, and how many units it covers."""
    stops = (one for one in holdings.working(feed) if one.is_stop and one.side != side and not one.opening)
    return [(_loss(holdings, one, volatility), abs(one.remaining)) for one in stops if one.order.alive()]


def _loss(holdings: Holdings, stop: Ticket, volatility: float) -> float:
    """From the entry or from here, whichever is more, so that a price that nears the stop frees no room."""
    side, feed = -stop.side, stop.feed
    if stop.leader and stop.leader.order.alive():
        start = stop.leader.price
    else:
        now = holdings.price(feed)
        start = side * max(side * now, side * (holdings.broker.getposition(feed).price or now))
    distance = max(side * (1 - stop.order.created.price / start), 0.0)
    return float(loss_at_stop(distance, volatility) * start * holdings.multiplier(feed))


def _units_within(
    budget: float, held: float, lots: list[tuple[float, float]], new_loss: float | None, bare_loss: float
) -> float:
    """The units that can join `held`, each losing `new_loss` at its stop. Losses and the `budget` are in money.

    The nearest stops are hit first. A unit with no stop loses as much as any that has one, and `bare_loss` at least.
    """
    bare_loss = max(bare_loss, new_loss or 0.0, *(loss for loss, _ in lots))
    for loss, units in sorted(lots):
        budget -= loss * min(units, held)
        held = max(held - units, 0.0)
    loss = new_loss or bare_loss
    return max(budget - held * bare_loss, 0.0) / loss if loss > 0 else math.inf
