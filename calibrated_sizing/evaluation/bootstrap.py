"""A paired block bootstrap of several runs' returns.

Time is cut into blocks, long enough to hold overlapping trades and spells of volatility. Every run is
resampled with the same draws of blocks, so the luck that they share cancels in their differences.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from calibrated_sizing._support.compiled import Floats, Ints, compiled
from calibrated_sizing._support.records import Record, Records

DRAWS, LEAST_BLOCKS = 2000, 8
_RUINED = -1 + 1e-9


class Block(Record):
    """One stretch of returns."""

    bars: float
    total: float
    square: float
    log_total: float
    """Sums of its returns, their squares and its log returns."""
    highest: float
    lowest: float
    drawdown: float
    """Of its log equity, which starts at 0."""


_BLOCK = Block.DTYPE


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
def summarise_blocks(returns: Floats, edges: Ints) -> Records[Block]:
    """A block for the simple `returns` between each two `edges`."""
    blocks: Records[Block] = np.zeros(len(edges) - 1, _BLOCK)  # type: ignore[assignment]
    for b in range(len(blocks)):
        level = highest = lowest = below_peak = 1.0
        total = square = 0.0
        for i in range(edges[b], edges[b + 1]):
            level *= 1 + max(returns[i], _RUINED)
            highest = max(highest, level)
            lowest = min(lowest, level)
            below_peak = min(below_peak, level / highest)
            total += returns[i]
            square += returns[i] ** 2
        block = blocks[b]
        block.bars = edges[b + 1] - edges[b]
        block.total = total
        block.square = square
        block.log_total = np.log(level)
        block.highest = np.log(highest)
        block.lowest = np.log(lowest)
        block.drawdown = -np.log(below_peak)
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
        value = float(first[0] - second[0])
        drawn = (first - second)[1:]
        freedom = self.blocks - 1
        if self.blocks < LEAST_BLOCKS:
            return Difference(value)
        error = float(drawn.std()) * math.sqrt(self.blocks / freedom)
        if error == 0:
            return Difference(value, value, value, float(value == 0))
        reach = float(stdtrit(freedom, 0.975)) * error
        return Difference(value, value - reach, value + reach, float(2 * stdtr(freedom, -abs(value) / error)))

    def skewed_difference(self, first: Floats, second: Floats) -> Difference:
        """For drawdowns: the draws' own percentiles."""
        value = float(first[0] - second[0])
        drawn = (first - second)[1:]
        if self.blocks < LEAST_BLOCKS:
            return Difference(value)
        low, high = np.quantile(drawn, [0.025, 0.975]).tolist()
        return Difference(value, low, high, min(2 * min((drawn <= 0).mean(), (drawn >= 0).mean()), 1.0))


@compiled
def _resample(blocks: Records[Block], draws: Ints) -> tuple[Floats, Floats, Floats]:
    """The fields of `Resampled`, for the blocks strung together as each row of `draws` says."""
    growths, sharpes, drawdowns = np.empty(len(draws)), np.empty(len(draws)), np.empty(len(draws))
    for d in range(len(draws)):
        bars = total = square = level = peak = drawdown = 0.0
        for b in draws[d]:
            block = blocks[b]
            drawdown = max(drawdown, block.drawdown, peak - level - block.lowest)
            peak = max(peak, level + block.highest)
            level += block.log_total
            bars += block.bars
            total += block.total
            square += block.square
        variance = (square - total * total / bars) / (bars - 1)
        growths[d] = level / bars
        sharpes[d] = total / bars / math.sqrt(variance) if variance > 0 else 0.0
        drawdowns[d] = -math.expm1(-drawdown)
    return growths, sharpes, drawdowns
