"""Resolved signals, and how many of them it takes to make one independent piece of evidence.

Trades that share bars, on one symbol or on pooled ones, have correlated outcomes. The factor by which
that inflates an estimate's variance is measured from the autocovariance of the scores over the pairs
that overlap. It starts at the worst case, the number of trades open at once, and never exceeds it.
"""

import numpy as np

from calibrated_sizing.compiled import Floats, Records, compiled, record
from calibrated_sizing.history import History

OUTCOME = record(floats="logit flat outcome move scaled_move slope_overlap level_overlap", ints="overlapping")
"""`move` is the return on the signal's side (long, for a direction signal) and `scaled_move` is that in
units of its volatility. `overlapping` counts the outcomes just before it whose trades it overlaps."""

NO_BARRIER, ONE_BARRIER, BOTH_BARRIERS = range(3)
"""What the bar that ended a trade touched."""

_STATE = record(floats="count open_at_once", mean=(float, 2), total=(float, 2), own=(float, 2), shared=(float, 2))
_MEMORY = 2000
_PRIOR_OBSERVATIONS = 10


class Overlap:
    def __init__(self, reach: int) -> None:
        self._reach = reach
        self.state = np.zeros(1, _STATE)
        self.totals = History(reach, (np.float64, 2))

    def measure(self, outcomes: Records) -> None:
        """Fill in each outcome's overlap factors, for a slope and for a level, as known at its time."""
        totals, start = self.totals.extend(np.empty((len(outcomes), 2)))
        _measure(self.state, outcomes, totals, start, self._reach)


@compiled
def _measure(state: Records, outcomes: Records, totals: Floats, start: int, reach: int) -> None:
    s = state[0]
    for i in range(len(outcomes)):
        row = outcomes[i]
        lag = min(row.overlapping, reach, start + i)
        s.count += 1
        remembered = min(s.count, _MEMORY * max(s.open_at_once, 1))
        rate = 1 / remembered
        s.open_at_once += rate * (1 + lag - s.open_at_once)
        trust = remembered / (remembered + _PRIOR_OBSERVATIONS * s.open_at_once)
        for kind in range(2):
            score = row.outcome if kind == 0 else (row.outcome - s.mean[0]) * row.logit
            s.mean[kind] += rate * (score - s.mean[kind])
            score -= s.mean[kind]
            totals[start + i, kind] = s.total[kind]
            s.own[kind] += rate * (score * score - s.own[kind])
            earlier = s.total[kind] - totals[start + i - lag, kind]
            s.shared[kind] += rate * (score * earlier - s.shared[kind])
            s.total[kind] += score
            measured = 1 + 2 * s.shared[kind] / s.own[kind] if s.own[kind] > 0 else s.open_at_once
            factor = trust * min(max(measured, 1), s.open_at_once) + (1 - trust) * s.open_at_once
            if kind == 0:
                row.level_overlap = factor
            else:
                row.slope_overlap = factor
