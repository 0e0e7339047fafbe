"""From each symbol's average size to its target weight: the track record or the band, the joint solve, the limits."""

import math
from collections.abc import Sequence

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.data.bars import Bar, end_of_step
from calibrated_sizing.outcomes.events import IS_REPEATED, IS_SHUT
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.tracker import Delisting, TradeLog
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.portfolio.beliefs import Beliefs
from calibrated_sizing.portfolio.carry import Rates, pay_for_leverage
from calibrated_sizing.portfolio.correlation import Correlation, CorrelationState, LastShock, learn_step
from calibrated_sizing.portfolio.entries import Entry, cut_entries
from calibrated_sizing.portfolio.groups import passes_groups_or_turnover
from calibrated_sizing.portfolio.limits import (
    MAX_RISK,
    Bounds,
    Exposure,
    Limits,
    limit_symbol,
    limit_totals,
    limit_volatility,
    passes_limits,
)
from calibrated_sizing.portfolio.paper import Paper, aim_together, close_paper
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.portfolio.problems import come_closest, size_jointly
from calibrated_sizing.portfolio.track_record import (
    TrackRecord,
    TrackSettings,
    aim_step,
    close_round,
    ends_round,
    read_step,
    settle_step,
)
from calibrated_sizing.rules.base import WORST_MOVE, Size


class Allocator(Stateful):
    SAVED = ("exposures", "correlation", "record")

    def __init__(
        self,
        limits: Limits,
        names: Sequence[str],
        max_weights: Sequence[float],
        rates: Records[Rates],
        joint: bool,
        standalone: bool,
        record: TrackRecord,
    ) -> None:
        """With `standalone`, for a strategy that picks its trades, each symbol is sized as if held alone."""
        symbols = len(names)
        self._bounds, self._joint = limits.bounds(), joint and symbols > 1
        self._by_symbol = limits.members(names), np.array(max_weights, np.float64), rates
        self._is_standalone, self._whole_bounds = standalone, self._bounds.copy()
        if standalone:
            self._bounds["max_gross"] = self._bounds["max_net"] = self._bounds["max_volatility"] = np.inf
        self.exposures = Exposure.zeros(symbols)
        self.correlation = Correlation(symbols if joint or limits.max_volatility else 0)
        self.record = record
        is_plain = symbols == 1 and not (limits.groups or limits.max_turnover or record.settings["is_neutral"].any())
        self._may_solve = None if is_plain else True

    def set_weights(self, log: TradeLog, sizes: Records[Size], targets: Records[Target]) -> None:
        """Fill in each target's `weight` and `limit`. `sizes` has a row for each new signal."""
        correlation, record = self.correlation, self.record
        state = (self.exposures, *correlation.arrays, record.settings, record.beliefs, record.papers)
        chunk = log.signals, sizes, log.bars, log.risks, log.delistings, targets
        allocate(*(self._bounds, *self._by_symbol, self._joint, self._is_standalone, self._may_solve, *state, *chunk))

    def cut_entries(self, entries: Records[Entry], correlation: Correlation) -> None:
        """To the limits on totals, with the `correlation` that was known when they were asked for."""
        cut_entries(self._whole_bounds, self._by_symbol[0], correlation.state, correlation.products, entries)


