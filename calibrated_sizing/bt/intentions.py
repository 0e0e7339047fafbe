"""Whether a call of buy or sell is meant to enter a trade or to leave one, which backtrader does not say."""

from typing import Any

from calibrated_sizing.bt.tickets import AT_MARKET


class Intentions:
    """The trades that a strategy may believe it is in: from the call that enters until it leaves in full at the market.

    Only calls count, never fills. A strategy need not notice that an entry lapsed or that a stop was hit, and a timer
    runs before it could.
    """

    def __init__(self) -> None:
        self._sides: dict[int, float] = {}
        self._resting: dict[int, int] = {}
        """By feed: the bar of the last call, if that was a resting entry."""

    def enter(self, feed: Any, side: float) -> None:
        self._sides[id(feed)] = side

    def forget(self, feed: Any) -> None:
        self._sides.pop(id(feed), None)

    def is_exit(self, feed: Any, side: float, given: dict[str, Any], is_against: bool) -> bool:
        """Takes note of a call with the `given` arguments, which `is_against` a position or not."""
        at_market, is_bracket = given.get("exectype") in AT_MARKET, not given.get("transmit", True)
        follows_resting = id(feed) in self._resting and self._resting.pop(id(feed)) == len(feed)
        is_opposite = self._sides.get(id(feed)) == -side
        if is_opposite and follows_resting and "oco" in given and not is_against:
            self.forget(feed)  # a straddle, whose `oco` is None if the other side was declined
            return False
        if is_against or (is_opposite and not is_bracket):
            if at_market and (given.get("portion") or 1) == 1:
                self.forget(feed)
            return True
        self.enter(feed, side)
        if not at_market:
            self._resting[id(feed)] = len(feed)
        return False
