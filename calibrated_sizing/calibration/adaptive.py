"""A calibrator with no window: a Bayesian filter over what the model's skill is and how it changes.

A hypothesis is a slope on the standardised logit, a way to centre it, whether the skill is present or
asleep, and a temperament that says how often these change. A sleeping hypothesis keeps its slope, so
skill that returns is recognised sooner than it was first found. The forecast is the posterior mean.
"""

import math
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined, summing
from calibrated_sizing._support.history import History
from calibrated_sizing._support.records import Record, Records, shaped
from calibrated_sizing.calibration.base import Calibrated, Calibrator, Learner, Scored, blank_answers
from calibrated_sizing.outcomes.trade import Outcome
from calibrated_sizing.signals.logits import LEAST_DOUBT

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
_AS_GIVEN, _FIRST_LEARNED = 0, 2

# The temperaments: steady; three that sleep and wake ever more often; and one whose slope drifts.
_TEMPERAMENT_PRIOR = np.array([0.4, 0.15, 0.15, 0.1, 0.2])
# Each one's chances, for each outcome.
_FLIP_CHANCE = np.array([0, 1e-4, 7e-4, 2.5e-3, 0])  # of falling asleep or waking
_REDRAW_CHANCE = np.array([0, 2e-5, 1e-4, 3e-4, 0])  # of a new slope from the prior
_STEP_CHANCE = np.array([0, 0, 0, 0, 2e-3])  # of a step to a neighbouring slope
_SECOND_CHANCE = 1e-5  # of moving to any centring and temperament, so that none is ever ruled out

_SCALE_MEMORY = 3000  # outcomes over which the logits' centre and spread are averaged
_MEDIAN_ROWS = 32  # until there are more outcomes than this, medians stand in for those averages
_WIDEST = 6.0  # standard deviations; a standardised logit is cut to this
_MEAN_DISTANCE = 0.8  # of a normal variable from its centre, in standard deviations
_LONGEST_OVERLAP = 8192  # outcomes
# The posterior mean has allowed for its own spread; this share is left for what the hypotheses miss.
_UNDISCOUNTED = 0.2

_C, _T, _K = len(_CENTRING_PRIOR), len(_TEMPERAMENT_PRIOR), len(_SLOPES)
_SUREST_LOGIT = math.log(1 / LEAST_DOUBT - 1)
_ROOT_TWO, _LOG_ROOT_TWO = math.sqrt(2), math.log(2) / 2
_NO_SKILL, _LEAST_SKILL = 0, 1  # places in _SLOPES; a sleeping hypothesis forecasts with the first

_vectorised = partial(compiled, forceinline=True, fastmath={"contract", "nnan", "nsz"})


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
    """Each centring's intercept, as a logit, and the weight of evidence behind it."""
    asleep_total: Floats = shaped(_C)
    awake: Floats = shaped(_C, _T, _K)
    asleep: Floats = shaped(_C, _T, _K)
    """Each hypothesis's posterior weight. The totals are sums over the missing axes."""
    awake_total: Floats = shaped(_C, _K)
    likelihood: Floats = shaped(_K)
    by_slope: Floats = shaped(_K)
    flow: Floats = shaped(_K + 1)
    """Room for the kernels to work in."""


class Adaptive(Calibrator):
    """Weighs temperatures and intercepts by their record, and forgets as fast as the data asks.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.

    Examples
    --------
    A model that claims 88% and is right three times in four:

    >>> logits, outcomes = [2, -2] * 400, [1, 0, 1, 0, 1, 0, 0, 1] * 100
    >>> probabilities = cs.walk_forward(cs.Adaptive(), logits, outcomes, delay=1)
    >>> probabilities[-2:].round(1).tolist()
    [0.7, 0.3]
    """

    type: Literal["adaptive"] = "adaptive"

    move_span: ClassVar[float] = 1.0  # it needs no bound, and its prior on slopes is for outcomes as noisy as a coin

    def start(self, classes: int = 2) -> Learner:
        return _Filter(self.min_history)


