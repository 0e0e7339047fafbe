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


def as_logits(logits: ArrayLike) -> Floats:
    """One finite logit a row (NaN for none), from logits or from rows of (down, up) class logits."""
    values = as_numbers(logits, "logits")
    if values.ndim == 2 and values.shape[1] in (1, 2):
        values = values[:, -1] - values[:, 0] if values.shape[1] == 2 else values[:, 0]
    if values.ndim != 1:
        raise InputError(f"logits have shape {values.shape}; give one logit or (down, up) a row")
    return np.where(np.isinf(values), np.sign(values) * _CERTAIN, values.clip(-_LARGEST, _LARGEST))


def as_logit(value: ArrayLike | None) -> float:
    """One bar's logit, from a number, (down, up) class logits, or None for no signal."""
    if isinstance(value, float) and not abs(value) > _LARGEST:
        return value
    return math.nan if value is None else float(as_logits(as_numbers(value, "logits").reshape(1, -1))[0])
