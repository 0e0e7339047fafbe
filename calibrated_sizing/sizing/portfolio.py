"""From each symbol's average size to its target weight: the no-trade band, the joint solve, the limits."""

import math

import numpy as np

from calibrated_sizing.bars import end_of_step
from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.sizing.correlation import Correlation, fill_matrix, learn_step
from calibrated_sizing.sizing.joint import POSITION, solve
from calibrated_sizing.sizing.limits import (
    LONG_ONLY,
    MAX_GROSS,
    MAX_NET,
    MAX_VOLATILITY,
    MAX_WEIGHT,
    NONE,
    Limits,
    restrict,
)

_TERMS = record(floats="max_weight max_gross max_net max_volatility", ints="long_only joint standalone")
_HOLDING = record(floats="weight before wanted risk volatility")
"""A symbol with no bar at a step cannot trade, so its `weight` stays; the others' are zero until decided."""


class Allocator:
    def __init__(self, limits: Limits, symbols: int, joint: bool, standalone: bool) -> None:
        """With `standalone` each symbol is sized as if nothing else were held; see `weight_beside`."""
        bounds = limits.max_weight, limits.gross, limits.net, limits.max_volatility or math.inf
        self._terms = np.array([(*bounds, limits.long_only, joint and symbols > 1, standalone)], _TERMS)
        self.holdings = np.zeros(symbols, _HOLDING)
        self.correlation = Correlation(symbols if joint or limits.max_volatility else 0)

    def advance(self, bars: Records, volatility: Floats, retired: Ints, targets: Records) -> None:
        """Fill in each target's `weight` and `limit`."""
        correlation = self.correlation.state, self.correlation.products, self.correlation.has_started
        _advance(self._terms, self.holdings, *correlation, bars, volatility, retired, targets)


@compiled
def _advance(
    all_terms: Records,
    holdings: Records,
    state: Records,
    products: Floats,
    has_started: Floats,
    bars: Records,
    volatility: Floats,
    retired: Ints,
    targets: Records,
) -> None:
    terms, start, gone = all_terms[0], 0, 0
    while start < len(bars):
        end = end_of_step(bars, start)
        while gone < len(retired) and retired[gone, 0] == start:
            holdings[retired[gone, 1]].weight = holdings[retired[gone, 1]].wanted = 0.0
            gone += 1
        if len(products) > 1:
            learn_step(state, products, has_started, bars, volatility, start, end)
        for row in range(start, end):
            _size_alone(terms, holdings[bars[row].symbol], targets[row], volatility[row, 1])
        if not terms.standalone:
            if terms.joint:
                _size_jointly(terms, holdings, state, products, bars[start:end], targets[start:end])
            _limit_totals(terms, holdings, bars, targets, start, end)
        for row in range(start, end):
            holdings[bars[row].symbol].weight = targets[row].weight
        if math.isfinite(terms.max_volatility) and not terms.standalone:
            _limit_volatility(terms, holdings, state, products, bars[start:end], targets[start:end])
        start = end


@inlined
def _size_alone(terms: Record, holding: Record, target: Record, volatility: float) -> None:
    side, most = np.sign(target.average), abs(target.average)
    holding.before = max(side * holding.weight * target.kept, 0.0)
    target.weight = side * min(max(holding.before, most - target.band), most) + 0.0
    if terms.long_only and side < 0:
        restrict(target, 0.0, LONG_ONLY)
    restrict(target, terms.max_weight, MAX_WEIGHT)
    holding.weight, holding.wanted, holding.risk, holding.volatility = 0.0, abs(target.weight), target.risk, volatility


