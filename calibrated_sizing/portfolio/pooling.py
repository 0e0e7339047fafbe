"""Each symbol's edge, shrunk toward the pool's as far as their measured spread allows (empirical Bayes).

A symbol's slope is measured on one-bar returns, which do not overlap, and on the part of them that the other symbols'
returns leave unexplained.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.portfolio.correlation import CorrelationState, decorrelate
from calibrated_sizing.portfolio.paper import RIDGE, Paper

_MEMORY = 5000  # bars; differences between symbols are weaker than the pool's edge, and need longer
_NOISE_MEMORY = 250


@compiled
def weigh_symbols(papers: Records[Paper], state: Records[CorrelationState], products: Floats, is_joint: bool) -> None:
    """Learn the moves of the symbols that were `exposed`, and set every symbol's `gain`."""
    moved = np.array([i for i in range(len(papers)) if papers[i].exposed != 0], np.int64)
    if len(moved) == 0:
        return
    score = information = 0.0
    for paper in papers:
        score += paper.score
        information += paper.information
    pool = score / information if information > 0 else 0.0
    residuals = np.empty((1, len(moved)))
    for j in range(len(moved)):
        residuals[0, j] = papers[moved[j]].move - pool * papers[moved[j]].exposed
    if is_joint:
        decorrelate(state, products, moved, RIDGE, residuals)
    for j in range(len(moved)):
        _learn_slope(papers[moved[j]], residuals[0, j], pool)
    if information > 0:
        _set_gains(papers, pool, information)


@inlined
def _learn_slope(paper: Paper, residual: float, pool: float) -> None:
    """`score` over `information` is the symbol's own slope; `residual` is what the `pool`'s slope left of its move."""
    paper.noise += (residual**2 - paper.noise) / _NOISE_MEMORY
    information = paper.exposed**2 * paper.noise
    paper.score += paper.exposed * residual + pool * information - paper.score / _MEMORY
    paper.information += information - paper.information / _MEMORY
    paper.exposed = 0.0


@inlined
def _set_gains(papers: Records[Paper], pool: float, information: float) -> None:
    """To each slope's posterior mean, from 0 up, scaled to a root mean square of 1.

    The variance between slopes is DerSimonian and Laird's (1986), from Cochran's statistic.
    """
    excess = 0.0
    for paper in papers:
        if paper.information > 0:
            excess += (paper.score - pool * paper.information) ** 2 / paper.information - 1
    between = max(excess, 0.0) / information
    level = max(pool, 1 / math.sqrt(information))  # whether the pool has an edge is for the track record to say
    square = 0.0
    for paper in papers:
        own = between * (paper.score - pool * paper.information) / (1 + between * paper.information)
        paper.gain = max(level + own, 0.0)
        square += paper.gain**2 * paper.information / information
    for paper in papers:
        paper.gain = paper.gain / math.sqrt(square) if square > 0 else 1.0
