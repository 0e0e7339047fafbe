"""A calibrator with no window: a Bayesian filter over what the model's skill is and how it changes.

A hypothesis is a slope on the standardised logit, a way to centre it, whether the skill is present or
asleep, and a temperament that says how often these change. A sleeping hypothesis keeps its slope, so
skill that returns is recognised sooner than it was first found. The forecast is the posterior mean.
"""

import math
from functools import partial
from typing import Literal

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.history import History
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing.calibration.base import Calibrated, Calibrator, Learner, Scored, blank_answers
from calibrated_sizing.outcomes.trade import Outcome
from calibrated_sizing.signals.logits import to_probability

# The standard deviation of the true logit: even steps near zero, then geometric ones.
_SLOPES = 0.25 * np.sinh(0.18 * np.arange(24))
_SLOPE_PRIOR = (_SLOPES > 0) * np.hypot(0.25, _SLOPES) / (1 + (_SLOPES / 0.4) ** 2) ** 1.5
_SLOPE_PRIOR /= _SLOPE_PRIOR.sum()
# A steeper curve needs a larger intercept to keep the same base rate.
_INTERCEPT_SCALE = np.sqrt(1 + np.pi * _SLOPES**2 / 8)
_ASLEEP = 1 / 3

# Logits as given; centred, with a base rate of a half; centred, with a slow or a fast learned base rate.
_CENTRING_PRIOR = np.array([0.5, 0.25, 0.2, 0.05])
_INTERCEPT_FORGETTING = np.array([0.0, 0.0, 2e-4, 5e-3])
_FIRST_LEARNED = 2

# Prior weight, then the chance for each outcome of: sleeping or waking, a new slope, a step to a neighbour.
_TEMPERAMENTS = np.array(
    [[0.4, 0, 0, 0], [0.15, 1e-4, 2e-5, 0], [0.15, 7e-4, 1e-4, 0], [0.1, 2.5e-3, 3e-4, 0], [0.2, 0, 0, 2e-3]]
)
_SECOND_CHANCE = 1e-5  # of moving to any centring and temperament, so that none is ever ruled out

_SCALE_MEMORY, _MEDIAN_ROWS, _WIDEST = 3000, 32, 6.0
_LONGEST_OVERLAP = 8192
# The posterior mean has allowed for its own spread; this share is left for what the hypotheses miss.
_UNDISCOUNTED = 0.2

_C, _T, _K = len(_CENTRING_PRIOR), len(_TEMPERAMENTS), len(_SLOPES)


class _Posterior(Record):
    """Arrays run over centrings (C), temperaments (T) and slopes (K)."""

    mean: float
    spread: float
    size: float
    """The logits' centre, and their mean distances from it and from zero."""
    count: int
    first_logits: Floats = shaped(_MEDIAN_ROWS)
    intercept: Floats = shaped(_C)
    precision: Floats = shaped(_C)
    asleep_total: Floats = shaped(_C)
    awake: Floats = shaped(_C, _T, _K)
    asleep: Floats = shaped(_C, _T, _K)
    awake_total: Floats = shaped(_C, _K)
    likelihood: Floats = shaped(_K)
    by_slope: Floats = shaped(_K)
    flow: Floats = shaped(_K + 1)


class Adaptive(Calibrator):
    """Weighs temperatures and intercepts by their record, and forgets as fast as the data asks."""

    type: Literal["adaptive"] = "adaptive"

    def start(self, classes: int = 2) -> Learner:
        return _Filter(self.min_history)


class _Filter(Learner):
    SAVED = ("posterior", "intercepts")

    def __init__(self, min_history: int) -> None:
        self._min_history = min_history
        self.posterior = _Posterior.zeros(1)
        prior = np.einsum("c,t,k->ctk", _CENTRING_PRIOR, _TEMPERAMENTS[:, 0], _SLOPE_PRIOR)
        self.posterior["awake"], self.posterior["asleep"] = (1 - _ASLEEP) * prior, _ASLEEP * prior
        self.posterior["awake_total"], self.posterior["asleep_total"] = (
            (1 - _ASLEEP) * prior.sum(1),
            _ASLEEP * _CENTRING_PRIOR,
        )
        self.posterior["precision"] = 2.0
        self.intercepts = History(_LONGEST_OVERLAP, (np.float64, _C))

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        intercepts, start = self.intercepts.extend(np.empty((len(outcomes), _C)))
        answers = blank_answers(len(signals))
        _filter(self.posterior, intercepts, start, outcomes, known, signals["score"].copy(), answers, self._min_history)
        return answers


