"""What a calibrator is asked: each signal, and at each time two probes, a deviation either side of the scores' centre.

The probes' mean is what it would say without the model's help, and their gap is how much the model usually adds.
They need nothing of a calibrator but its answers, so they work for the user's own too.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Ints, compiled
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.calibration.base import Calibrated, Learner
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.outcomes.scores import GuardedScore
from calibrated_sizing.outcomes.tracker import TradeLog
from calibrated_sizing.outcomes.trade import Outcome, Trade


class Query(Record):
    score: float
    flat_score: float


class Reply(Calibrated):
    """The answer for a signal, with the probabilities of its probes."""

    low: float
    high: float


def ask_with_probes(
    learner: Learner, log: TradeLog, signals: Records[Trade], outcomes: Records[Outcome], known: Ints
) -> Records[Reply]:
    queries, queries_known = Query.empty(3 * len(signals)), np.empty(3 * len(signals), np.int64)
    count = _add_probes(signals, log.scores, known, queries, queries_known)
    replies = Reply.empty(len(signals))
    _gather(signals, learner.calibrate(queries[:count], outcomes, queries_known[:count]), True, replies)
    return replies


def ask_as_stated(
    learner: Learner, log: TradeLog, signals: Records[Trade], outcomes: Records[Outcome], known: Ints
) -> Records[Reply]:
    """On the model's own scores, unguarded, and with no probes."""
    queries, replies = Query.empty(len(signals)), Reply.empty(len(signals))
    _as_stated(signals, log.bars, queries)
    _gather(signals, learner.calibrate(queries, outcomes, known), False, replies)
    return replies


@compiled
def _add_probes(
    signals: Records[Trade], scores: Records[GuardedScore], known: Ints, queries: Records[Query], queries_known: Ints
) -> int:
    """Fill in the queries: for each time its low and its high probe, then its signals. Returns how many there are."""
    count = 0
    for i in range(len(signals)):
        signal = signals[i]
        guarded = scores[signal.row]
        asked = guarded.centre - guarded.deviation, guarded.centre + guarded.deviation, signal.score
        for which in range(0 if i == 0 or signal.time != signals[i - 1].time else 2, 3):
            queries[count].score = asked[which]
            queries[count].flat_score = signal.flat_score
            queries_known[count] = known[i]
            count += 1
    return count


@compiled
def _as_stated(signals: Records[Trade], bars: Records[Bar], queries: Records[Query]) -> None:
    """A direction signal that was given the side that it favours is scored on that side."""
    for i in range(len(signals)):
        bar = bars[signals[i].row]
        queries[i].score = bar.score if bar.side == signals[i].side else math.fabs(bar.score)
        queries[i].flat_score = bar.flat_score


@compiled
def _gather(signals: Records[Trade], answers: Records[Calibrated], has_probes: bool, replies: Records[Reply]) -> None:
    """Fill in a reply for each signal, from answers in the order of the queries."""
    low = high = np.nan
    at = 0
    for i in range(len(signals)):
        if has_probes and (i == 0 or signals[i].time != signals[i - 1].time):
            low = answers[at].probability
            high = answers[at + 1].probability
            at += 2
        reply, answer = replies[i], answers[at]
        reply.probability = answer.probability
        reply.error = answer.error
        reply.undiscounted_error = answer.undiscounted_error
        reply.slope = answer.slope
        reply.intercept = answer.intercept
        reply.low = low
        reply.high = high
        at += 1
