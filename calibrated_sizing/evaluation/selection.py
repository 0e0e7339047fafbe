"""Allowing for how many variants were tried."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints

_NORMAL = NormalDist()


def confidence_set(growths: Floats) -> Floats:
    """Each run's p-value of being among the best (Hansen, Lunde and Nason, 2011, by the largest t-statistic).

    A row of `growths` is a run's mean, then its means under shared bootstrap draws.
    """
    p_values = np.ones(len(growths))
    left = np.arange(len(growths))
    so_far = 0.0
    while len(left) > 1:
        behind = growths[left].mean(axis=0) - growths[left]
        noise = behind[:, 1:] - behind[:, :1]
        errors = np.sqrt((noise**2).mean(axis=1, keepdims=True))
        if errors.max() < 1e-14:
            break
        errors = np.maximum(errors, 1e-14)
        statistics = behind[:, 0] / errors[:, 0]
        so_far = max(so_far, np.mean((noise / errors).max(axis=0) >= statistics.max()))
        worst = statistics >= statistics.max() - 1e-9
        p_values[left[worst]] = so_far
        left = left[~worst]
    return p_values


def luckiest_sharpe(sharpes: Floats) -> float:
    """The expected best of this many Sharpe ratios with this spread, if none had any edge."""
    tried = len(sharpes)
    if tried < 2:
        return 0.0
    usual, tail = _NORMAL.inv_cdf(1 - 1 / tried), _NORMAL.inv_cdf(1 - 1 / (tried * math.e))
    return float(np.nan_to_num(sharpes).std(ddof=1) * ((1 - np.euler_gamma) * usual + np.euler_gamma * tail))


def deflated_sharpe(sharpe: float, luckiest: float, bars: int, skew: float, kurtosis: float) -> float:
    """The probability that a Sharpe ratio, for a bar, truly beats the luckiest (Bailey and Lopez de Prado, 2014)."""
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - luckiest) * math.sqrt((bars - 1) / variance)) if variance > 0 else math.nan


def overfitting_probability(growths: Floats) -> float:
    """How often the best variant on half of the periods is in the worse half of variants on the rest.

    `growths` has a row for each variant and an even number of periods (Bailey, Borwein, Lopez de Prado
    and Zhu, 2017). A tie counts as half.
    """
    periods = growths.shape[1]
    total = growths.sum(axis=1)
    below = []
    for chosen in combinations(range(periods), periods // 2):
        inside = growths @ np.isin(np.arange(periods), chosen)
        outside = total - inside
        gaps = outside - outside[inside.argmax()]
        below.append((1 + np.sign((gaps > 1e-12).sum() - (gaps < -1e-12).sum())) / 2)
    return float(np.mean(below))


def choose_walking_forward(growths: Floats, first: int) -> Ints:
    """For each period from `first`, the variant that had grown most before it."""
    return np.asarray(growths.cumsum(axis=1)[:, first - 1 : -1].argmax(axis=0))
