"""An order on its way from a strategy to the broker, with what backtrader's own orders do not remember."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import backtrader as bt

if TYPE_CHECKING:
    from collections.abc import Callable

AT_MARKET = (None, bt.Order.Market, bt.Order.Close)
STOPS = (bt.Order.Stop, bt.Order.StopLimit, bt.Order.StopTrail, bt.Order.StopTrailLimit)


@dataclass(slots=True, eq=False)
class Ticket:
    """Amounts are in units, without a sign."""

    strategy: Any
    feed: Any
    side: float
    units: float
    price: float
    at_market: bool = True
    wanted: float = 0.0
    """Before the account's limits and cash; 0 if the strategy fixed the size itself."""
    closing: float = 0.0
    """The part that closes a position, which is never cut."""
    goal: float = math.nan
    """The signed position that it may not go beyond, whatever else has filled meanwhile."""
    alone: float = math.nan
    """See `Entry`."""
    lot_size: float = 0.0
    least: float = 0.0
    gap: "float | Callable[[], float]" = 0.0
    """Its `reserve`, or how to find that. A lone exit never needs it, and is spared a pass through the pipeline."""
    is_stop: bool = False
    cut_by: str = ""
    """Why it gets less than it `wanted`, if it does."""
    group: "Ticket | None" = None
    """The first of the orders that it is tied to by `oco`."""
    leader: "Ticket | None" = None
    """The entry that it is an exit for, if that is its parent, came on the same bar or was still resting."""
    followers: "list[tuple[Ticket, float, float]]" = field(default_factory=list)
    """Each with its units, and this one's `opening`, at that time."""
    awaits: "list[Ticket] | tuple[()]" = ()
    """The exits that make room for it."""
    is_stalled: bool = False
    """Whether it is an exit at the market that has long filled nothing, as when its feed has ended."""
    is_held_back: bool = False
    """Whether it has found no room when it came to fill."""
    doubted_since: float = 0.0
    """When a real broker rejected it, in backtrader's days. It may be working all the same."""
    was_orphan: bool = False
    """Whether, a bar ago, it was an exit with nothing to close."""
    order: Any = None
    send: "Callable[..., Any] | None" = None
    """Places it, given its `size`, if that has yet to be done."""

    @property
    def reserve(self) -> float:
        """How much worse than `price` it may fill, as a share of that."""
        if callable(self.gap):
            self.gap = self.gap()
        return self.gap

    @property
    def opening(self) -> float:
        return max(self.units - self.closing, 0.0)

    @property
    def is_entry(self) -> bool:
        """Whether the account's limits may cut it."""
        return self.wanted > self.closing

    @property
    def remaining(self) -> float:
        """With its sign."""
        return self.side * max(self.units - (abs(self.order.executed.size) if self.order is not None else 0.0), 0.0)

    @property
    def is_leaving(self) -> bool:
        """Whether it can be counted on to close some of a position."""
        return self.at_market and self.closing > 0 and not self.is_stalled

    def step_from(self, position: float) -> float:
        """What it can be counted on to trade at the market, with its sign, if the position is this by then."""
        room = self.side * (self.goal - position)
        if self.is_stalled or room <= 0:
            return 0.0
        return self.side * room if room < abs(self.remaining) else self.remaining

    @property
    def was_dropped(self) -> bool:
        """Whether it ended, or stalled, before all of it had filled."""
        return bool(self.remaining) and (self.is_stalled or not self.order.alive())

    @property
    def asked_goal(self) -> float:
        """Without a sign, and before the account's limits and cash."""
        return self.side * self.goal + self.wanted - self.units

    @property
    def awaits_entry(self) -> bool:
        """Whether it is a resting exit for an entry that is resting too."""
        leader = self.leader
        return bool(leader and not self.at_market and not leader.at_market and leader.order.alive())

    def move_goal(self, units: float) -> None:
        """For an entry that is about to get these units: what is cut must stay cut, whatever else fills."""
        self.goal += self.side * (units - self.units)

    def follow(self, leader: "Ticket") -> None:
        self.leader = leader
        leader.followers.append((self, self.units, leader.opening))

    def followers_units(self) -> "list[tuple[Ticket, float]]":
        """What each should now be: the same share of this entry, or the same amount beyond it."""
        return [
            (one, units * self.opening / then if units <= then else units + self.opening - then)
            for one, units, then in self.followers
        ]
