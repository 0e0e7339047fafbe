"""How much may be added to a position before the loss at its stops passes `max_risk`."""

import math
from typing import Any

from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.tickets import Ticket
from calibrated_sizing.portfolio.limits import loss_at_stop


class LateStops:
    """How far away a strategy puts the stops that it places only once an entry is in, as from `notify_order`."""

    def __init__(self) -> None:
        self._widest: dict[int, float] = {}
        """By feed, in its last trade that had one."""
        self._entered: set[int] = set()

    def note(self, feed: Any, distance: float) -> None:
        before = 0.0 if id(feed) in self._entered else self._widest.get(id(feed), 0.0)
        self._widest[id(feed)] = max(before, distance)
        self._entered.discard(id(feed))

    def expected(self, feed: Any, is_entering: bool) -> float:
        """For the feed's next entry: as in its last trade, or else the widest of any feed's; infinite if none."""
        if is_entering:
            self._entered.add(id(feed))
        return self._widest.get(id(feed)) or max(self._widest.values(), default=math.inf)


def protected_lots(holdings: Holdings, feed: Any, side: float, volatility: float) -> list[tuple[float, float]]:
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


def units_within(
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
