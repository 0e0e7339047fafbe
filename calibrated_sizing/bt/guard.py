"""The last check on an order for a real broker. It shares no arithmetic with sizing, so that it catches its faults."""

from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.tickets import Ticket

_SLACK = 1.02  # for prices that move between sizing and sending, and a limit price below the market


def passed_limit(holdings: Holdings, ticket: Ticket, equity: float, max_weight: float, max_gross: float) -> str:
    """The limit that the order could take the account past, if every order on its side filled; or ""."""
    if ticket.leader or ticket.goal == 0:
        return "zero, though it is an exit" if ticket.at_market and _overshoots(holdings, ticket) else ""
    before = _furthest(holdings, ticket.feed, ticket.side, ticket)
    after = before + ticket.side * ticket.units
    if after * ticket.side <= 0:
        return ""
    weight = abs(after) * ticket.price * holdings.multiplier(ticket.feed) / equity
    if not weight <= max_weight * _SLACK:
        return "max_weight"
    for feed in holdings.feeds:
        units = max(_furthest(holdings, feed, 1, ticket), -_furthest(holdings, feed, -1, ticket))
        if feed is not ticket.feed and units > 0:
            weight += units * holdings.price(feed) * holdings.multiplier(feed) / equity
    return "" if weight <= max_gross * _SLACK or abs(after) <= abs(before) else "max_gross"


def _overshoots(holdings: Holdings, ticket: Ticket) -> bool:
    sent = sum(one.remaining for one in holdings.working(ticket.feed) if one.at_market and not one.send)
    return ticket.side * (holdings.position(ticket.feed) + sent) + ticket.units > ticket.units * 1e-9


def _furthest(holdings: Holdings, feed: object, side: float, new: Ticket) -> float:
    """The position after the market orders already sent, and the other entries on this side."""
    units = holdings.position(feed)
    groups: dict[Ticket, float] = {}
    for one in holdings.working(feed):
        if one.send or (one.group or one) is (new.group or new):
            continue
        if one.at_market and not one.doubted_since:
            units += one.step_from(units)
        elif one.side == side and not one.leader and (one.goal != 0 or one.at_market):
            groups[one.group or one] = max(groups.get(one.group or one, 0.0), abs(one.remaining))
    return units + side * sum(groups.values())
