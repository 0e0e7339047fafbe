"""The symbols' correlation, from past returns in units of their own volatility.

A symbol with no return at a step (a holiday, a late start) is given the one that the average correlation
would predict, with that prediction's variance. So the matrix stays positive definite, and a newcomer
starts out as correlated as the others are.
"""

import math

import numpy as np

from calibrated_sizing.bars import end_of_step
from calibrated_sizing.compiled import Floats, Ints, Record, Records, compiled, inlined, record
from calibrated_sizing.errors import InputError

MOST_SYMBOLS = 3000

_STATE = record(floats="average steps started")
_MEMORY, _LARGEST_SHOCK = 400, 4.0
_PRIOR_AVERAGE, _PRIOR_STEPS = 0.5, 20
_TOWARD_IDENTITY = 0.05  # keeps a hedge between near-duplicates from looking free of risk


class Correlation:
    def __init__(self, symbols: int) -> None:
        if symbols > MOST_SYMBOLS:
            raise InputError(
                f"there are {symbols:,} symbols, and correlations are kept for at most {MOST_SYMBOLS:,}; "
                "set `joint: false` and no `max_volatility`"
            )
        self.state = np.zeros(1, _STATE)
        self.state["average"] = _PRIOR_AVERAGE
        self.products = np.zeros((symbols, symbols))
        self.has_started = np.zeros(symbols)

    def advance(self, bars: Records, volatility: Floats) -> None:
        _advance(self.state, self.products, self.has_started, bars, volatility)

    def among(self, symbols: Ints) -> Floats:
        matrix = np.empty((len(symbols), len(symbols)))
        fill_matrix(self.state, self.products, symbols, matrix)
        return matrix


@compiled
def _advance(state: Records, products: Floats, has_started: Floats, bars: Records, volatility: Floats) -> None:
    start = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        learn_step(state, products, has_started, bars, volatility, start, end)
        start = end


@compiled
def learn_step(
    state: Records, products: Floats, has_started: Floats, bars: Records, volatility: Floats, start: int, end: int
) -> None:
    s, shocks = state[0], np.full(len(products), np.nan)
    present = total = square = 0.0
    for row in range(start, end):
        if math.isfinite(volatility[row, 2]):
            symbol, shock = bars[row].symbol, min(max(volatility[row, 2], -_LARGEST_SHOCK), _LARGEST_SHOCK)
            s.started += 1 - has_started[symbol]
            shocks[symbol], has_started[symbol] = shock, 1.0
            present, total, square = present + 1, total + shock, square + shock * shock
    if present < 2:
        return
    s.steps += 1
    s.average += ((total**2 - square) / (present * (present - 1)) - s.average) / (min(s.steps, _MEMORY) + _PRIOR_STEPS)
    rate, average = 1 / min(s.steps, _MEMORY), _average(s)
    explained = average * present / (1 + (present - 1) * average)
    missing = np.isnan(shocks)
    for i in range(len(shocks)):
        shocks[i] = explained * total / present if missing[i] else shocks[i]
    for i in range(len(shocks)):
        line, scaled = products[i], rate * shocks[i]
        for j in range(len(shocks)):
            line[j] = (1 - rate) * line[j] + scaled * shocks[j]
        if missing[i]:
            for j in range(len(shocks)):
                line[j] += rate * ((1.0 if i == j else average * missing[j]) - average * explained * missing[j])


@inlined
def _average(s: Record) -> float:
    return float(min(max(s.average, 0.0), 0.95))


@compiled
def fill_matrix(state: Records, products: Floats, symbols: Ints, matrix: Floats) -> None:
    """The correlations among `symbols`, shrunk toward their average by more when steps are few for so many."""
    s, scales = state[0], np.zeros(len(symbols))
    trust = min(s.steps, 2 * _MEMORY) / (min(s.steps, 2 * _MEMORY) + s.started + _PRIOR_STEPS)
    for i in range(len(symbols)):
        variance = products[symbols[i], symbols[i]]
        scales[i] = math.sqrt((1 - _TOWARD_IDENTITY) * trust / variance) if variance > 0 else 0.0
    common = (1 - _TOWARD_IDENTITY) * (1 - trust) * _average(s)
    for i in range(len(symbols)):
        line = products[symbols[i]]
        for j in range(len(symbols)):
            matrix[i, j] = common + scales[i] * scales[j] * line[np.uint64(symbols[j])]
        matrix[i, i] = 1.0
