"""From what a model gives (a logit, class logits, a probability) to one finite logit."""

import math

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats, inlined
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.data.arrays import as_numbers, as_shares

LEAST_DOUBT = 1e-7
"""No probability is closer than this to 0 or 1, which is about where 32-bit models saturate."""
_CERTAIN = math.log((1 - LEAST_DOUBT) / LEAST_DOUBT)
LARGEST = 1e12


@inlined
def to_probability(logit: float) -> float:
    """The logistic function, kept short of certainty."""
    return float(min(max(1 / (1 + np.exp(-logit)), LEAST_DOUBT), 1 - LEAST_DOUBT))


def to_logit(probabilities: ArrayLike) -> Floats:
    """The logits of probabilities; 0 and 1 are read as one in ten million from certain."""
    clipped = as_shares(probabilities, "probabilities").clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    return np.asarray(np.log(clipped / (1 - clipped)))


def finite(logits: Floats) -> Floats:
    return np.where(np.isinf(logits), np.sign(logits) * _CERTAIN, logits.clip(-LARGEST, LARGEST))


def as_scores(logits: ArrayLike) -> tuple[Floats, Floats]:
    """Each row's score and flat score (see `Bar`), from one logit, (down, up) or (down, flat, up) a row."""
    values = as_numbers(logits, "logits")
    values = finite(values[:, None] if values.ndim == 1 else values)
    if values.ndim != 2 or not 1 <= values.shape[1] <= 3:
        raise InputError(f"logits have shape {values.shape}; give one logit, (down, up) or (down, flat, up) a row")
    score = values[:, 0] if values.shape[1] == 1 else values[:, -1] - values[:, 0]
    if values.shape[1] < 3:
        return score, np.broadcast_to(np.nan, len(score))
    flat_score = values[:, 1] - (values[:, 0] + values[:, 2]) / 2
    return np.where(np.isnan(flat_score), np.nan, score), flat_score


def combine(logits: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """An ensemble's logit: the weighted mean of a column for each model, over the models that gave one."""
    values = finite(as_numbers(logits, "logits"))
    shares = np.ones(values.shape[-1]) if weights is None else as_numbers(weights, "weights")
    if values.ndim != 2 or shares.shape != values.shape[1:] or not (shares > 0).all():
        raise InputError(f"logits have shape {values.shape}; give a column and a weight above 0 for each model")
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * shares, axis=1) / (~np.isnan(values) * shares).sum(axis=1))
