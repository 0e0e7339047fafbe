"""Limits on sums of weights: the room that each group has left, and the turnover that a step may use.

Row 0 of the bounds is the whole portfolio, and each further row is a group. `members` has a row for each symbol, with
the numbers of its groups, padded with -1.
"""

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.portfolio.joint import TURNOVER, Total, gross_of, net_of
from calibrated_sizing.portfolio.limits import GROUP_GROSS, GROUP_NET, MAX_GROSS, MAX_NET, Bounds, Exposure, restrict
from calibrated_sizing.portfolio.positions import Target

SLACK = 1e-8
"""A weight by which a sum may pass its limit without a new solve."""

_ROUNDING, _MOST_CUTS = 1e-13, 50
_TOTAL = Total.DTYPE


@inlined
def turnover_allowed(
    max_turnover: float, exposures: Records[Exposure], bars: Records[Bar], targets: Records[Target]
) -> float:
    """One step's share of the limit. Symbols that trade at different times divide it by their number."""
    if max_turnover == np.inf:
        return max_turnover
    trading = listed = 0
    for row in range(len(bars)):
        trading += not targets[row].holds
    for number in range(len(exposures)):
        listed += exposures[number].is_listed
    return max_turnover * (trading / max(listed, 1))


@inlined
def turnover_of(exposures: Records[Exposure], bars: Records[Bar], targets: Records[Target]) -> float:
    """The sum of one step's absolute changes of target weight."""
    turnover = 0.0
    for row in range(len(bars)):
        if not targets[row].holds:
            turnover += abs(targets[row].weight - exposures[bars[row].symbol].previous)
    return turnover


@compiled
def room_left(
    bounds: Records[Bounds],
    members: Ints,
    exposures: Records[Exposure],
    bars: Records[Bar],
    targets: Records[Target],
    allows_zero: bool,
) -> Records[Total]:
    """The limits on one step's weights beside those of the symbols that cannot trade, and none on turnover.

    If it `allows_zero`, nothing need be held to offset the others, even if they pass a net limit by themselves.
    """
    totals: Records[Total] = np.zeros(net_of(len(bounds) - 1) + 1, _TOTAL)  # type: ignore[assignment]
    trades = np.zeros(len(exposures), np.bool_)
    for row in range(len(bars)):
        trades[bars[row].symbol] = not targets[row].holds
    for number in range(len(exposures)):
        for place in range(0 if trades[number] else members.shape[1]):
            if members[number, place] >= 0:
                totals[gross_of(members[number, place])].value += abs(exposures[number].weight)
                totals[net_of(members[number, place])].value += exposures[number].weight
    totals[TURNOVER].lowest = -np.inf
    totals[TURNOVER].highest = np.inf
    for group in range(len(bounds)):
        gross, net = totals[gross_of(group)], totals[net_of(group)]
        gross.lowest = -np.inf
        gross.highest = max(bounds[group].max_gross - gross.value, 0.0)
        net.lowest = -bounds[group].max_net - net.value
        net.highest = bounds[group].max_net - net.value
        if allows_zero:
            net.lowest = min(net.lowest, 0.0)
            net.highest = max(net.highest, 0.0)
    return totals


@compiled
def passes_groups_or_turnover(
    bounds: Records[Bounds], members: Ints, exposures: Records[Exposure], bars: Records[Bar], targets: Records[Target]
) -> bool:
    """Whether one step's weights pass the limit on turnover, or one of a group."""
    allowed = turnover_allowed(bounds[0].max_turnover, exposures, bars, targets)
    if turnover_of(exposures, bars, targets) > allowed + SLACK:
        return True
    totals = room_left(bounds, members, exposures, bars, targets, False)
    return _passes(totals, 1, *_sides(members, len(bounds), bars, targets))


@compiled
def may_stay(totals: Records[Total], members: Ints, symbols: Ints, weights: Floats) -> bool:
    """Whether these `weights` of `symbols` keep to every gross and net limit."""
    longs, shorts = np.zeros(len(totals) // 2), np.zeros(len(totals) // 2)
    for i in range(len(symbols)):
        _count(members, symbols[i], weights[i], longs, shorts)
    return not _passes(totals, 0, longs, shorts)


@inlined
def _passes(totals: Records[Total], first: int, longs: Floats, shorts: Floats) -> bool:
    """Whether any group from number `first` on passes a limit."""
    for group in range(first, len(longs)):
        gross, net = totals[gross_of(group)], totals[net_of(group)]
        if longs[group] + shorts[group] > gross.highest + SLACK:
            return True
        if not net.lowest - SLACK <= longs[group] - shorts[group] <= net.highest + SLACK:
            return True
    return False


@compiled
def cut_to_room(totals: Records[Total], members: Ints, bars: Records[Bar], targets: Records[Target]) -> None:
    """Cut each group's weights alike to its gross limit, and its heavier side to its net limit.

    A cut in one group can unbalance another that overlaps it, so this repeats. `totals` must allow zero.
    """
    groups = len(totals) // 2
    for _ in range(_MOST_CUTS):
        longs, shorts = _sides(members, groups, bars, targets)
        shares = np.ones((groups, 2))  # of the longs, and of the shorts
        limits = np.zeros(groups, np.int64)
        for group in range(groups):
            gross, net = totals[gross_of(group)], totals[net_of(group)]
            long, short = longs[group], shorts[group]
            limits[group] = GROUP_NET if group else MAX_NET
            if long + short > gross.highest + _ROUNDING:
                shares[group, 0] = shares[group, 1] = gross.highest / (long + short)
                limits[group] = GROUP_GROSS if group else MAX_GROSS
            elif long - short > net.highest + _ROUNDING:
                shares[group, 0] = (net.highest + short) / long
            elif long - short < net.lowest - _ROUNDING:
                shares[group, 1] = (long - net.lowest) / short
        if shares.min() == 1:
            return
        for row in range(len(bars)):
            weight = targets[row].weight
            for place in range(0 if targets[row].holds else members.shape[1]):
                group = members[bars[row].symbol, place]
                if group >= 0:
                    restrict(targets[row], weight * shares[group, int(weight < 0)], limits[group])


@compiled
def _sides(members: Ints, groups: int, bars: Records[Bar], targets: Records[Target]) -> tuple[Floats, Floats]:
    """Each group's long and short weight, among one step's symbols that trade."""
    longs, shorts = np.zeros(groups), np.zeros(groups)
    for row in range(len(bars)):
        if not targets[row].holds:
            _count(members, bars[row].symbol, targets[row].weight, longs, shorts)
    return longs, shorts


@inlined
def _count(members: Ints, symbol: int, weight: float, longs: Floats, shorts: Floats) -> None:
    """Add a symbol's weight to the long or the short side of each of its groups."""
    for place in range(members.shape[1]):
        group = members[symbol, place]
        if group >= 0:
            longs[group] += max(weight, 0.0)
            shorts[group] -= min(weight, 0.0)
