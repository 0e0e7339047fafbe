"""Whether backtrader's simulated broker will have the cash for a set of orders."""

from collections.abc import Iterable, Mapping

from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.holdings import Holdings
from calibrated_sizing.bt.tickets import Ticket

_SLIVER = 1e-9


def cash_left(holdings: Holdings, tickets: Iterable[Ticket], units: Mapping[Ticket, float]) -> float:
    """After these orders, at their worst prices, with other `units` for some. A resting one brings nothing in."""
    broker, ahead = holdings.broker, {}
    cash: float = broker.getcash() - adapter.withdrawal(broker)
    groups: dict[Ticket, float] = {}
    for ticket in tickets:
        if not ticket.at_market and (ticket.leader or ticket.goal == 0):
            continue
        feed = ticket.feed
        if id(feed) not in ahead:
            ahead[id(feed)] = holdings.position(feed)
        is_certain = ticket.at_market and ticket not in units
        size = ticket.step_from(ahead[id(feed)]) if is_certain else ticket.remaining
        size += ticket.side * (units.get(ticket, ticket.units) - ticket.units)
        flow = (
            broker_rules.cash_flow(broker, feed, ahead[id(feed)], size, ticket.price, ticket.reserve) if size else 0.0
        )
        if ticket.at_market:
            cash += flow
            ahead[id(feed)] += size
        else:
            groups[ticket.group or ticket] = min(groups.get(ticket.group or ticket, 0.0), flow)
    return cash + sum(groups.values())


def affordable(holdings: Holdings, tickets: list[Ticket], units: Mapping[Ticket, float]) -> dict[Ticket, float]:
    """The entries' `units`, with those that take cash cut alike until it lasts. The rest of `tickets` stay."""
    shortfall = -cash_left(holdings, tickets, units)
    if shortfall <= 0:
        return dict(units)
    broker = holdings.broker
    kept = {
        ticket: max(ticket.closing, ticket.units - abs(ticket.remaining))
        for ticket in units
        if ticket.side > 0 or not broker.getcommissioninfo(ticket.feed).stocklike
    }

    def at(share: float) -> dict[Ticket, float]:
        return {one: kept[one] + share * (size - kept[one]) if one in kept else size for one, size in units.items()}

    # The first sliver carries any fixed fee, and the rest costs in proportion.
    spare = cash_left(holdings, tickets, at(_SLIVER))
    return at(spare / (spare + shortfall) * (1 - _SLIVER) if spare > 0 else 0.0)
