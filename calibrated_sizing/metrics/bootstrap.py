"""A paired block bootstrap of several runs' returns.

Time is cut into blocks, long enough to hold overlapping trades and spells of volatility. Every run is
resampled with the same draws of blocks, so the luck that they share cancels in their differences.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from calibrated_sizing.compiled import Floats, Ints, Records, compiled, record

BLOCK = record(floats="bars total square log_total highest lowest drawdown")
"""Sums of a block's returns, and the extremes of its log equity from 0."""

DRAWS, LEAST_BLOCKS = 2000, 8
_RUINED = -1 + 1e-9


class Difference(NamedTuple):
    """With its 95% interval, and the two-sided p-value of its being zero."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


class Resampled(NamedTuple):
    """One figure for the returns as they were, then one for each draw. Rates are for a bar."""

    log_growth: Floats
    sharpe: Floats
    max_drawdown: Floats


def block_edges(bars: int, trade_bars: float) -> Ints:
    blocks = max(int(bars // max(math.sqrt(bars), 4 * trade_bars, 1)), 1)
    return np.linspace(0, bars, blocks + 1).astype(np.int64)


@compiled
def summarise_blocks(returns: Floats, edges: Ints) -> Records:
    blocks = np.zeros(len(edges) - 1, BLOCK)
    for b in range(len(blocks)):
        level = highest = lowest = below_peak = 1.0
        total = square = 0.0
        for i in range(edges[b], edges[b + 1]):
            level *= 1 + max(returns[i], _RUINED)
            highest, lowest = max(highest, level), min(lowest, level)
            total, square, below_peak = total + returns[i], square + returns[i] ** 2, min(below_peak, level / highest)
        block = blocks[b]
        block.bars, block.total, block.square, block.log_total = edges[b + 1] - edges[b], total, square, math.log(level)
        block.highest, block.lowest, block.drawdown = math.log(highest), math.log(lowest), -math.log(below_peak)
    return blocks


class Bootstrap:
    def __init__(self, bars: int, trade_bars: float) -> None:
        self.edges = block_edges(bars, trade_bars)
        self.blocks = len(self.edges) - 1
        self._draws = np.random.default_rng(0).integers(self.blocks, size=(1 + DRAWS, self.blocks))
        self._draws[0] = np.arange(self.blocks)

    def resample(self, returns: Floats) -> Resampled:
        return Resampled(*_resample(summarise_blocks(returns, self.edges), self._draws))

    def difference(self, first: Floats, second: Floats) -> Difference:
        """For figures that are near enough to means: Student's interval on the draws' spread."""
        value, drawn, freedom = float(first[0] - second[0]), (first - second)[1:], self.blocks - 1
        if self.blocks < LEAST_BLOCKS:
            return Difference(value)
        error = float(drawn.std()) * math.sqrt(self.blocks / freedom)
        if error == 0:
            return Difference(value, value, value, float(value == 0))
        reach = float(stdtrit(freedom, 0.975)) * error
        return Difference(value, value - reach, value + reach, float(2 * stdtr(freedom, -abs(value) / error)))

    def skewed_difference(self, first: Floats, second: Floats) -> Difference:
        """For drawdowns: the draws' own percentiles."""
        value, drawn = float(first[0] - second[0]), (first - second)[1:]
        if self.blocks < LEAST_BLOCKS:
            return Difference(value)
        low, high = np.quantile(drawn, [0.025, 0.975]).tolist()
        return Difference(value, low, high, min(2 * min((drawn <= 0).mean(), (drawn >= 0).mean()), 1.0))


@compiled
def _resample(blocks: Records, draws: Ints) -> Floats:
    figures = np.empty((3, len(draws)))
    for d in range(len(draws)):
        bars = total = square = level = peak = drawdown = 0.0
        for b in draws[d]:
            block = blocks[b]
            drawdown = max(drawdown, block.drawdown, peak - level - block.lowest)
            peak, level = max(peak, level + block.highest), level + block.log_total
            bars, total, square = bars + block.bars, total + block.total, square + block.square
        variance = (square - total * total / bars) / (bars - 1)
        figures[0, d], figures[2, d] = level / bars, -math.expm1(-drawdown)
        figures[1, d] = total / bars / math.sqrt(variance) if variance > 0 else 0.0
    return figures
