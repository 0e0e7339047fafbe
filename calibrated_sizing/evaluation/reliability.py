"""How well probabilities match outcomes. Outcomes are 1, 0, or 0.5 for a tie; NaN rows are skipped."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.data.arrays import as_shares
from calibrated_sizing.signals.logits import LEAST_DOUBT

Binning = Literal["width", "mass"]


class Reliability(NamedTuple):
    """The bins that hold any rows: how many, their mean probability and their mean outcome."""

    rows: Ints
    probability: Floats
    outcome: Floats

    @property
    def gaps(self) -> Floats:
        return np.abs(self.probability - self.outcome)


def paired(probabilities: ArrayLike, outcomes: ArrayLike) -> tuple[Floats, Floats]:
    p, y = as_shares(probabilities, "probabilities"), as_shares(outcomes, "outcomes")
    if p.shape != y.shape or p.ndim != 1:
        raise InputError(f"there are {p.size} probabilities and {y.size} outcomes; give one of each a row")
    both = ~np.isnan(p + y)
    if not both.any():
        raise InputError("nothing to score; give at least one row with a probability and an outcome")
    return p[both], y[both]


def bin_numbers(p: Floats, bins: int, binning: Binning = "width") -> Ints:
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= 10_000:
        raise InputError(f"bins is {bins!r}; use a whole number from 1 to 10,000")
    edges = np.arange(1, bins) / bins
    return np.searchsorted(edges if binning == "width" else np.quantile(p, edges), p, side="left")


def reliability(
    probabilities: ArrayLike, outcomes: ArrayLike, bins: int = 10, binning: Binning = "width"
) -> Reliability:
    p, y = paired(probabilities, outcomes)
    numbers = bin_numbers(p, bins, binning)
    rows = np.bincount(numbers)
    used = rows > 0
    return Reliability(rows[used], *(np.bincount(numbers, values)[used] / rows[used] for values in (p, y)))


def ece(probabilities: ArrayLike, outcomes: ArrayLike, bins: int = 10, binning: Binning = "width") -> float:
    """Expected calibration error, over right-closed bins of equal width or of equal mass."""
    table = reliability(probabilities, outcomes, bins, binning)
    return float(np.average(table.gaps, weights=table.rows))


def mce(probabilities: ArrayLike, outcomes: ArrayLike, bins: int = 10) -> float:
    """Maximum calibration error: the largest gap in any equal-width bin."""
    return float(reliability(probabilities, outcomes, bins).gaps.max())


def brier(probabilities: ArrayLike, outcomes: ArrayLike) -> float:
    """Mean squared error."""
    p, y = paired(probabilities, outcomes)
    return float(np.mean((p - y) ** 2))


def log_losses(p: Floats, y: Floats) -> Floats:
    p = p.clip(LEAST_DOUBT, 1 - LEAST_DOUBT)
    return -(y * np.log(p) + (1 - y) * np.log1p(-p))


def log_loss(probabilities: ArrayLike, outcomes: ArrayLike) -> float:
    """Mean negative log-likelihood, in nats."""
    return float(log_losses(*paired(probabilities, outcomes)).mean())