@compiled
def _size_jointly(
    terms: Record, holdings: Records, state: Records, products: Floats, bars: Records, targets: Records
) -> None:
    rows = [row for row in range(len(bars)) if targets[row].average * targets[row].risk != 0]
    rows = [row for row in rows if targets[row].average > 0 or not terms.long_only]
    fixed = [number for number in range(len(holdings)) if holdings[number].weight != 0]
    if len(rows) == 0 or len(rows) + len(fixed) == 1:
        return
    symbols = np.array([bars[row].symbol for row in rows] + fixed)
    correlation, positions = np.empty((len(symbols), len(symbols))), np.empty(len(rows), POSITION)
    fill_matrix(state, products, symbols, correlation)
    gross, net = terms.max_gross, 0.0
    for number in fixed:
        gross, net = gross - abs(holdings[number].weight), net + holdings[number].weight
    for i, row in enumerate(rows):
        position, target = positions[i], targets[row]
        position.side, position.risk = np.sign(target.average), target.risk
        position.wanted, position.band = abs(target.average) * target.risk, target.band * target.risk
        position.held, position.most = holdings[symbols[i]].before * target.risk, terms.max_weight * target.risk
        for j in range(len(rows), len(symbols)):
            position.wanted -= (
                position.side * correlation[i, j] * holdings[symbols[j]].weight * holdings[symbols[j]].risk
            )
    net_bounds = min(-terms.max_net - net, 0.0), max(terms.max_net - net, 0.0)
    at_gross, at_net = solve(correlation, positions, max(gross, 0.0), *net_bounds)
    for i, row in enumerate(rows):
        position, target = positions[i], targets[row]
        target.weight = position.side * min(position.x / position.risk, terms.max_weight) + 0.0
        holdings[symbols[i]].wanted = abs(target.weight)
        if position.x >= position.most * (1 - 1e-9):
            target.limit = MAX_WEIGHT
        elif at_gross or at_net:
            target.limit = MAX_GROSS if at_gross else MAX_NET
        elif target.limit == MAX_WEIGHT:
            target.limit = NONE


@inlined
def _limit_totals(terms: Record, holdings: Records, bars: Records, targets: Records, start: int, end: int) -> None:
    room, wanted, net, long, short = terms.max_gross, 0.0, 0.0, 0.0, 0.0
    for number in range(len(holdings)):
        holding = holdings[number]
        room, wanted, net = room - abs(holding.weight), wanted + holding.wanted, net + holding.weight
    for row in range(start, end):
        long, short = long + max(targets[row].weight, 0.0), short - min(targets[row].weight, 0.0)
    share = min(terms.max_gross / wanted, max(room, 0.0) / (long + short), 1.0) if long + short > 0 else 1.0
    net += share * (long - short)
    heavier = share * (long if net > 0 else short)
    for row in range(start, end):
        target = targets[row]
        restrict(target, target.weight * share, MAX_GROSS)
        if abs(net) > terms.max_net and target.weight * net > 0:
            restrict(target, target.weight * max(1 - (abs(net) - terms.max_net) / heavier, 0.0), MAX_NET)


@compiled
def _limit_volatility(
    terms: Record, holdings: Records, state: Records, products: Floats, bars: Records, targets: Records
) -> None:
    for row in range(len(bars)):
        if math.isnan(holdings[bars[row].symbol].volatility):
            restrict(targets[row], 0.0, MAX_VOLATILITY)
            holdings[bars[row].symbol].weight = 0.0
    symbols = np.flatnonzero(holdings["weight"])
    correlation, risks, variance = np.empty((len(symbols), len(symbols))), np.empty(len(symbols)), 0.0
    fill_matrix(state, products, symbols, correlation)
    for i in range(len(symbols)):
        risks[i] = holdings[symbols[i]].weight * holdings[symbols[i]].volatility
        for j in range(i + 1):
            variance += (1 if i == j else 2) * risks[i] * risks[j] * correlation[i, j]
    for row in range(len(bars)):
        restrict(
            targets[row], targets[row].weight * min(terms.max_volatility / math.sqrt(variance), 1.0), MAX_VOLATILITY
        )
        holdings[bars[row].symbol].weight = targets[row].weight


def weight_beside(
    latest: Records, held: Floats, number: int, limits: Limits, joint: bool, correlation: Correlation
) -> float:
    """One symbol's standalone target, cut to what is left by the weights `held` in the others.

    `latest` is each symbol's last trace. A hedge never raises it, since the strategy may drop the hedge.
    """
    own = latest[number]
    side, weight = np.sign(own["target_weight"]), abs(own["target_weight"])
    weight = min(weight, limits.gross - np.abs(held).sum(), limits.net - side * held.sum())
    if weight > 0 and (limits.max_volatility or (joint and held.any())):
        symbols = np.r_[number, np.flatnonzero(held)]
        volatility = np.nan_to_num(latest["yearly_volatility"][symbols])
        matrix, risks = correlation.among(symbols), held[symbols] * volatility
        if not volatility[0]:
            return 0.0
        overlap = side * matrix[0] @ risks
        if joint and overlap > 0:
            weight = min(weight, abs(own["average"]) - own["band"] - overlap / volatility[0])
        if limits.max_volatility:
            spare = overlap**2 + limits.max_volatility**2 - risks @ matrix @ risks
            weight = min(weight, (math.sqrt(spare) - overlap) / volatility[0] if spare > 0 else 0.0)
    return float(side * max(weight, 0.0))
