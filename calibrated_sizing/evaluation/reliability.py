"""How well probabilities match outcomes. Outcomes are 1, 0, or 0.5 for a tie; NaN rows are skipped."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.data.arrays import as_shares
from calibrated_sizing.signals.logits import LEAST_DOUBT

Binning = Literal["width", "mass"]

_FEW_BINS = 50  # for which a pass for each edge is quicker than a search


class Reliability(NamedTuple):
    """The bins that hold any rows: how many, their mean probability and their mean outcome."""

    rows: Ints
    probability: Floats
    outcome: Floats

    @property
    def gaps(self) -> Floats:
        return np.abs(self.probability - self.outcome)

    @property
    def ece(self) -> float:
        return float(np.average(self.gaps, weights=self.rows))

    @property
    def mce(self) -> float:
        return float(self.gaps.max())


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
    shares = np.arange(1, bins) / bins
    edges = shares if binning == "width" else np.quantile(p, shares)
    if bins > _FEW_BINS:
        return np.searchsorted(edges, p, side="left")
    return sum((p > edge for edge in edges), np.zeros(p.shape, np.int8)).astype(np.int64)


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
    return reliability(probabilities, outcomes, bins, binning).ece


def mce(probabilities: ArrayLike, outcomes: ArrayLike, bins: int = 10) -> float:
    """Maximum calibration error: the largest gap in any equal-width bin."""
    return reliability(probabilities, outcomes, bins).mce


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
