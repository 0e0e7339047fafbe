"""What is wrong with a model's probabilities, if anything, in plain words."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing.calibration.logistic import Platt, Temperature
from calibrated_sizing.evaluation.reliability import log_loss
from calibrated_sizing.outcomes.overlap import Overlap
from calibrated_sizing.outcomes.trade import Outcome

Verdict = Literal["no skill", "fine", "biased", "overconfident", "underconfident"]

_SKILL_LEVEL, _CALIBRATION_LEVEL = 0.025, 0.01
_FARTHEST_SHIFT = 50.0
_NEGLIGIBLE = 0.02  # of the log loss that the model saves over the base rate


class Diagnosis(NamedTuple):
    verdict: Verdict
    explanation: str
    skill_p_value: float
    """One-sided score test that higher logits win more often."""
    calibration_p_value: float
    """Score test of a slope of 1 and an intercept of 0 (Cox, 1958)."""
    slope: float
    intercept: float


def measure_overlap(logits: Floats, y: Floats, overlapping: Ints) -> tuple[float, float]:
    """The outcomes that make one independent one, for a slope and for a level."""
    outcomes = Outcome.zeros(len(y))
    outcomes["score"], outcomes["outcome"], outcomes["overlapping"] = logits - logits.mean(), y, overlapping
    Overlap(int(overlapping.max()) + 1).measure(outcomes)
    settled = outcomes[len(y) // 2 :]
    return float(settled["slope_overlap"].mean()), float(settled["level_overlap"].mean())


def skill_p_value(logits: Floats, y: Floats, overlap: float) -> float:
    # Bounding the logits keeps a few extreme ones from deciding the test.
    bounded = logits.clip(*np.quantile(logits, [0.01, 0.99]))
    if np.ptp(bounded) == 0 or np.ptp(y) == 0:
        return 1.0
    return float(ndtr(-np.corrcoef(bounded, y)[0, 1] * math.sqrt(len(y) / overlap)))


def diagnose(logits: Floats, y: Floats, overlaps: tuple[float, float]) -> Diagnosis:
    p, platt = expit(logits), Platt().fit(logits, y)
    slope, skill, calibrated = 1 / platt.temperature, skill_p_value(logits, y, overlaps[0]), _cox(logits, y, *overlaps)
    as_given, best, base = log_loss(p, y), log_loss(platt.predict(logits), y), log_loss(np.full(len(y), y.mean()), y)
    shifted, scaled = log_loss(_shifted(logits, y), y), log_loss(Temperature().fit(logits, y).predict(logits), y)

    verdict: Verdict
    if skill > _SKILL_LEVEL:
        verdict, words = (
            "no skill",
            "Higher probabilities did not win more often than luck explains. Do not size on it.",
        )
    elif calibrated > _CALIBRATION_LEVEL or as_given - best < _NEGLIGIBLE * (base - best):
        verdict, words = (
            "fine",
            "It has skill, and these rows show no miscalibration that matters. Size on it as it is.",
        )
    elif shifted < scaled:
        verdict = "biased"
        words = (
            f"It has skill, but says {p.mean():.1%} on average where {y.mean():.1%} happened. Use platt or adaptive."
        )
    else:
        verdict = "overconfident" if slope < 1 else "underconfident"
        words = f"It has skill, but its logits should be divided by about {1 / slope:.3g}. Calibrate it before sizing."
    return Diagnosis(verdict, words, skill, calibrated, slope, platt.intercept)


def _cox(logits: Floats, y: Floats, slope_overlap: float, level_overlap: float) -> float:
    p = expit(logits)
    variance = p * (1 - p) + 1e-12
    centred = logits - np.average(logits, weights=variance)
    level = (y - p).sum() ** 2 / variance.sum() / level_overlap
    slope = ((y - p) @ centred) ** 2 / (variance @ centred**2 + 1e-12) / slope_overlap
    return math.exp(-(level + slope) / 2)


def _shifted(logits: Floats, y: Floats) -> Floats:
    """The probabilities under the best intercept alone."""

    def excess(shift: float) -> float:
        return float(expit(logits + shift).mean() - y.mean())

    if excess(-_FARTHEST_SHIFT) * excess(_FARTHEST_SHIFT) >= 0:
        return np.asarray(expit(logits - math.copysign(_FARTHEST_SHIFT, excess(0.0))))
    return np.asarray(expit(logits + brentq(excess, -_FARTHEST_SHIFT, _FARTHEST_SHIFT, xtol=1e-7)))
