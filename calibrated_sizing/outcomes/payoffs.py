"""What a signal stands to win and lose: resolved signals' payoffs, scaled to its own volatility."""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.outcomes.trade import Outcome, Trade

_LOSS, _TIE, _WIN = range(3)
_MEMORY = 5000
_LEAST_MEASURED = 10
_PRIOR_COUNT = 1.0


class Payoff(Record):
    """Returns of a whole trade on the signal's side (long, for a direction signal); NaN until they are measured."""

    win: float
    loss: float
    """Means, both positive."""
    win_square: float
    loss_square: float
    """Second moments."""
    win_variance: float
    loss_variance: float
    """Of the two means."""
    best: float
    worst: float
    history: int
    """How many outcomes were known at the signal's close."""


class _Sums(Record):
    """Of scaled moves, slowly fading. The arrays hold losses, ties and wins."""

    best: float
    worst: float
    overlap: float
    history: int
    measured: int
    count: Floats = shaped(3)
    total: Floats = shaped(3)
    square: Floats = shaped(3)


class Payoffs(Stateful):
    SAVED = ("sums",)

    def __init__(self) -> None:
        self.sums = _Sums.zeros(1)

    def estimate(self, signals: Records[Trade], outcomes: Records[Outcome], known: Ints) -> Records[Payoff]:
        """Learn all the new `outcomes`, describing `signals[i]` after the first `known[i]` of them."""
        payoffs = Payoff.empty(len(signals))
        _estimate_payoffs(self.sums, signals, outcomes, known, payoffs)
        return payoffs


@compiled
def _estimate_payoffs(
    state: Records[_Sums], signals: Records[Trade], outcomes: Records[Outcome], known: Ints, payoffs: Records[Payoff]
) -> None:
    """Fill in `payoffs`, as `Payoffs.estimate` says."""
    sums = state[0]
    learned = 0
    for i in range(len(signals) + 1):
        while learned < (known[i] if i < len(signals) else len(outcomes)):
            _learn(sums, outcomes[learned])
            learned += 1
        if i < len(signals):
            usable = 1.0 if sums.measured >= _LEAST_MEASURED else np.nan
            _describe(sums, payoffs[i], signals[i].gain_unit * usable, signals[i].loss_unit * usable)


@inlined
def _learn(sums: _Sums, outcome: Outcome) -> None:
    """Add one outcome. The sums remember about `_MEMORY` independent ones."""
    sums.history += 1
    move = outcome.scaled_move
    if math.isnan(move):
        return
    sums.measured += 1
    sums.overlap = outcome.level_overlap
    decay = 1 - 1 / (_MEMORY * sums.overlap)
    for kind in range(3):
        sums.count[kind] *= decay
        sums.total[kind] *= decay
        sums.square[kind] *= decay
    kind = _WIN if outcome.outcome > 0.5 else _LOSS if outcome.outcome < 0.5 else _TIE
    sums.count[kind] += 1
    sums.total[kind] += move
    sums.square[kind] += move * move
    sums.best = max(sums.best * decay, move)
    sums.worst = max(sums.worst * decay, -move)


@inlined
def _describe(sums: _Sums, payoff: Payoff, gain_unit: float, loss_unit: float) -> None:
    """Fill in `payoff` for a trade with these units, which are returns."""
    # One imagined outcome of average size on each side, so a run of wins does not make losses look free.
    decided = sums.count[_WIN] + sums.count[_LOSS]
    mean = (sums.total[_WIN] - sums.total[_LOSS]) / decided
    square = (sums.square[_WIN] + sums.square[_LOSS]) / decided
    wins = sums.count[_WIN] + _PRIOR_COUNT
    losses = sums.count[_LOSS] + _PRIOR_COUNT
    win = gain_unit * (sums.total[_WIN] + _PRIOR_COUNT * mean) / wins
    loss = loss_unit * (_PRIOR_COUNT * mean - sums.total[_LOSS]) / losses
    win_square = gain_unit**2 * (sums.square[_WIN] + _PRIOR_COUNT * square) / wins
    loss_square = loss_unit**2 * (sums.square[_LOSS] + _PRIOR_COUNT * square) / losses
    payoff.win_variance = sums.overlap * abs(win_square - win**2) / wins
    payoff.loss_variance = sums.overlap * abs(loss_square - loss**2) / losses

    # A probability counts a tie as half a win and half a loss, though it pays neither.
    everything = decided + sums.count[_TIE]
    ties = sums.count[_TIE] / everything
    tie_square = gain_unit * loss_unit * sums.square[_TIE] / everything
    payoff.win = win - ties * (win - loss) / 2
    payoff.loss = loss + ties * (win - loss) / 2
    payoff.win_square = (1 - ties) * win_square + tie_square
    payoff.loss_square = (1 - ties) * loss_square + tie_square
    payoff.best = sums.best * gain_unit
    payoff.worst = sums.worst * loss_unit
    payoff.history = sums.history
