"""How many outcomes it takes to make one independent piece of evidence.

Trades that share bars, on one symbol or on pooled ones, have correlated outcomes. The factor by which
that inflates an estimate's variance is measured from the autocovariance of the outcomes' evidence, over the
pairs that overlap. It starts at the worst case, the number of trades open at once, and never exceeds it.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, compiled
from calibrated_sizing._support.history import History
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.outcomes.trade import Outcome

_LEVEL, _SLOPE = range(2)
_MEMORY = 2000
_PRIOR_OBSERVATIONS, _LEAST_FOR_SKILL = 10, 50


class _Moments(Record):
    """The arrays hold a figure for the evidence on the level, and one for that on the slope."""

    count: float
    open_at_once: float
    mean: Floats = shaped(2)
    total: Floats = shaped(2)
    variance: Floats = shaped(2)
    covariance: Floats = shaped(2)
    """With the sum of the earlier outcomes that it overlaps."""


class Overlap(Stateful):
    SAVED = ("moments", "totals")

    def __init__(self, reach: int) -> None:
        """`reach` is the most earlier outcomes that one can overlap."""
        self._reach = reach
        self.moments = _Moments.zeros(1)
        self.totals = History(reach, (np.float64, 2))

    @property
    def skill(self) -> float:
        """By how many standard errors higher scores have won more often, of late; NaN until that can be said."""
        moments = self.moments[0]
        variance = moments.variance[_SLOPE] + 2 * max(moments.covariance[_SLOPE], 0.0)
        count = min(moments.count, _MEMORY * moments.open_at_once)
        is_measured = variance > 0 and count >= _LEAST_FOR_SKILL * moments.open_at_once
        return float(moments.mean[_SLOPE] * math.sqrt(count / variance)) if is_measured else math.nan

    def measure(self, outcomes: Records[Outcome]) -> None:
        """Fill in each outcome's overlap factors, as known at its time."""
        totals, start = self.totals.extend(np.empty((len(outcomes), 2)))
        _measure_overlap(self.moments, outcomes, totals, start, self._reach)


@compiled
def _measure_overlap(
    state: Records[_Moments], outcomes: Records[Outcome], totals: Floats, start: int, reach: int
) -> None:
    """`totals` holds the running sums before each earlier outcome, and from row `start` has room for these."""
    moments = state[0]
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        lag = min(outcome.overlapping, reach, start + i)
        moments.count += 1
        remembered = min(moments.count, _MEMORY * max(moments.open_at_once, 1))
        rate = 1 / remembered
        moments.open_at_once += rate * (1 + lag - moments.open_at_once)
        worst = moments.open_at_once
        trust = remembered / (remembered + _PRIOR_OBSERVATIONS * worst)
        for about in range(2):
            evidence = outcome.outcome if about == _LEVEL else (outcome.outcome - moments.mean[_LEVEL]) * outcome.score
            moments.mean[about] += rate * (evidence - moments.mean[about])
            evidence -= moments.mean[about]
            totals[start + i, about] = moments.total[about]
            earlier = moments.total[about] - totals[start + i - lag, about]
            moments.variance[about] += rate * (evidence * evidence - moments.variance[about])
            moments.covariance[about] += rate * (evidence * earlier - moments.covariance[about])
            moments.total[about] += evidence
            variance = moments.variance[about]
            measured = 1 + 2 * moments.covariance[about] / variance if variance > 0 else worst
            factor = trust * min(max(measured, 1), worst) + (1 - trust) * worst
            if about == _LEVEL:
                outcome.level_overlap = factor
            else:
                outcome.slope_overlap = factor