@compiled
def _filter(
    state: Records[_Posterior],
    intercepts: Floats,
    start: int,
    outcomes: Records[Outcome],
    known: Ints,
    logits: Floats,
    answers: Records[Calibrated],
    min_history: int,
) -> None:
    s, learned = state[0], 0
    for i in range(len(logits) + 1):
        while learned < (known[i] if i < len(logits) else len(outcomes)):
            outcome, row = outcomes[learned], start + learned
            for c in range(_C):
                intercepts[row, c] = s.intercept[c]
            _track_scale(s, outcome.score)
            # Judged on the intercepts of the signal's own time: later ones have seen overlapping outcomes.
            _weigh(s, outcome, intercepts, row - min(outcome.overlapping, _LONGEST_OVERLAP, row))
            _let_time_pass(s)
            learned += 1
        if i < len(logits) and s.count >= min_history:
            _answer(s, logits[i], answers[i])


@compiled
def _track_scale(s: _Posterior, logit: float) -> None:
    """The logits' centre and mean distances from it and from zero, unmoved by a few wild ones."""
    s.count += 1
    if s.count <= _MEDIAN_ROWS:
        s.first_logits[s.count - 1] = logit
        s.mean = _median(s.first_logits[: s.count].copy())
        s.spread = _median(np.abs(s.first_logits[: s.count] - s.mean))
        s.size = _median(np.abs(s.first_logits[: s.count]))
        return
    rate, reach = 1 / min(s.count, _SCALE_MEMORY), 2 * _WIDEST * s.spread if s.spread > 0 else np.inf
    gap = min(max(logit - s.mean, -reach), reach)
    s.size += rate * (abs(s.mean + gap) - s.size)
    s.spread += rate * (abs(gap) - s.spread)
    s.mean += rate * gap