class _Filter(Learner):
    SAVED = ("posterior", "intercepts")

    def __init__(self, min_history: int) -> None:
        self._min_history = min_history
        self.posterior = _Posterior.zeros(1)
        prior = np.einsum("c,t,k->ctk", _CENTRING_PRIOR, _TEMPERAMENT_PRIOR, _SLOPE_PRIOR)
        self.posterior["awake"] = (1 - _ASLEEP) * prior
        self.posterior["asleep"] = _ASLEEP * prior
        self.posterior["awake_total"] = (1 - _ASLEEP) * prior.sum(1)
        self.posterior["asleep_total"] = _ASLEEP * _CENTRING_PRIOR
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
    """Learn all the `outcomes`, answering for `logits[i]` after the first `known[i]` of them.

    `intercepts` holds those in force before each earlier outcome, and from row `start` has room for these.
    """
    posterior = state[0]
    learned = 0
    for i in range(len(logits) + 1):
        while learned < (known[i] if i < len(logits) else len(outcomes)):
            outcome = outcomes[learned]
            row = start + learned
            for c in range(_C):
                intercepts[row, c] = posterior.intercept[c]
            _track_scale(posterior, outcome.score)
            # Judged on the intercepts of the signal's own time: later ones have seen overlapping outcomes.
            signal_row = row - min(outcome.overlapping, _LONGEST_OVERLAP, row)
            _weigh(posterior, outcome, intercepts, signal_row)
            _let_time_pass(posterior)
            learned += 1
        if i < len(logits) and posterior.count >= min_history:
            _answer(posterior, logits[i], answers[i])


@compiled
def _track_scale(posterior: _Posterior, logit: float) -> None:
    """Add a resolved signal's logit to the centre and the mean distances, which a few wild ones do not move."""
    posterior.count += 1
    if posterior.count <= _MEDIAN_ROWS:
        posterior.first_logits[posterior.count - 1] = logit
        logits = posterior.first_logits[: posterior.count]
        posterior.mean = _median(logits.copy())
        posterior.spread = _median(np.abs(logits - posterior.mean))
        posterior.size = _median(np.abs(logits))
        return
    rate = 1 / min(posterior.count, _SCALE_MEMORY)
    reach = 2 * _WIDEST * posterior.spread if posterior.spread > 0 else np.inf
    gap = min(max(logit - posterior.mean, -reach), reach)
    posterior.size += rate * (abs(posterior.mean + gap) - posterior.size)
    posterior.spread += rate * (abs(gap) - posterior.spread)
    posterior.mean += rate * gap


@compiled
def _median(values: Floats) -> float:
    """The median of a few values, which it reorders."""
    for i in range(len(values) // 2 + 1):
        smallest = i + values[i:].argmin()
        values[i], values[smallest] = values[smallest], values[i]
    return float(values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2


@inlined
def _standardiser(posterior: _Posterior, c: int) -> tuple[float, float]:
    """The centre that centring `c` subtracts, and the factor that then gives unit variance to normal logits."""
    centre = 0.0 if c == _AS_GIVEN else posterior.mean
    distance = posterior.size if c == _AS_GIVEN else posterior.spread
    factor = _MEAN_DISTANCE / distance if distance > 1e-9 * posterior.size else 0.0
    return centre, factor


@inlined
def _standard(posterior: _Posterior, c: int, logit: float) -> float:
    centre, factor = _standardiser(posterior, c)
    return min(max((logit - centre) * factor, -_WIDEST), _WIDEST)


@_vectorised
def _logit(k: int, standard: float, intercept: float) -> float:
    """Slope `k`'s forecast."""
    return float(min(max(_SLOPES[k] * standard + _INTERCEPT_SCALE[k] * intercept, -_SUREST_LOGIT), _SUREST_LOGIT))


@_vectorised
def _exp_as_ratio(x: float) -> tuple[float, float]:
    """To eleven digits within `_SUREST_LOGIT` of 0, without the call that keeps a loop from being vectorised."""
    x /= 64
    square = x * x
    even = 1 + square * (3 / 28 + square * (1 / 1680))
    odd = x * (1 / 2 + square * (1 / 84))
    return (even + odd) ** 64, (even - odd) ** 64  # Padé's ratio, to the 64th


@_vectorised
def _logistic(logit: float) -> float:
    above, below = _exp_as_ratio(logit)
    return above / (above + below)


@_vectorised
def _log_likelihood(p: float, logit: float, won: float) -> float:
    """The likelier side's chance is from a half to 1, where a short series gives its logarithm."""
    likelier = _ROOT_TWO * max(p, 1 - p)
    z = (likelier - 1) / (likelier + 1)
    s = z * z
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))))
    return 2 * z * series - _LOG_ROOT_TWO - max(logit, 0.0) + won * logit


