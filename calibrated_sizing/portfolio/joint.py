"""Kelly weights for several symbols at once.

With x the unsigned weights times their risks, it minimises

    x'Qx / 2 - sum(wanted * x) + sum(band * max(x - held, 0))

for 0 <= x <= most, within limits on gross and net weight. Q is the correlation of the positions and
`wanted` is where each would stand alone, so one symbol gets the answer that the no-trade band gives.
Coordinate descent in shuffled order does it, with the two limits in an augmented Lagrangian.
"""

from functools import partial

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records

_TOLERANCE, _MOST_SWEEPS = 1e-7, 5000


class Unknown(Record):
    """One symbol's part of the problem. But for `side` and `risk`, each figure is an unsigned weight times `risk`."""

    side: float
    risk: float
    wanted: float
    band: float
    held: float
    most: float
    x: float
    """The answer."""


@partial(compiled, fastmath={"contract"})
def solve(
    correlation: Floats, unknowns: Records[Unknown], gross: float, lowest_net: float, highest_net: float
) -> tuple[bool, bool]:
    """Set each unknown's `x`. Returns whether the gross and the net limit bind."""
    n = len(unknowns)
    pull = np.zeros(n)  # Q times the signed x
    weight_per_x = np.empty(n)
    scale = 0.0
    for i in range(n):
        unknowns[i].x = 0.0
        weight_per_x[i] = 1 / unknowns[i].risk
        scale = max(scale, unknowns[i].wanted)
    total = net = gross_price = net_price = last_gross_miss = last_net_miss = 0.0
    typical_risk = np.sqrt(n / (weight_per_x**2).sum())
    softest = 0.1 * typical_risk**2
    gross_stiffness = net_stiffness = softest
    order = np.arange(n)
    seed = 1
    for _ in range(_MOST_SWEEPS):
        change = 0.0
        for k in range(n):
            seed = _shuffle_next(order, k, seed)
            unknown, unit = unknowns[order[k]], weight_per_x[order[k]]
            over_gross = _price(gross_price, gross_stiffness, total, -np.inf, gross)
            over_net = _price(net_price, net_stiffness, net, lowest_net, highest_net)
            slope = unknown.side * (pull[order[k]] + over_net * unit) + over_gross * unit - unknown.wanted
            if unknown.x == 0 and slope + (unknown.band if unknown.held == 0 else 0.0) >= 0:
                continue
            curvature = 1 + unit * unit * (gross_stiffness + net_stiffness * np.isfinite(highest_net))
            x = unknown.x - slope / curvature
            if x > unknown.held:
                x = max(x - unknown.band / curvature, unknown.held)
            x = min(max(x, 0.0), unknown.most)
            if x != unknown.x:
                moved = x - unknown.x
                unknown.x = x
                total += moved * unit
                net += unknown.side * moved * unit
                change = max(change, abs(moved) * curvature)
                line = correlation[order[k]]
                signed = unknown.side * moved
                for j in range(n):
                    pull[j] += signed * line[j]
        new_gross = _price(gross_price, gross_stiffness, total, -np.inf, gross)
        new_net = _price(net_price, net_stiffness, net, lowest_net, highest_net)
        gross_miss = (new_gross - gross_price) / gross_stiffness
        net_miss = (new_net - net_price) / net_stiffness
        gross_price, net_price = new_gross, new_net
        if max(change, typical_risk * abs(gross_miss), typical_risk * abs(net_miss)) <= _TOLERANCE * scale:
            break
        gross_stiffness = _adapt(gross_stiffness, softest, gross_miss, last_gross_miss)
        net_stiffness = _adapt(net_stiffness, softest, net_miss, last_net_miss)
        last_gross_miss, last_net_miss = gross_miss, net_miss
    return gross_price > 0, net_price != 0


@inlined
def _shuffle_next(order: Ints, k: int, seed: int) -> int:
    """One swap of a Fisher-Yates shuffle, on a generator of its own so that answers repeat. Returns the next seed."""
    seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
    other = k + ((seed >> 8) * (len(order) - k) >> 23)
    order[k], order[other] = order[other], order[k]
    return seed


@inlined
def _price(price: float, stiffness: float, value: float, lowest: float, highest: float) -> float:
    """A limit's multiplier, raised by how far `value` lies outside it."""
    return max(price + stiffness * (value - highest), 0.0) + min(price + stiffness * (value - lowest), 0.0)


@inlined
def _adapt(stiffness: float, softest: float, miss: float, last_miss: float) -> float:
    """Stiffer while a limit is missed by about as much as before, and otherwise softer."""
    return (
        min(2 * stiffness, 1e6 * softest) if miss * last_miss > 0.5 * last_miss**2 > 0 else max(stiffness / 2, softest)
    )