@compiled
def _median(values: Floats) -> float:
    for i in range(len(values) // 2 + 1):
        smallest = i + values[i:].argmin()
        values[i], values[smallest] = values[smallest], values[i]
    return float(values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2


@inlined
def _standardiser(s: _Posterior, c: int) -> tuple[float, float]:
    """The centre to subtract, and the factor that then gives unit variance to normal logits."""
    centre, distance = (s.mean, s.spread) if c else (0.0, s.size)
    return centre, 0.8 / distance if distance > 1e-9 * s.size else 0.0


@inlined
def _fill_probabilities(s: _Posterior, c: int, logit: float, intercept: float) -> None:
    centre, factor = _standardiser(s, c)
    standard = min(max((logit - centre) * factor, -_WIDEST), _WIDEST)
    for k in range(_K):
        s.likelihood[k] = to_probability(_SLOPES[k] * standard + _INTERCEPT_SCALE[k] * intercept)


@compiled
def _answer(s: _Posterior, logit: float, answer: Calibrated) -> None:
    total = mean = square = slope = intercept = asleep = 0.0
    for c in range(_C):
        _fill_probabilities(s, c, logit, s.intercept[c])
        centre, factor = _standardiser(s, c)
        asleep += s.asleep_total[c]
        for k in range(_K):
            weight, p = s.awake_total[c, k] if k else s.asleep_total[c], s.likelihood[k] - 0.5
            total, mean, square = total + weight, mean + weight * p, square + weight * p * p
            slope += weight * _SLOPES[k] * factor
            intercept += weight * (_INTERCEPT_SCALE[k] * s.intercept[c] - _SLOPES[k] * factor * centre)
    answer.probability, answer.intercept = 0.5 + mean / total, intercept / total
    answer.error = math.sqrt(max(square / total - (mean / total) ** 2, 0.0))
    answer.undiscounted_error = _UNDISCOUNTED * answer.error
    answer.slope = slope / total if asleep < total / 2 else 0.0


@compiled
def _weigh(s: _Posterior, outcome: Outcome, intercepts: Floats, then: int) -> None:
    y, for_slope, for_level = outcome.outcome, 1 / outcome.slope_overlap, 1 / outcome.level_overlap
    for c in range(_C):
        _fill_probabilities(s, c, outcome.score, intercepts[then, c])
        if c >= _FIRST_LEARNED:
            _learn_intercept(s, c, y, for_level, s.intercept[c] - intercepts[then, c])
        for k in range(_K):
            p = s.likelihood[k]
            s.likelihood[k] = p if y == 1 else 1 - p if y == 0 else p**y * (1 - p) ** (1 - y)
        if for_slope < 1 or for_level < 1:
            # An overlapping outcome is a fraction of one. Slope zero shows the part that is about the level.
            level = s.likelihood[0] ** (for_level - for_slope)
            for k in range(_K):
                s.likelihood[k] = level * math.exp(for_slope * math.log(s.likelihood[k]))
        for t in range(_T):
            for k in range(_K):
                s.awake[c, t, k] *= s.likelihood[k]
                s.asleep[c, t, k] *= s.likelihood[0]


@inlined
def _learn_intercept(s: _Posterior, c: int, y: float, evidence: float, moved_since: float) -> None:
    """One online Newton step. Early curvature fades, since it was measured far from the answer."""
    total = expected = curvature = 0.0
    for k in range(_K):
        weight, p = s.awake_total[c, k] if k else s.asleep_total[c], s.likelihood[k]
        total, expected = total + weight, expected + weight * p
        curvature += weight * p * (1 - p) * _INTERCEPT_SCALE[k]
    forgetting = max(evidence * _INTERCEPT_FORGETTING[c], 0.3 / (s.count + 10))
    s.precision[c] = max(s.precision[c] * (1 - forgetting) + evidence * curvature / total, 1.0)
    s.intercept[c] += evidence * (y - (expected + curvature * moved_since) / total) / s.precision[c]


@partial(compiled, fastmath={"reassoc", "contract", "nsz"})
def _let_time_pass(s: _Posterior) -> None:
    total = 0.0
    for k in range(_K):
        s.by_slope[k] = 0.0
    for c in range(_C):
        for t in range(_T):
            for k in range(_K):
                s.by_slope[k] += s.awake[c, t, k]
                total += s.awake[c, t, k] + s.asleep[c, t, k]
    scale = 1 / total
    for c in range(_C):
        asleep_total = 0.0
        for k in range(_K):
            s.awake_total[c, k] = 0.0
        for t in range(_T):
            flip, redraw, step = _TEMPERAMENTS[t, 1], _TEMPERAMENTS[t, 2], _TEMPERAMENTS[t, 3]
            if step:
                _diffuse(s, c, t, step)
            own = 0.0
            for k in range(_K):
                own += s.awake[c, t, k] + s.asleep[c, t, k]
            kept, redrawn = (1 - redraw) * scale, redraw * own * scale
            revived = _SECOND_CHANCE * _CENTRING_PRIOR[c] * _TEMPERAMENTS[t, 0]
            for k in range(_K):
                flipped, prior = flip * (s.awake[c, t, k] - s.asleep[c, t, k]), _SLOPE_PRIOR[k]
                awake = kept * (s.awake[c, t, k] - flipped) + redrawn * (1 - _ASLEEP) * prior
                awake += revived * (s.by_slope[k] * scale + 0.1 * prior)
                asleep = kept * (s.asleep[c, t, k] + flipped) + (redrawn + revived) * _ASLEEP * prior
                s.awake[c, t, k], s.asleep[c, t, k] = awake, asleep
                s.awake_total[c, k] += awake
                asleep_total += asleep
        s.asleep_total[c] = asleep_total


@inlined
def _diffuse(s: _Posterior, c: int, t: int, step: float) -> None:
    """Weight flows between neighbouring slopes; what flows below the least one falls asleep."""
    for k in range(1, _K):
        s.flow[k] = step * (s.awake[c, t, k] - s.awake[c, t, k - 1])
    for k in range(1, _K):
        s.awake[c, t, k] += s.flow[k + 1] - s.flow[k]
    s.asleep[c, t, 1] += s.flow[1]