@inlined
def _gather_weights(posterior: _Posterior, c: int) -> None:
    """Set `by_slope` to the weights of the hypotheses that now forecast with centring `c` and each slope."""
    asleep = posterior.asleep_total[c]
    for k in range(_K):
        awake = posterior.awake_total[c, k]
        posterior.by_slope[k] = asleep if k == _NO_SKILL else awake


@summing
def _answer(posterior: _Posterior, logit: float, answer: Calibrated) -> None:
    """Fill in `answer` with posterior means. Its slope is on the raw logit, and 0 if skill is probably asleep."""
    total = mean = square = slope = intercept = asleep = 0.0
    for c in range(_C):
        centre, factor = _standardiser(posterior, c)
        standard, own_intercept = _standard(posterior, c, logit), posterior.intercept[c]
        asleep += posterior.asleep_total[c]
        _gather_weights(posterior, c)
        steepness = lift = 0.0
        for k in range(_K):
            weight = posterior.by_slope[k]
            above_half = _logistic(_logit(k, standard, own_intercept)) - 0.5
            total += weight
            mean += weight * above_half
            square += weight * above_half * above_half
            steepness += weight * _SLOPES[k]
            lift += weight * _INTERCEPT_SCALE[k]
        slope += steepness * factor
        intercept += lift * own_intercept - steepness * factor * centre
    answer.probability = 0.5 + mean / total
    answer.error = math.sqrt(max(square / total - (mean / total) ** 2, 0.0))
    answer.undiscounted_error = _UNDISCOUNTED * answer.error
    answer.slope = slope / total if asleep < total / 2 else 0.0
    answer.intercept = intercept / total


@compiled
def _weigh(posterior: _Posterior, outcome: Outcome, intercepts: Floats, signal_row: int) -> None:
    """Bayes' rule for one outcome, as forecast with `intercepts[signal_row]`. Weights are left unnormalised."""
    won = outcome.outcome
    slope_evidence = 1 / outcome.slope_overlap
    level_evidence = 1 / outcome.level_overlap
    for c in range(_C):
        standard, intercept_then = _standard(posterior, c, outcome.score), intercepts[signal_row, c]
        for k in range(_K):
            posterior.likelihood[k] = _logistic(_logit(k, standard, intercept_then))
        if c >= _FIRST_LEARNED:
            _learn_intercept(posterior, c, won, level_evidence, posterior.intercept[c] - intercept_then)
        if slope_evidence == 1 and level_evidence == 1 and (won == 0 or won == 1):
            for k in range(_K):
                posterior.likelihood[k] = 1 - won + (2 * won - 1) * posterior.likelihood[k]
        else:
            # An overlapping outcome is a fraction of one. Slope zero shows the part that is about the level.
            flat = _log_likelihood(posterior.likelihood[_NO_SKILL], _logit(_NO_SKILL, standard, intercept_then), won)
            for k in range(_K):
                own = _log_likelihood(posterior.likelihood[k], _logit(k, standard, intercept_then), won)
                above, below = _exp_as_ratio(level_evidence * flat + slope_evidence * (own - flat))
                posterior.likelihood[k] = above / below
        unskilled = posterior.likelihood[_NO_SKILL]
        for t in range(_T):
            for k in range(_K):
                posterior.awake[c, t, k] *= posterior.likelihood[k]
                posterior.asleep[c, t, k] *= unskilled


