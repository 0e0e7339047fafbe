"""The three stateful stages. Each takes one bar or many, and any split into chunks gives one result.

They are separate so that runs can share them: an observation serves every calibrator, and a forecast
every rule. A chunk holds whole time steps.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from calibrated_sizing.bars import rows_by_symbol
from calibrated_sizing.compiled import Ints, Records, compiled
from calibrated_sizing.labels import Labeler, Ledger
from calibrated_sizing.outcomes import Overlap
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.sizing.base import SIZE, FittedRule, FormulaRule, choose_sides
from calibrated_sizing.sizing.limits import limit_risk
from calibrated_sizing.sizing.payoffs import Payoffs
from calibrated_sizing.sizing.portfolio import Allocator
from calibrated_sizing.sizing.positions import Positions


class Group(NamedTuple):
    """One calibrator's share of a chunk: a symbol's, or every symbol's if they are pooled."""

    number: int
    members: Ints | slice
    """Which of the chunk's new signals are its own."""
    outcomes: Records
    resolved: Ints
    known: Ints
    """For each signal, how many of `outcomes` had resolved by its close."""


class Observation(NamedTuple):
    ledger: Ledger
    groups: list[Group]
    bets: Records


class Decisions(NamedTuple):
    """`forecasts` and `sizes` have a row for each new signal, and `targets` one for each bar."""

    observation: Observation
    forecasts: Records
    sizes: Records
    targets: Records


def count_groups(policy: Policy, symbols: int) -> int:
    return 1 if policy.pooled else symbols


class Observer:
    """Which signals have resolved, and what they paid."""

    def __init__(self, policy: Policy, symbols: int) -> None:
        groups = count_groups(policy, symbols)
        self.labeler = Labeler(policy, policy.fill, np.arange(symbols) % groups)
        self.overlaps = [Overlap(policy.bracket_horizon * symbols // groups) for _ in range(groups)]
        self.payoffs = [Payoffs() for _ in range(groups)]

    def advance(self, bars: Records) -> Observation:
        ledger = self.labeler.advance(bars)
        groups = _split(ledger, len(self.payoffs))

        def describe(group: Group, signals: Records) -> Records:
            self.overlaps[group.number].measure(group.outcomes)
            return self.payoffs[group.number].advance(bars, ledger.volatility, signals, group.outcomes, group.known)

        return Observation(ledger, groups, _for_each(groups, ledger, describe))


class Forecaster:
    def __init__(self, policy: Policy, symbols: int) -> None:
        self.learners = [policy.chosen_calibrator.start(policy.classes) for _ in range(count_groups(policy, symbols))]

    def advance(self, observation: Observation) -> Records:
        def forecast(group: Group, signals: Records) -> Records:
            return self.learners[group.number].advance(signals, group.outcomes, group.known)

        return _for_each(observation.groups, observation.ledger, forecast)


class Decider:
    """The rule, the shared position and the limits."""

    def __init__(self, policy: Policy, symbols: int, standalone: bool = False) -> None:
        rule = self._rule = policy.rule
        self._outcomes_needed, self._max_risk = policy.outcomes_needed, policy.max_risk
        self.learners = (
            [rule.start() for _ in range(count_groups(policy, symbols))] if isinstance(rule, FittedRule) else []
        )
        self.open_sizes = np.empty(0, SIZE)
        self.positions = Positions(symbols)
        self.allocator = Allocator(policy, symbols, rule.is_joint, standalone)

    def advance(self, observation: Observation, forecasts: Records) -> Decisions:
        ledger, groups, bets = observation
        sizes = np.zeros(len(ledger.trades), SIZE)
        new = sizes[ledger.carried :]
        sizes[: ledger.carried] = self.open_sizes
        choose_sides(bets, forecasts, new)
        if isinstance(self._rule, FormulaRule):
            self._rule.size(bets, forecasts, new)
        for group in groups if self.learners else ():
            self._size_from_past(group, ledger.trades, bets, forecasts, sizes)
        if self._max_risk:
            limit_risk(bets, new, self._max_risk)
        _wait_for_history(bets, new, self._outcomes_needed)
        self.open_sizes = sizes.take(ledger.unresolved)
        targets = self.positions.advance(ledger.bars, ledger.trades, sizes, ledger.carried, ledger.released)
        self.allocator.advance(ledger.bars, ledger.volatility, ledger.retired, targets)
        return Decisions(observation, forecasts, new, targets)

    def _size_from_past(self, group: Group, trades: Records, bets: Records, forecasts: Records, sizes: Records) -> None:
        new = sizes[len(sizes) - len(bets) :]
        # A trade signal's move is already on its side; a direction signal's is a long's.
        sides = np.where(trades["side"][group.resolved] != 0, 1.0, sizes["side"][group.resolved])
        past = np.column_stack([sizes["confidence"][group.resolved], sides * group.outcomes["move"]])
        weights = self.learners[group.number].advance(
            _own(bets, group), _own(forecasts, group), _own(new, group), past, group.known
        )
        new["size"][group.members] = new["side"][group.members] * weights


@compiled
def _wait_for_history(bets: Records, sizes: Records, needed: int) -> None:
    for i in range(len(bets)):
        if bets[i].history < needed:
            sizes[i].size = np.nan


def _split(ledger: Ledger, count: int) -> list[Group]:
    signals = ledger.trades[ledger.carried :]
    if count == 1:
        known = ledger.resolved_at.searchsorted(signals["time"], side="right")
        return [Group(0, slice(None), ledger.outcomes, ledger.resolved, known)]
    groups = []
    symbols = signals["symbol"], ledger.trades["symbol"][ledger.resolved]
    for number, (members, learned) in enumerate(zip(*(rows_by_symbol(one, count) for one in symbols), strict=True)):
        if number == 0 or len(members) or len(learned):
            known = ledger.resolved_at[learned].searchsorted(signals["time"][members], side="right")
            groups.append(Group(number, members, ledger.outcomes.take(learned), ledger.resolved[learned], known))
    return groups


def _own(records: Records, group: Group) -> Records:
    return records if isinstance(group.members, slice) else records.take(group.members)


def _for_each(groups: Sequence[Group], ledger: Ledger, work: Callable[[Group, Records], Records]) -> Records:
    """A row for each new signal, from `work` on each group and its signals."""
    signals = ledger.trades[ledger.carried :]
    first = work(groups[0], _own(signals, groups[0]))
    if len(groups) == 1:
        return first
    joined = np.empty(len(signals), first.dtype)
    for group in groups:
        joined.put(group.members, first if group is groups[0] else work(group, _own(signals, group)))  # type: ignore[arg-type]
    return joined
