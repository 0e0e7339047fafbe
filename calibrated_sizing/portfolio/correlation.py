"""The symbols' correlation, from past returns in units of their own volatility.

A symbol with no return in a round (a holiday, a late start) is given the one that the average correlation
would predict, with that prediction's variance. So the matrix stays positive definite, and a newcomer
starts out as correlated as the others are.

Many symbols get a factor model in place of the matrix. Either is held in one array, which is square only if it is the
matrix. Other modules leave that difference to the functions here, but for the joint solve's inner loop.
"""

import math

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined, summing
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.data.bars import Bar, end_of_step
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.portfolio.factors import (
    BATCH,
    COLUMNS,
    FACTORS,
    as_matrix,
    learn_factors,
    loadings_among,
    without_factors,
)

MOST_IN_FULL = 1000
"""More symbols than this get the factor model. benchmarks/factors.py compares the two."""

_MEMORY, _LARGEST_SHOCK = 400, 4.0
_PRIOR_AVERAGE, _PRIOR_STEPS = 0.5, 20
_MOST_PASSES = 20
_TOWARD_IDENTITY = 0.05  # keeps a hedge between near-duplicates from looking free of risk


class CorrelationState(Record):
    average: float
    """The mean product of two symbols' shocks."""
    steps: float
    started: float
    """How many symbols have had a return."""
    waiting: int
    """How many have one in the round still open."""
    first_time: int
    time: int
    rounds: int
    """Of the first and the last shock, and how many rounds have closed in between."""


class LastShock(Record):
    has_started: float
    shock: float
    """Its shock in the round still open, or NaN."""


class Correlation(Stateful):
    """`products` holds the fading mean of each pair's shocks multiplied together, or a factor model of that."""

    SAVED = ("state", "products", "last_shocks")

    def __init__(self, symbols: int) -> None:
        self.state = CorrelationState.one(average=_PRIOR_AVERAGE)
        self.products = np.zeros((symbols, symbols if symbols <= MOST_IN_FULL else COLUMNS))
        self.last_shocks = LastShock.one(shock=np.nan).repeat(symbols)

    def learn(self, bars: Records[Bar], risks: Records[BarRisk]) -> None:
        if len(self.products) > 1:
            _learn_steps(*self.arrays, bars, risks)

    @property
    def arrays(self) -> tuple[Records[CorrelationState], Floats, Records[LastShock]]:
        return self.state, self.products, self.last_shocks


@compiled
def _learn_steps(
    state: Records[CorrelationState],
    products: Floats,
    last_shocks: Records[LastShock],
    bars: Records[Bar],
    risks: Records[BarRisk],
) -> None:
    """`learn_step` for each step of these bars."""
    start = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        learn_step(state, products, last_shocks, bars[start:end], risks[start:end])
        start = end


@compiled
def learn_step(
    states: Records[CorrelationState],
    products: Floats,
    last_shocks: Records[LastShock],
    bars: Records[Bar],
    risks: Records[BarRisk],
) -> None:
    """Take in the shocks of one step's bars, which are known at its close.

    A round of shocks is learned once every symbol has one, or one has another, or the market has paused for half a
    round. So symbols that close at different times are still compared, day with day.
    """
    state = states[0]
    rows = [row for row in range(len(bars)) if math.isfinite(risks[row].shock)]
    if len(rows) == 0:
        return
    if state.rounds == state.waiting == 0:
        state.first_time = bars[0].time
    elif state.waiting and 2 * state.rounds * (bars[0].time - state.time) > bars[0].time - state.first_time:
        _learn_round(state, products, last_shocks)
    state.time = bars[0].time
    for row in rows:
        if not math.isnan(last_shocks[bars[row].symbol].shock):
            _learn_round(state, products, last_shocks)
    for row in rows:
        last = last_shocks[bars[row].symbol]
        last.shock = min(max(risks[row].shock, -_LARGEST_SHOCK), _LARGEST_SHOCK)
        state.started += 1 - last.has_started
        last.has_started = 1.0
        state.waiting += 1
    if state.waiting >= max(state.started, 2):
        _learn_round(state, products, last_shocks)