@summing
def _learn_intercept(posterior: _Posterior, c: int, won: float, evidence: float, moved_since: float) -> None:
    """One online Newton step, for an outcome that counts as `evidence` of an independent one.

    `likelihood` holds the forecasts made at the signal, and the intercept has `moved_since` then.
    """
    total = expected = curvature = 0.0
    _gather_weights(posterior, c)
    for k in range(_K):
        weight = posterior.by_slope[k]
        p = posterior.likelihood[k]
        total += weight
        expected += weight * p
        curvature += weight * p * (1 - p) * _INTERCEPT_SCALE[k]
    # Early curvature fades, since it was measured far from the answer.
    forgetting = max(evidence * _INTERCEPT_FORGETTING[c], 0.3 / (posterior.count + 10))
    posterior.precision[c] = max(posterior.precision[c] * (1 - forgetting) + evidence * curvature / total, 1.0)
    surprise = won - (expected + curvature * moved_since) / total
    posterior.intercept[c] += evidence * surprise / posterior.precision[c]


@summing
def _let_time_pass(posterior: _Posterior) -> None:
    """Normalise the weights, move them by one outcome's chances of change, and renew their totals."""
    total = 0.0
    for k in range(_K):
        posterior.by_slope[k] = 0.0
    for c in range(_C):
        for t in range(_T):
            for k in range(_K):
                posterior.by_slope[k] += posterior.awake[c, t, k]
                total += posterior.awake[c, t, k] + posterior.asleep[c, t, k]
    scale = 1 / total
    for c in range(_C):
        asleep_total = 0.0
        for k in range(_K):
            posterior.awake_total[c, k] = 0.0
        for t in range(_T):
            flip, redraw, step = _FLIP_CHANCE[t], _REDRAW_CHANCE[t], _STEP_CHANCE[t]
            if step:
                _diffuse(posterior, c, t, step)
            own = 0.0
            for k in range(_K):
                own += posterior.awake[c, t, k] + posterior.asleep[c, t, k]
            kept = (1 - redraw) * scale
            redrawn = redraw * own * scale
            revived = _SECOND_CHANCE * _CENTRING_PRIOR[c] * _TEMPERAMENT_PRIOR[t]
            for k in range(_K):
                flipped = flip * (posterior.awake[c, t, k] - posterior.asleep[c, t, k])
                prior = _SLOPE_PRIOR[k]
                awake = kept * (posterior.awake[c, t, k] - flipped) + redrawn * (1 - _ASLEEP) * prior
                awake += revived * (posterior.by_slope[k] * scale + 0.1 * prior)
                asleep = kept * (posterior.asleep[c, t, k] + flipped) + (redrawn + revived) * _ASLEEP * prior
                posterior.awake[c, t, k] = awake
                posterior.asleep[c, t, k] = asleep
                posterior.awake_total[c, k] += awake
                asleep_total += asleep
        posterior.asleep_total[c] = asleep_total


@inlined
def _diffuse(posterior: _Posterior, c: int, t: int, chance: float) -> None:
    """This share of weight flows to each neighbouring slope; what flows below the least one falls asleep."""
    for k in range(_LEAST_SKILL, _K):
        posterior.flow[k] = chance * (posterior.awake[c, t, k] - posterior.awake[c, t, k - 1])
    for k in range(_LEAST_SKILL, _K):
        posterior.awake[c, t, k] += posterior.flow[k + 1] - posterior.flow[k]
    posterior.asleep[c, t, _LEAST_SKILL] += posterior.flow[_LEAST_SKILL]
