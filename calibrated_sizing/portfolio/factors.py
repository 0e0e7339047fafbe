"""A factor model of the symbols' correlation, whose memory and time a step grow only as fast as their number.

The factors are the leading principal components of the shocks. Steps are gathered in batches, and each batch is merged
with the factors so far, of which the strongest are kept: an incremental, truncated singular value decomposition.
Batches are counted in steps, so they do not depend on how the bars are split into chunks.

A model has a row for each symbol: its part in each factor, the batch's shocks, their sum of squares, and its variance.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined, summing

FACTORS, BATCH = 20, 20
_MERGED = FACTORS + BATCH
_SQUARES, _VARIANCE, COLUMNS = range(_MERGED, _MERGED + 3)

_MOST_SWEEPS = 30


def from_products(products: Floats) -> Floats:
    """The model closest to a full matrix of mean products."""
    variances, directions = np.linalg.eigh(products)
    model = np.zeros((len(products), COLUMNS))
    model[:, :FACTORS] = directions[:, -FACTORS:] * np.sqrt(np.maximum(variances[-FACTORS:], 0.0))
    model[:, _VARIANCE] = products.diagonal()
    return model


@compiled
def learn_factors(model: Floats, shocks: Floats, doubts: Floats, steps: int, memory: int) -> None:
    """Take in step number `steps`, counted from 1. `doubts` are the variances of the shocks that were guessed."""
    slot = (steps - 1) % BATCH
    for i in range(len(model)):
        model[i, FACTORS + slot] = shocks[i]
        model[i, _SQUARES] += shocks[i] ** 2 + doubts[i]
    if slot == BATCH - 1:
        _merge_batch(model, BATCH / min(steps, memory))


@summing
def _merge_batch(model: Floats, rate: float) -> None:
    """Give the batch the share `rate` of the whole, and keep the strongest factors of the two together."""
    gram = np.zeros((_MERGED, _MERGED))
    line = np.empty(_MERGED)
    for i in range(len(model)):
        model[i, _VARIANCE] += rate * (model[i, _SQUARES] / BATCH - model[i, _VARIANCE])
        model[i, _SQUARES] = 0.0
        for a in range(_MERGED):
            model[i, a] *= math.sqrt(1 - rate) if a < FACTORS else math.sqrt(rate / BATCH)
            line[a] = model[i, a]
        for a in range(_MERGED):
            for b in range(_MERGED):
                gram[a, b] += line[a] * line[b]
    directions = _strongest_directions(gram)
    for i in range(len(model)):
        for a in range(_MERGED):
            line[a] = model[i, a]
        for factor in range(FACTORS):
            total = 0.0
            for a in range(_MERGED):
                total += directions[factor, a] * line[a]
            model[i, factor] = total


@compiled
def _strongest_directions(gram: Floats) -> Floats:
    """The leading eigenvectors of `gram`, one a row, by Jacobi's rotations. It is overwritten."""
    size = len(gram)
    vectors = np.zeros((size, size))
    negligible = 0.0
    for a in range(size):
        vectors[a, a] = 1.0
        negligible += 1e-13 * gram[a, a]
    for _ in range(_MOST_SWEEPS):
        turns = 0
        for a in range(size):
            for b in range(a):
                if abs(gram[a, b]) > negligible:
                    angle = math.atan(2 * gram[a, b] / (gram[a, a] - gram[b, b])) / 2
                    _turn(gram, a, b, angle)
                    _turn(gram.T, a, b, angle)
                    _turn(vectors, a, b, angle)
                    turns += 1
        if turns == 0:
            break
    leading = np.empty((FACTORS, size))
    for factor in range(FACTORS):
        best = 0
        for a in range(size):
            best = a if gram[a, a] > gram[best, best] else best
        gram[best, best] = -np.inf
        for a in range(size):
            leading[factor, a] = vectors[best, a]
    return leading


@inlined
def _turn(matrix: Floats, a: int, b: int, angle: float) -> None:
    """Rotate rows `a` and `b` into each other."""
    cosine, sine = math.cos(angle), math.sin(angle)
    for j in range(matrix.shape[1]):
        first = matrix[a, j]
        matrix[a, j] = cosine * first + sine * matrix[b, j]
        matrix[b, j] = cosine * matrix[b, j] - sine * first


@compiled
def loadings_among(model: Floats, symbols: Ints, trust: float, common: float) -> Floats:
    """Loadings whose products are `trust` times the model's correlations among `symbols`, plus `common`."""
    loadings = np.empty((len(symbols), FACTORS + 1))
    for i in range(len(symbols)):
        variance = model[symbols[i], _VARIANCE]
        scale = math.sqrt(trust / variance) if variance > 0 else 0.0
        for factor in range(FACTORS):
            loadings[i, factor] = scale * model[symbols[i], factor]
        loadings[i, FACTORS] = math.sqrt(common)
    return loadings


@compiled
def as_matrix(loadings: Floats) -> Floats:
    """The correlations that `loadings` stand for."""
    matrix = np.zeros((len(loadings), len(loadings)))
    for i in range(len(loadings)):
        for j in range(len(loadings)):
            for factor in range(loadings.shape[1]):
                matrix[i, j] += loadings[i, factor] * loadings[j, factor]
        matrix[i, i] = 1.0
    return matrix


@summing
def without_factors(loadings: Floats, ridge: float, values: Floats) -> Floats:
    """`decorrelate` for loadings, by Woodbury's identity: each value less its fit on the factors, over its own
    variance."""
    count, factors = loadings.shape
    precisions, fit, gram = np.empty(count), np.zeros(factors), np.zeros((factors, factors))
    for i in range(count):
        shared = 0.0
        for a in range(factors):
            shared += loadings[i, a] ** 2
        precisions[i] = 1 / (1 - (1 - ridge) * shared)
        for a in range(factors):
            scaled = precisions[i] * loadings[i, a]
            fit[a] += scaled * values[i]
            for b in range(factors):
                gram[a, b] += scaled * loadings[i, b]
    for a in range(factors):
        gram[a, a] += 1 / (1 - ridge)
    _eliminate(gram, fit)
    answer = np.empty(count)
    for i in range(count):
        fitted = 0.0
        for a in range(factors):
            fitted += loadings[i, a] * fit[a]
        answer[i] = precisions[i] * (values[i] - fitted)
    return answer


@inlined
def _eliminate(matrix: Floats, values: Floats) -> None:
    """Replace `values` by the inverse of `matrix` times them. It is positive definite, so no pivot is needed."""
    size = len(values)
    for a in range(size):
        for b in range(size):
            if b != a:
                ratio = matrix[b, a] / matrix[a, a]
                values[b] -= ratio * values[a]
                for c in range(a, size):
                    matrix[b, c] -= ratio * matrix[a, c]
    for a in range(size):
        values[a] /= matrix[a, a]
