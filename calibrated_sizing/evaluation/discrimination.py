"""Beyond binned errors: discrimination, the smooth ECE, and what chance alone would show."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct
from scipy.optimize import brentq, isotonic_regression
from scipy.special import betaincinv

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing.evaluation.reliability import Reliability

_MESH = 4096


def accuracy(p: Floats, y: Floats) -> float:
    """Over the rows that were not ties; a probability of exactly a half counts as a call of 1."""
    decided = y != 0.5
    return float(np.mean((p[decided] >= 0.5) == (y[decided] > 0.5))) if decided.any() else np.nan


def auc(p: Floats, y: Floats) -> float:
    """The chance that a win was given more than a loss."""
    wins, losses = np.sort(p[y > 0.5]), np.sort(p[y < 0.5])
    if not (len(wins) and len(losses)):
        return np.nan
    return float((losses.searchsorted(wins, "left") + losses.searchsorted(wins, "right")).mean() / 2 / len(losses))


class BrierParts(NamedTuple):
    """The Brier score is exactly miscalibration - resolution + uncertainty."""

    miscalibration: float
    resolution: float
    uncertainty: float


def brier_parts(p: Floats, y: Floats) -> BrierParts:
    """From an isotonic fit, which needs no bins (Dimitriadis, Gneiting and Jordan, 2021)."""
    _, groups, rows = np.unique(p, return_inverse=True, return_counts=True)
    best = isotonic_regression(np.bincount(groups, y) / rows, weights=rows).x[groups]
    score, best_score, uncertainty = np.mean((p - y) ** 2), np.mean((best - y) ** 2), y.var()
    return BrierParts(float(score - best_score), float(uncertainty - best_score), float(uncertainty))


def smooth_ece(p: Floats, y: Floats) -> float:
    """The error under a reflected Gaussian kernel whose width equals it (Blasiok and Nakkiran, 2024)."""
    cells = np.minimum((p * _MESH).astype(np.int64), _MESH - 1)
    # Reflecting at both ends makes smoothing a product in the cosine basis.
    spectrum, frequencies = dct(np.bincount(cells, y - p, _MESH) / len(p)), np.pi * np.arange(_MESH)

    def excess(width: float) -> float:
        return float(np.abs(idct(spectrum * np.exp(-((width * frequencies) ** 2) / 2))).sum() - width)

    return float(brentq(excess, 0.0, 1.0 + 1e-9, xtol=1e-8))


def noise_floor(table: Reliability, overlap: float = 1.0) -> tuple[float, float]:
    """The mean and 95th percentile of the ECE that a perfectly calibrated model would show in these bins."""
    independent = np.maximum(np.rint(table.rows / overlap), 1).astype(np.int64)
    draws = np.random.default_rng(0).binomial(independent, table.probability.clip(0, 1), (2000, len(independent)))
    errors = np.average(np.abs(draws / independent - table.probability), axis=1, weights=table.rows)
    return float(errors.mean()), float(np.quantile(errors, 0.95))


def outcome_bands(table: Reliability, overlap: float = 1.0) -> tuple[Floats, Floats]:
    """A 95% Jeffreys interval for each bin's true frequency."""
    wins, losses = table.outcome * table.rows / overlap, (1 - table.outcome) * table.rows / overlap
    low, high = (betaincinv(wins + 0.5, losses + 0.5, level) for level in (0.025, 0.975))
    return np.minimum(low, table.outcome), np.maximum(high, table.outcome)
