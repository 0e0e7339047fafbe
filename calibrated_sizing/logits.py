"""From what a model gives (a logit, class logits, a probability) to one finite logit."""

import math

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing.compiled import Floats, inlined
from calibrated_sizing.errors import InputError

LEAST_DOUBT = 1e-7
"""No probability is closer than this to 0 or 1, which is about where 32-bit models saturate."""
_CERTAIN = math.log((1 - LEAST_DOUBT) / LEAST_DOUBT)
_LARGEST = 1e12


@inlined
def to_probability(logit: float) -> float:
    return min(max(1 / (1 + math.exp(-logit)), LEAST_DOUBT), 1 - LEAST_DOUBT)


def as_numbers(values: ArrayLike, name: str) -> Floats:
    try:
        return np.atleast_1d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None


def as_shares(values: ArrayLike, name: str) -> Floats:
    """Numbers from 0 to 1, or NaN."""
    shares = as_numbers(values, name)
    if len(outside := np.argwhere((shares < 0) | (shares > 1))):
        row = tuple(outside[0])
        raise InputError(f"{name}: row {row[0]} is {shares[row]:g}; give values from 0 to 1")
    return shares


def to_logit(probabilities: ArrayLike) -> Floats:
    """The logits of probabilities; 0 and 1 are read as one in ten million from certain."""
    clipped = as_shares(probabilities, "probabilities").clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    return np.asarray(np.log(clipped / (1 - clipped)))


def finite(logits: Floats) -> Floats:
    return np.where(np.isinf(logits), np.sign(logits) * _CERTAIN, logits.clip(-_LARGEST, _LARGEST))


def as_scores(logits: ArrayLike) -> tuple[Floats, Floats]:
    """Each row's logit and flat logit (see `BAR`), from one logit, (down, up) or (down, flat, up) a row."""
    values = as_numbers(logits, "logits")
    values = finite(values[:, None] if values.ndim == 1 else values)
    if values.ndim != 2 or not 1 <= values.shape[1] <= 3:
        raise InputError(f"logits have shape {values.shape}; give one logit, (down, up) or (down, flat, up) a row")
    logit = values[:, 0] if values.shape[1] == 1 else values[:, -1] - values[:, 0]
    if values.shape[1] < 3:
        return logit, np.broadcast_to(np.nan, len(logit))
    flat = values[:, 1] - (values[:, 0] + values[:, 2]) / 2
    return np.where(np.isnan(flat), np.nan, logit), flat


def as_score(value: ArrayLike | None, classes: int) -> tuple[float, float]:
    """`as_scores` for one bar; None is no signal."""
    if value is None or (isinstance(value, float) and classes == 2 and not abs(value) > _LARGEST):
        return math.nan if value is None else value, math.nan
    row = as_numbers(value, "logits").reshape(1, -1)
    if (row.size == 3) != (classes == 3) and not np.isnan(row).all():
        raise InputError(f"a signal has {row.size} logits and `classes` is {classes}; (down, flat, up) needs classes=3")
    logit, flat = as_scores(row)
    return float(logit[0]), float(flat[0])


def combine(logits: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """An ensemble's logit: the weighted mean of a column for each model, over the models that gave one."""
    values = finite(as_numbers(logits, "logits"))
    shares = np.ones(values.shape[-1]) if weights is None else as_numbers(weights, "weights")
    if values.ndim != 2 or shares.shape != values.shape[1:] or not (shares > 0).all():
        raise InputError(f"logits have shape {values.shape}; give a column and a weight above 0 for each model")
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * shares, axis=1) / (~np.isnan(values) * shares).sum(axis=1))