@compiled
def _learn_round(state: CorrelationState, products: Floats, last_shocks: Records[LastShock]) -> None:
    """Learn the shocks that wait in `last_shocks`, and start another round."""
    shocks = np.empty(len(last_shocks))
    present = total = square = 0.0
    for number in range(len(last_shocks)):
        shocks[number] = last_shocks[number].shock
        last_shocks[number].shock = np.nan
        if not math.isnan(shocks[number]):
            present += 1
            total += shocks[number]
            square += shocks[number] * shocks[number]
    state.waiting = 0
    state.rounds += 1
    if present < 2:
        return
    state.steps += 1
    mean_product = (total**2 - square) / (present * (present - 1))
    state.average += (mean_product - state.average) / (min(state.steps, _MEMORY) + _PRIOR_STEPS)
    rate = 1 / min(state.steps, _MEMORY)
    average = _average(state)
    explained = average * present / (1 + (present - 1) * average)
    missing = np.isnan(shocks)
    for i in range(len(shocks)):
        shocks[i] = explained * total / present if missing[i] else shocks[i]
    if not is_matrix(products):
        learn_factors(products, shocks, (1 - average * explained) * missing, int(state.steps), _MEMORY)
        return
    for i in range(len(shocks)):
        line = products[i]
        scaled = rate * shocks[i]
        for j in range(len(shocks)):
            line[j] = (1 - rate) * line[j] + scaled * shocks[j]
        if missing[i]:
            for j in range(len(shocks)):
                line[j] += rate * ((1.0 if i == j else average * missing[j]) - average * explained * missing[j])


@inlined
def is_matrix(correlation: Floats) -> bool:
    """Whether it has an entry for each pair of symbols, as opposed to one for each symbol and factor."""
    return bool(correlation.shape[0] == correlation.shape[1])


@inlined
def _average(state: CorrelationState) -> float:
    """The average correlation, kept where the matrix that it implies is positive definite."""
    return min(max(state.average, 0.0), 0.95)


@compiled
def correlation_among(states: Records[CorrelationState], products: Floats, symbols: Ints) -> Floats:
    """The correlations among `symbols`, shrunk toward their average by more when steps are few for so many.

    They are a matrix, or each symbol's loadings on factors: use them through `times`.
    """
    state = states[0]
    if not is_matrix(products):
        return _from_factors(state, products, symbols)
    common, scales = _shrinkage(state, products, symbols)
    matrix = np.empty((len(symbols), len(symbols)))
    for i in range(len(symbols)):
        line = products[symbols[i]]
        for j in range(len(symbols)):
            matrix[i, j] = common + scales[i] * scales[j] * line[np.uint64(symbols[j])]
        matrix[i, i] = 1.0
    return matrix


@compiled
def pull_of(states: Records[CorrelationState], products: Floats, symbols: Ints, free: int, risks: Floats) -> Floats:
    """For each of the first `free` symbols: the later ones' `risks`, each times its correlation with it."""
    if not is_matrix(products):
        return times(correlation_among(states, products, symbols), risks)
    common, scales = _shrinkage(states[0], products, symbols)
    pulls = np.zeros(free)
    for i in range(free):
        line = products[symbols[i]]
        for j in range(free, len(symbols)):
            pulls[i] += (common + scales[i] * scales[j] * line[np.uint64(symbols[j])]) * risks[j]
    return pulls


@inlined
def _shrinkage(state: CorrelationState, products: Floats, symbols: Ints) -> tuple[float, Floats]:
    """Two symbols' correlation is the first of these, plus their mean product times their scales."""
    steps = min(state.steps, 2 * _MEMORY)
    trust = steps / (steps + state.started + _PRIOR_STEPS)
    scales = np.zeros(len(symbols))
    for i in range(len(symbols)):
        variance = products[symbols[i], symbols[i]]
        scales[i] = math.sqrt((1 - _TOWARD_IDENTITY) * trust / variance) if variance > 0 else 0.0
    return (1 - _TOWARD_IDENTITY) * (1 - trust) * _average(state), scales


@inlined
def _from_factors(state: CorrelationState, model: Floats, symbols: Ints) -> Floats:
    """A symbol has only its loadings to learn, so trust comes as fast however many others there are."""
    steps = min(state.steps - state.steps % BATCH, 2 * _MEMORY)
    trust = steps / (steps + FACTORS + _PRIOR_STEPS)
    common = (1 - _TOWARD_IDENTITY) * (1 - trust) * _average(state)
    loadings = loadings_among(model, symbols, (1 - _TOWARD_IDENTITY) * trust, common)
    return loadings if len(symbols) > loadings.shape[1] else as_matrix(loadings)


