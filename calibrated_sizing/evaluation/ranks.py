"""Ranks within each row of a table, and the error of a mean over dates that are not independent."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.special import stdtr, stdtrit

from calibrated_sizing._support.compiled import Floats

_OVERLAPS_A_COSINE = 3  # at this period, overlapping returns still have 91% of their long-run variance
_FEWEST_COSINES = 2


class Estimate(NamedTuple):
    """A mean and its standard error, which has `freedom` degrees of freedom. The error is NaN if dates are too few."""

    mean: float
    error: float
    freedom: int

    @property
    def reach(self) -> float:
        """The 95% interval's half-width, in standard errors."""
        return float(stdtrit(self.freedom, 0.975))

    @property
    def low(self) -> float:
        return self.mean - self.reach * self.error

    @property
    def high(self) -> float:
        return self.mean + self.reach * self.error

    @property
    def p_value(self) -> float:
        """Two-sided, for a mean of zero."""
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))

    def row(self, name: str) -> dict[str, float]:
        return {name: self.mean, "error": self.error, f"{name}_low": self.low, f"{name}_high": self.high}


def estimate_mean(series: Floats, overlap: float) -> Estimate:
    """The mean of the values that are not NaN, of which `overlap` in a row may share a part of their returns.

    The variance is that of the series' slowest cosines, with Student's t for how few they are (Lazarus, Lewis, Stock
    and Watson, 2018, whose rule gives the most cosines). Newey and West's error is too small under a long overlap.
    """
    series = series[~np.isnan(series)]
    cosines = int(min(0.4 * len(series) ** (2 / 3), len(series) / (_OVERLAPS_A_COSINE * overlap)))
    if cosines < _FEWEST_COSINES:
        return Estimate(float(series.mean()) if len(series) else math.nan, math.nan, 0)
    return Estimate(float(series.mean()), slow_error(series, cosines), cosines)


def slow_error(series: Floats, cosines: int) -> float:
    """The standard error of the series' mean, judged by that many of its slowest cosines."""
    return math.sqrt(np.mean(dct(series, norm="ortho")[1 : cosines + 1] ** 2) / len(series))


class Ranked(NamedTuple):
    """A table and its ranks within each row. Ties share their mean rank, and a row's ranks are centred on zero."""

    values: Floats
    """NaN where missing."""
    ranks: Floats
    """Zero where missing, so that sums pass over them."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, _centred_ranks(values))

    @property
    def present(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def rows(self, wanted: slice) -> "Ranked":
        return Ranked(self.values[wanted], self.ranks[wanted])

    def among(self, wanted: NDArray[np.bool_]) -> "Ranked":
        """Without the other cells. Only the rows that lose one are ranked again."""
        changed = (self.present & ~wanted).any(axis=1)
        if not changed.any():
            return self
        values, ranks = np.where(wanted, self.values, np.nan), self.ranks.copy()
        ranks[changed] = _centred_ranks(values[changed])
        return Ranked(values, ranks)


def paired(left: Ranked, right: Ranked) -> tuple[Ranked, Ranked]:
    """Both, on the cells that both have."""
    return left.among(right.present), right.among(left.present)


def row_correlations(left: Floats, right: Floats) -> Floats:
    """Of centred ranks, Spearman's correlation in each row. NaN where either side does not vary."""
    cross, left_square, right_square = (
        np.einsum("ij,ij->i", one, other) for one, other in ((left, right), (left, left), (right, right))
    )
    return ratio(cross, np.sqrt(left_square * right_square))


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where `below` is not positive."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _centred_ranks(values: Floats) -> Floats:
    missing, width = np.isnan(values), values.shape[1]
    # NumPy's vectorised sort gives way to a slower one if it meets a NaN, so gaps sort last as infinity.
    filled = np.where(missing, np.inf, values.clip(max=np.finfo(float).max))
    order = filled.argsort(axis=1)
    order += width * np.arange(len(values))[:, None]
    ordered = filled.ravel()[order]
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) | (ordered[:, 1:] == np.inf)
    ranks = np.empty(values.shape)
    if is_first.all():
        ranks.ravel()[order] = np.arange(width)
    else:
        firsts = np.flatnonzero(is_first)
        ties = np.diff(firsts, append=values.size)
        ranks.ravel()[order.ravel()] = np.repeat(firsts % width + (ties - 1) / 2, ties)
    ranks -= (width - missing.sum(axis=1, keepdims=True) - 1) / 2
    ranks[missing] = 0
    return ranks
