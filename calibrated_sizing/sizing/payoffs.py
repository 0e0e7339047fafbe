"""What a signal stands to win and lose: resolved signals' payoffs, scaled to its own volatility."""

import math

import numpy as np

from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record

BET = record(
    floats="side cost volatility at_risk win loss win_square loss_square win_variance loss_variance best worst",
    ints="history",
)
"""Payoffs are returns on the signal's `side`, or on a long if that is 0; NaN until they can be measured.
`win` and `loss` are positive means, the squares are second moments, and the variances are those of the
two means. `best` and `worst` are the extremes. `volatility` is a year's. `history` counts outcomes.
`at_risk` is the loss at the stop, or without one at two standard deviations."""

_STATE = record(
    floats="best worst overlap", ints="history measured", count=(float, 3), total=(float, 3), square=(float, 3)
)
_LOSS, _TIE, _WIN = range(3)
_MEMORY = 5000
_LEAST_MEASURED = 10
_PRIOR_COUNT = 1.0


@inlined
def loss_at_stop(stop: float, volatility: float) -> float:
    """A random walk passes a barrier by 0.58 of a step's standard deviation, on average (Siegmund, 1979)."""
    return stop + 0.58 * volatility


class Payoffs:
    def __init__(self) -> None:
        self.state = np.zeros(1, _STATE)

    def advance(self, bars: Records, volatility: Floats, signals: Records, outcomes: Records, known: Ints) -> Records:
        bets = np.empty(len(signals), BET)
        _advance(self.state, bars, volatility, signals, outcomes, known, bets)
        return bets


@compiled
def _advance(
    state: Records, bars: Records, volatility: Floats, signals: Records, outcomes: Records, known: Ints, bets: Records
) -> None:
    s, learned = state[0], 0
    for i in range(len(signals) + 1):
        while learned < (known[i] if i < len(signals) else len(outcomes)):
            _learn(s, outcomes[learned])
            learned += 1
        if i < len(signals):
            bet, signal = bets[i], signals[i]
            bet.side, bet.cost, bet.volatility = signal.side, bars[signal.row].cost, volatility[signal.row, 1]
            bet.at_risk = loss_at_stop(signal.stop_loss, volatility[signal.row, 0])
            if math.isinf(signal.stop_loss):
                bet.at_risk = 2 * volatility[signal.row, 0] * math.sqrt(signal.horizon)
            usable = 1.0 if s.measured >= _LEAST_MEASURED else np.nan
            _describe(s, bet, signal.gain_unit * usable, signal.loss_unit * usable)


@inlined
def _learn(s: Record, outcome: Record) -> None:
    s.history += 1
    move = outcome.scaled_move
    if math.isnan(move):
        return
    s.measured += 1
    s.overlap = outcome.level_overlap
    decay = 1 - 1 / (_MEMORY * s.overlap)
    for kind in range(3):
        s.count[kind] *= decay
        s.total[kind] *= decay
        s.square[kind] *= decay
    kind = _WIN if outcome.outcome > 0.5 else _LOSS if outcome.outcome < 0.5 else _TIE
    s.count[kind] += 1
    s.total[kind] += move
    s.square[kind] += move * move
    s.best, s.worst = max(s.best * decay, move), max(s.worst * decay, -move)


@inlined
def _describe(s: Record, bet: Record, gain_unit: float, loss_unit: float) -> None:
    # One imagined outcome of average size on each side, so a run of wins does not make losses look free.
    decided = s.count[_WIN] + s.count[_LOSS]
    mean, square = (s.total[_WIN] - s.total[_LOSS]) / decided, (s.square[_WIN] + s.square[_LOSS]) / decided
    wins, losses = s.count[_WIN] + _PRIOR_COUNT, s.count[_LOSS] + _PRIOR_COUNT
    win = gain_unit * (s.total[_WIN] + _PRIOR_COUNT * mean) / wins
    loss = loss_unit * (_PRIOR_COUNT * mean - s.total[_LOSS]) / losses
    win_square = gain_unit**2 * (s.square[_WIN] + _PRIOR_COUNT * square) / wins
    loss_square = loss_unit**2 * (s.square[_LOSS] + _PRIOR_COUNT * square) / losses
    bet.win_variance = s.overlap * abs(win_square - win**2) / wins
    bet.loss_variance = s.overlap * abs(loss_square - loss**2) / losses

    # A probability counts a tie as half a win and half a loss, though it pays neither.
    everything = decided + s.count[_TIE]
    ties, tie_square = s.count[_TIE] / everything, gain_unit * loss_unit * s.square[_TIE] / everything
    bet.win, bet.loss = win - ties * (win - loss) / 2, loss + ties * (win - loss) / 2
    bet.win_square, bet.loss_square = ((1 - ties) * win_square + tie_square, (1 - ties) * loss_square + tie_square)
    bet.best, bet.worst, bet.history = s.best * gain_unit, s.worst * loss_unit, s.history