@summing
def times(correlation: Floats, values: Floats) -> Floats:
    """`correlation` times `values`. With fewer columns than rows, it holds each symbol's loadings on factors."""
    count, columns = correlation.shape
    image = np.zeros(count)
    if is_matrix(correlation):
        for i in range(count):
            total = 0.0
            for j in range(count):
                total += correlation[i, j] * values[j]
            image[i] = total
        return image
    exposures = np.zeros(columns)
    for i in range(count):
        for factor in range(columns):
            exposures[factor] += correlation[i, factor] * values[i]
    for i in range(count):
        total = values[i]
        for factor in range(columns):
            total += correlation[i, factor] * (exposures[factor] - correlation[i, factor] * values[i])
        image[i] = total
    return image


@compiled
def decorrelate(states: Records[CorrelationState], products: Floats, symbols: Ints, ridge: float, rows: Floats) -> None:
    """Multiply each of `rows` by the inverse of (1 - ridge) times the `symbols`' correlation + `ridge` I, to about 1%.

    The ridge leaves few distinct eigenvalues, so conjugate gradients need a few passes and no factorisation.
    """
    if is_matrix(products):
        common, scales = _shrinkage(states[0], products, symbols)
        _solve_in_place(products, symbols, (1 - ridge) * common, math.sqrt(1 - ridge), scales, rows)
        return
    loadings = _from_factors(states[0], products, symbols)
    if is_matrix(loadings):
        _solve_in_place(loadings, np.arange(len(symbols)), 0.0, math.sqrt(1 - ridge), np.ones(len(symbols)), rows)
        return
    for row in rows:
        answer = without_factors(loadings, ridge, row)
        for i in range(len(row)):
            row[i] = answer[i]


@summing
def _solve_in_place(products: Floats, symbols: Ints, common: float, share: float, scales: Floats, rows: Floats) -> None:
    """The matrix has ones on its diagonal, and elsewhere `common` plus the product times both scales at this `share`.

    It is never built, and all the rows share each pass over half of `products`: reading it is the main cost.
    """
    systems, count = rows.shape
    rest, way, image = rows.copy(), rows.copy(), np.empty((systems, count))
    scaled, pulls = np.zeros((systems, len(products))), np.zeros((systems, len(products)))
    left, enough, sums = np.zeros(systems), np.zeros(systems), np.zeros(systems)
    for r in range(systems):
        for i in range(count):
            left[r] += rest[r, i] ** 2
            rows[r, i] = 0.0
        enough[r] = 1e-4 * left[r]
    for _ in range(_MOST_PASSES):
        unsolved = 0
        for r in range(systems):
            unsolved += left[r] > enough[r]
            sums[r] = 0.0
            for i in range(count):
                scaled[r, symbols[i]] = share * scales[i] * way[r, i]
                pulls[r, symbols[i]] = 0.0
                sums[r] += way[r, i]
        for i in range(count if unsolved else 0):
            own = symbols[i]
            for r in range(systems):
                _pull_both_ways(products[own], own if left[r] > enough[r] else 0, scaled[r], pulls[r])
        for r in range(systems):
            for i in range(count):
                image[r, i] = way[r, i] + common * (sums[r] - way[r, i]) + share * scales[i] * pulls[r, symbols[i]]
            if left[r] > enough[r]:
                left[r] = _conjugate_step(rows[r], rest[r], way[r], image[r], left[r])
        if not unsolved:
            return


@summing
def _pull_both_ways(line: Floats, own: int, values: Floats, pulls: Floats) -> None:
    """Add what one row of a symmetric matrix, up to its diagonal at `own`, gives to its product with `values`."""
    total, value = 0.0, values[own]
    for j in range(own):
        total += line[j] * values[j]
        pulls[j] += line[j] * value
    pulls[own] += total


@summing
def _conjugate_step(answer: Floats, rest: Floats, way: Floats, image: Floats, before: float) -> float:
    """Go along `way`, whose `image` under the matrix is known. Returns the sum of squares of the `rest`."""
    curvature = left = 0.0
    for i in range(len(way)):
        curvature += way[i] * image[i]
    for i in range(len(way)):
        answer[i] += before / curvature * way[i]
        rest[i] -= before / curvature * image[i]
        left += rest[i] ** 2
    for i in range(len(way)):
        way[i] = rest[i] + left / before * way[i]
    return left
