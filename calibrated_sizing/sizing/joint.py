"""Kelly weights for several symbols at once.

With x the unsigned weights times their risks, it minimises

    x'Qx / 2 - sum(wanted * x) + sum(band * max(x - held, 0))

for 0 <= x <= most, within limits on gross and net weight. Q is the correlation of the positions and
`wanted` is where each would stand alone, so one symbol gets the answer that the no-trade band gives.
Coordinate descent in shuffled order does it, with the two limits in an augmented Lagrangian.
"""

from functools import partial

import numpy as np

from calibrated_sizing.compiled import Floats, Records, compiled, inlined, record

POSITION = record(floats="side risk wanted band held most x")

_TOLERANCE, _MOST_SWEEPS = 1e-7, 5000


@partial(compiled, fastmath={"contract"})
def solve(
    correlation: Floats, positions: Records, gross: float, lowest_net: float, highest_net: float
) -> tuple[bool, bool]:
    """Set each position's `x`. Returns whether the gross and the net limit bind."""
    n = len(positions)
    pull, order, units, scale = np.zeros(n), np.arange(n), np.empty(n), 0.0
    for i in range(n):
        positions[i].x, units[i], scale = 0.0, 1 / positions[i].risk, max(scale, positions[i].wanted)
    total = net = gross_price = net_price = last_gross_miss = last_net_miss = 0.0
    typical_risk, seed = np.sqrt(n / (units**2).sum()), 1
    softest = 0.1 * typical_risk**2
    gross_stiffness = net_stiffness = softest
    for _ in range(_MOST_SWEEPS):
        change = 0.0
        for k in range(n):
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = k + ((seed >> 8) * (n - k) >> 23)
            order[k], order[other] = order[other], order[k]
            position, unit = positions[order[k]], units[order[k]]
            over_gross = _price(gross_price, gross_stiffness, total, -np.inf, gross)
            over_net = _price(net_price, net_stiffness, net, lowest_net, highest_net)
            slope = position.side * (pull[order[k]] + over_net * unit) + over_gross * unit - position.wanted
            if position.x == 0 and slope + (position.band if position.held == 0 else 0.0) >= 0:
                continue
            curvature = 1 + unit * unit * (gross_stiffness + net_stiffness * np.isfinite(highest_net))
            x = position.x - slope / curvature
            if x > position.held:
                x = max(x - position.band / curvature, position.held)
            x = min(max(x, 0.0), position.most)
            if x != position.x:
                moved, position.x = x - position.x, x
                total, net = total + moved * unit, net + position.side * moved * unit
                change, line, signed = max(change, abs(moved) * curvature), correlation[order[k]], position.side * moved
                for j in range(n):
                    pull[j] += signed * line[j]
        new_gross = _price(gross_price, gross_stiffness, total, -np.inf, gross)
        new_net = _price(net_price, net_stiffness, net, lowest_net, highest_net)
        gross_miss, net_miss = (new_gross - gross_price) / gross_stiffness, (new_net - net_price) / net_stiffness
        gross_price, net_price = new_gross, new_net
        if max(change, typical_risk * abs(gross_miss), typical_risk * abs(net_miss)) <= _TOLERANCE * scale:
            break
        gross_stiffness = _adapt(gross_stiffness, softest, gross_miss, last_gross_miss)
        net_stiffness = _adapt(net_stiffness, softest, net_miss, last_net_miss)
        last_gross_miss, last_net_miss = gross_miss, net_miss
    return gross_price > 0, net_price != 0


@inlined
def _price(price: float, stiffness: float, value: float, lowest: float, highest: float) -> float:
    return max(price + stiffness * (value - highest), 0.0) + min(price + stiffness * (value - lowest), 0.0)


@inlined
def _adapt(stiffness: float, softest: float, miss: float, last_miss: float) -> float:
    """Stiffer while a limit is missed by about as much as before, and otherwise softer."""
    return (
        min(2 * stiffness, 1e6 * softest) if miss * last_miss > 0.5 * last_miss**2 > 0 else max(stiffness / 2, softest)
    )
