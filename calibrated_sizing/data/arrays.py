"""A user's arrays, checked."""

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError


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
