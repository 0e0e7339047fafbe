"""What `max_gross` leaves at the moment of a simulated fill.

An entry is sized for the account as its other orders will leave it. They may be slow, or be cancelled meanwhile.
"""

from collections.abc import Callable
from typing import Any

from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.tickets import Ticket

_PRICES_MOVED = 1.01


class Room:
    """For one turn of the broker."""

    def __init__(self, holdings: Holdings, most: float, is_slow: Callable[[Ticket], bool]) -> None:
        """`most` is in money."""
        self._holdings, self._is_slow = holdings, is_slow
        self._values = {id(feed): self._value(feed) for feed in holdings.feeds}
        self._left = most * _PRICES_MOVED - sum(self._values.values())
        self._last: Any = None

    def turn_to(self, feed: Any) -> None:
        """Call before each order is tried, since the one before may have filled."""
        if self._last is not None and id(self._last) in self._values:
            value = self._value(self._last)
            self._left += self._values[id(self._last)] - value
            self._values[id(self._last)] = value
        self._last = feed

    def units(self, ticket: Ticket) -> float:
        """The largest position that it may leave."""
        feed = ticket.feed
        unit_value = min(ticket.price, self._price(feed)) * self._holdings.multiplier(feed)
        return max(self._left + self._values[id(feed)], 0.0) / unit_value

    def _price(self, feed: Any) -> float:
        """The lesser of those that an order may have been sized at, so that a gap alone cuts nothing."""
        now = self._holdings.price(feed)
        return float(min(now, feed.close[-1])) if len(feed) > 1 and feed.close[-1] > 0 else now

    def _value(self, feed: Any) -> float:
        holdings = self._holdings
        if not (units := abs(holdings.position(feed))):
            return 0.0
        orders = [one for one in holdings.working(feed) if one.at_market and one.order.alive()]
        if any(one.closing for one in orders) and not any(map(self._is_slow, orders)):
            units = min(units, abs(holdings.expected(feed)))
        return units * self._price(feed) * holdings.multiplier(feed)