@compiled
def allocate(
    all_bounds: Records[Bounds],
    members: Ints,
    max_weights: Floats,
    rates: Records[Rates],
    joint: bool,
    is_standalone: bool,
    may_solve: bool | None,
    exposures: Records[Exposure],
    correlation_state: Records[CorrelationState],
    products: Floats,
    shocks: Records[LastShock],
    track_settings: Records[TrackSettings],
    beliefs_row: Records[Beliefs],
    papers: Records[Paper],
    signals: Records[Trade],
    sizes: Records[Size],
    bars: Records[Bar],
    risks: Records[BarRisk],
    delistings: Records[Delisting],
    targets: Records[Target],
) -> None:
    """Set the weights of each step's targets, on what is known at its close.

    Where `may_solve` is None, numba leaves out the code for several symbols, which takes half its time to compile.
    """
    bounds, track, beliefs = all_bounds[0], track_settings[0], beliefs_row[0]
    has_record = len(papers) > 0
    has_more_limits = len(all_bounds) > 1 or math.isfinite(bounds.max_turnover)
    is_financed = track.fraction > 0 and rates["financing"].any()
    start = gone = new = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        while gone < len(delistings) and delistings[gone].row == start:
            exposures[delistings[gone].symbol].weight = 0.0
            exposures[delistings[gone].symbol].wanted = 0.0
            exposures[delistings[gone].symbol].is_listed = False
            if has_record:
                close_paper(papers[delistings[gone].symbol])
            gone += 1
        if has_record:
            if ends_round(beliefs, papers, bars, risks, start, end):
                close_round(beliefs, papers, correlation_state, products, joint, may_solve)
            if settle_step(track, rates, beliefs, papers, bars, risks, targets, start, end):
                close_round(beliefs, papers, correlation_state, products, joint, may_solve)
        if may_solve is not None and len(products) > 1:
            learn_step(correlation_state, products, shocks, bars[start:end], risks[start:end])
        for row in range(start, end if track.fraction else start):
            targets[row].stiffness = risks[row].volatility ** 2 / track.fraction
            targets[row].persistence = track.persistence
        if has_record:
            new = read_step(track, beliefs, papers, bars, risks, targets, signals, sizes, new, start, end)
            if may_solve is not None and (joint or track.is_neutral) and not _all_hold(targets, start, end):
                aim_together(papers, correlation_state, products, joint, track.is_neutral != 0)
            aim_step(track, rates, beliefs, papers, bars, targets, start, end)
        elif is_financed:
            pay_for_leverage(rates, bars[start:end], risks[start:end], targets[start:end], track.fraction)
        for row in range(start, end):
            exposure, target = exposures[bars[row].symbol], targets[row]
            exposure.is_listed |= not bars[row].status & IS_SHUT
            exposure.max_weight = max_weights[bars[row].symbol]
            if target.holds:  # like a symbol with no bar, it keeps its exposure and takes no part
                exposure.weight *= target.kept
                target.aim = target.weight = 0.0
                continue
            if not risks[row].events & IS_REPEATED:
                exposure.previous = exposure.weight * target.kept
            exposure.most = _most_to_keep(target)
            _move_into_band(exposure, target)
            limit_symbol(bounds, exposure, target)
            exposure.weight = 0.0
            exposure.wanted = abs(target.weight)
            exposure.risk = target.risk
            exposure.yearly_volatility = risks[row].yearly_volatility
        if may_solve is not None and joint and not is_standalone:
            is_needed = not has_record or passes_limits(bounds, exposures, targets, start, end)
            if has_more_limits and not is_needed:
                step = bars[start:end], targets[start:end]
                is_needed = passes_groups_or_turnover(all_bounds, members, exposures, *step)
            if is_needed:
                rows = bars[start:end], risks[start:end], targets[start:end]
                size_jointly(all_bounds, members, exposures, correlation_state, products, *rows, has_record)
        if not is_standalone:
            limit_totals(bounds, exposures, targets, start, end)
        for row in range(start, end):
            if not targets[row].holds:
                exposures[bars[row].symbol].weight = targets[row].weight
        if math.isfinite(bounds.max_volatility):
            step = bars[start:end], targets[start:end]
            limit_volatility(bounds.max_volatility, exposures, correlation_state, products, *step)
        if may_solve is not None and has_more_limits:
            rows = bars[start:end], risks[start:end], targets[start:end]
            if passes_groups_or_turnover(all_bounds, members, exposures, rows[0], rows[2]):
                is_joint = joint and (has_record or not is_standalone)
                come_closest(all_bounds, members, exposures, correlation_state, products, *rows, is_joint)
        for row in range(start, end):
            exposure, target = exposures[bars[row].symbol], targets[row]
            if target.holds:
                target.aim = target.weight = exposure.weight
                target.limit = exposure.limit
            exposure.limit = target.limit
        start = end


@inlined
def _all_hold(targets: Records[Target], start: int, end: int) -> bool:
    holding = 0
    for row in range(start, end):
        holding += targets[row].holds
    return holding == end - start


@inlined
def _move_into_band(exposure: Exposure, target: Target) -> None:
    """Set the weight nearest to the one held that lies between the aim and `band` short of it."""
    side = np.sign(target.aim)
    most = abs(target.aim)
    held = max(side * exposure.previous, 0.0)
    target.weight = side * min(max(held, most - target.band), most, target.most) + 0.0


@inlined
def _most_to_keep(target: Target) -> float:
    """The largest unsigned weight that the limits on its signals allow. An aim that one has cut is at that size."""
    was_cut = target.limit == MAX_RISK or target.limit == WORST_MOVE
    return min(target.most, abs(target.aim)) if was_cut else target.most
