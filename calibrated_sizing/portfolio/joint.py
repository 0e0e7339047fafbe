"""Kelly weights for several symbols at once.

With x the signed weights times their risks, it minimises

    x'Qx / 2 - sum(wanted * x) + sum(band * what x adds to the position held on its side)

for lowest <= x <= highest, within limits on turnover and on each group's gross and net weight. Q is the correlation
of the positions and `wanted` is where each would stand alone, so one symbol gets the answer that the no-trade band
gives. Coordinate descent in shuffled order does it, with the limits in an augmented Lagrangian.
"""

import math
from functools import partial

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, fused, inlined, summing
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.portfolio.correlation import is_matrix

TURNOVER = 0
"""Its place among the totals. Each group's gross and net follow; group 0 is the whole portfolio."""

_TOLERANCE, _FINE_TOLERANCE, _MOST_SWEEPS = 1e-7, 1e-9, 5000
_EAGER_SWEEPS, _SETTLED = 100, 10
"""Prices that move at every sweep can circle for ever. After so many sweeps they wait until the unknowns move by at
most this many times the largest miss."""
_DEAREST_TRADE = 30
"""Turnover's price stops at this many times the most that a trade can gain. Only another limit outbids that."""


class Unknown(Record):
    """One symbol's part of the problem. From `wanted` on, each figure is a weight times `risk`."""

    symbol: int
    side: float
    risk: float
    wanted: float
    held: float
    lowest: float
    highest: float
    """These four are signed."""
    band: float
    toll: float
    """What a unit costs that is added on `side`, and one that is kept of `held`."""
    x: float
    """The answer."""
    urge: float
    """What a first unit on the side of `held` would gain, if the answer is 0."""


class Total(Record):
    """A limit on a sum of weights."""

    lowest: float
    highest: float
    value: float
    price: float
    """Its multiplier, which is not 0 if it binds."""
    dearest: float
    push: float
    """The price, raised by how far `value` now lies outside the limit."""
    stiffness: float
    """0 if there is no limit."""
    miss: float


@inlined
def gross_of(group: int) -> int:
    """The place of a group's gross weight among the totals."""
    return 2 * group + 1


@inlined
def net_of(group: int) -> int:
    """The place of a group's net weight among the totals."""
    return 2 * group + 2


@partial(compiled, fastmath={"contract"})
def solve(correlation: Floats, unknowns: Records[Unknown], totals: Records[Total], members: Ints) -> None:
    """Set each unknown's `x`, and each total's `value` and `price`.

    `correlation` is as `correlation_among` gives it, and begins with the unknowns. `members` has each symbol's groups
    in a row, from 0, padded with -1. Some weights must meet every limit but turnover's, which gives way if it must.
    """
    n = len(unknowns)
    is_dense = is_matrix(correlation)
    pull = np.zeros(n if is_dense else correlation.shape[1])  # Q times x, or x's exposure to each factor
    weight_per_x = np.empty(n)
    for i in range(n):
        weight_per_x[i] = 1 / unknowns[i].risk
    typical_risk = np.sqrt(n / (weight_per_x**2).sum())
    softest = 0.1 * typical_risk**2
    enough = _start(unknowns, totals, softest)
    turnover, whole_gross, whole_net = totals[TURNOVER], totals[gross_of(0)], totals[net_of(0)]
    depth = members.shape[1]
    order = np.arange(n)
    seed = 1
    for sweep in range(_MOST_SWEEPS):
        change = 0.0
        for k in range(n):
            seed = _shuffle_next(order, k, seed)
            i = order[k]
            unknown, unit = unknowns[i], weight_per_x[i]
            slope = (pull[i] if is_dense else _pull_of_factors(correlation, i, pull, unknown.x)) - unknown.wanted
            slope += whole_net.push * unit
            over_gross = whole_gross.push * unit
            stiffness = turnover.stiffness + whole_gross.stiffness + whole_net.stiffness
            for place in range(1, depth):
                group = members[unknown.symbol, place]
                if group >= 0:
                    gross, net = totals[gross_of(group)], totals[net_of(group)]
                    slope += net.push * unit
                    over_gross += gross.push * unit
                    stiffness += gross.stiffness + net.stiffness
            if unknown.x == 0 and _stays_out(unknown, slope, over_gross - turnover.push * unit):
                continue
            curvature = 1 + unit * unit * stiffness
            x = _best_along(unknown, slope, curvature, over_gross, turnover.push * unit)
            if x == unknown.x:
                continue
            moved = x - unknown.x
            _add(whole_gross, (abs(x) - abs(unknown.x)) * unit)
            _add(whole_net, moved * unit)
            for place in range(1, depth):
                group = members[unknown.symbol, place]
                if group >= 0:
                    _add(totals[gross_of(group)], (abs(x) - abs(unknown.x)) * unit)
                    _add(totals[net_of(group)], moved * unit)
            _add(turnover, (abs(x - unknown.held) - abs(unknown.x - unknown.held)) * unit)
            unknown.x = x
            change = max(change, abs(moved) * curvature)
            line = correlation[i]
            for j in range(len(pull)):
                pull[j] += moved * line[j]
        miss = 0.0
        for number in range(len(totals)):
            miss = max(miss, typical_risk * abs(_miss(totals[number])))
        if sweep < _EAGER_SWEEPS or change <= _SETTLED * miss:
            for number in range(len(totals)):
                _reprice(totals[number], softest)
        if max(change, miss) <= enough:
            break


@inlined
def _start(unknowns: Records[Unknown], totals: Records[Total], softest: float) -> float:
    """Set the unknowns and the totals at no weight. Returns the change in a sweep at which to stop."""
    has_turnover = math.isfinite(totals[TURNOVER].highest)
    scale = held = held_weight = most_risk = 0.0
    for i in range(len(unknowns)):
        unknown = unknowns[i]
        unknown.x = 0.0
        scale = max(scale, abs(unknown.wanted), abs(unknown.held) * has_turnover)
        held += abs(unknown.held)
        held_weight += abs(unknown.held) / unknown.risk
        most_risk = max(most_risk, unknown.risk)
    for number in range(len(totals)):
        total = totals[number]
        total.value = total.price = total.push = total.miss = 0.0
        total.dearest = np.inf
        total.stiffness = softest if math.isfinite(total.highest) else 0.0
    totals[TURNOVER].dearest = _DEAREST_TRADE * most_risk * (scale + held)
    _add(totals[TURNOVER], held_weight)
    # One limit is met exactly by a last cut. Where that cut could pass another, the solve must leave it less to do.
    return scale * (_FINE_TOLERANCE if has_turnover or len(totals) > net_of(0) + 1 else _TOLERANCE)


@summing
def _pull_of_factors(loadings: Floats, i: int, exposures: Floats, x: float) -> float:
    """Entry `i` of Q times the unknowns, from their `exposures` to the factors and its own `x`."""
    pull = x
    for factor in range(len(exposures)):
        pull += loadings[i, factor] * (exposures[factor] - loadings[i, factor] * x)
    return pull


@fused
def _stays_out(unknown: Unknown, slope: float, least_cost: float) -> bool:
    """A quick test that settles most unknowns at 0: nothing on the other side is held or allowed, and its own loses."""
    is_one_sided = unknown.side * (unknown.lowest + unknown.highest) == unknown.highest - unknown.lowest
    has_no_other = unknown.side * unknown.held > 0 or (unknown.held == 0 and unknown.side != 0)
    return is_one_sided and has_no_other and unknown.side * slope + least_cost >= 0


@fused
def _best_along(unknown: Unknown, slope: float, curvature: float, size_cost: float, trade_cost: float) -> float:
    """The least of a parabola about `x`, plus costs that have kinks at 0 and at what is held."""
    way = -1.0 if unknown.held < 0 else 1.0  # mirrored, so that what is held is long
    held = way * unknown.held
    gain = way * (curvature * unknown.x - slope)
    band_beyond = unknown.band if unknown.side == way else 0.0
    unknown.urge = gain - size_cost - unknown.toll + trade_cost
    give = 1 / curvature
    if unknown.urge > 0:
        x = max(min(unknown.urge * give, held), (unknown.urge - 2 * trade_cost - band_beyond) * give)
    else:
        x = min(gain + size_cost + trade_cost + unknown.band - band_beyond, 0.0) * give
    return min(max(way * x, unknown.lowest), unknown.highest)


@inlined
def _shuffle_next(order: Ints, k: int, seed: int) -> int:
    """One swap of a Fisher-Yates shuffle, on a generator of its own so that answers repeat. Returns the next seed."""
    seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
    other = k + ((seed >> 8) * (len(order) - k) >> 23)
    order[k], order[other] = order[other], order[k]
    return seed


@fused
def _add(total: Total, weight: float) -> None:
    """Change a total's value, and its push with it."""
    total.value += weight
    if total.stiffness > 0:
        above = max(total.price + total.stiffness * (total.value - total.highest), 0.0)
        below = min(total.price + total.stiffness * (total.value - total.lowest), 0.0)
        total.push = min(above + below, total.dearest)


@inlined
def _miss(total: Total) -> float:
    """The weight by which a limit is passed, or is not reached although it has a price."""
    return (total.push - total.price) / total.stiffness if total.stiffness > 0 else 0.0


@inlined
def _reprice(total: Total, softest: float) -> None:
    """Take the push as the price. Get stiffer while missed by about as much as before, and otherwise softer."""
    if total.stiffness == 0:
        return
    miss = _miss(total)
    is_stuck = miss * total.miss > 0.5 * total.miss**2 > 0
    total.stiffness = min(2 * total.stiffness, 1e6 * softest) if is_stuck else max(total.stiffness / 2, softest)
    total.price = total.push
    total.miss = miss
    _add(total, 0.0)
