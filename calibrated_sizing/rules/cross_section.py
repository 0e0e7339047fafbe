"""Two rules that practitioners know, as baselines. They read the model's scores, and take no notice of calibration."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from calibrated_sizing._support.compiled import Flags, Floats, Ints, compiled, inlined
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.data.bars import Bar, end_of_step
from calibrated_sizing.data.clock import YEAR
from calibrated_sizing.outcomes.events import WILDEST_MOVE
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.outcomes.tracker import TradeLog
from calibrated_sizing.outcomes.trade import Trade
from calibrated_sizing.rules.base import Book, BookRule, Size

_CAP, _BUFFER = 2.0, 0.1
_LEAST_STEPS, _RISK_MEMORY = 20, 1250


class _Standing(Record):
    """One symbol's latest signal, and its place in the book."""

    score: float
    weight: float
    unlevered: float
    close: float
    yearly_volatility: float
    life: int
    """Bars for which `score` still holds."""


class _Totals(Record):
    size: float
    sized: float
    """The mean absolute score, and the steps behind it."""
    variance: float
    measured: float
    """Of the unlevered book's return in a step."""
    steps: float
    first_time: int
    has_news: int
    """Whether a signal has come or gone since the symbols were last ranked."""


class ScaledForecast(BookRule):
    """pysystemtrade's rule: the score, scaled and capped, over volatility, at a target for the portfolio's volatility.

    Parameters
    ----------
    target : float, default 0.15
        The yearly standard deviation of equity.

    Examples
    --------
    >>> pipeline = cs.Pipeline(["A", "B"], score="prediction", rule=cs.ScaledForecast(target=0.1))
    """

    type: Literal["forecast"] = "forecast"
    target: float = Field(0.15, gt=0, le=5)
    """The yearly standard deviation of equity."""

    def start_book(self, symbols: int) -> Book:
        return _Book(symbols, (self.target, 0, 0, 0))


class TopK(BookRule):
    """qlib's rule: equal weights in the best symbols, of which a few are swapped at each rebalance.

    Parameters
    ----------
    long, short : int, default 50 and 0
        How many symbols are held on each side.
    swap : int, optional
        The most that are replaced on a side at one rebalance; by default a tenth of it, and at least one.
    weight : float, default 1
        The sum of absolute weights.

    Examples
    --------
    >>> pipeline = cs.Pipeline(["A", "B", "C"], score="prediction", rule=cs.TopK(long=1, short=1))
    """

    type: Literal["top_k"] = "top_k"
    long: int = Field(50, ge=0)
    short: int = Field(0, ge=0)
    """How many symbols are held on each side."""
    swap: int | None = Field(None, ge=1)
    """The most that are replaced on a side at one rebalance; by default a tenth of it, and at least one."""
    weight: float = Field(1.0, gt=0)
    """The sum of absolute weights."""

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.long + self.short == 0:
            raise ValueError("`long` and `short` are both 0; give one a number of symbols")
        return self

    @property
    def chooses_net(self) -> bool:
        return True

    def start_book(self, symbols: int) -> Book:
        if (held := self.long + self.short) > symbols:
            raise InputError(f"top_k holds {held} symbols, and there are {symbols}; lower `long` or `short`")
        return _Book(symbols, (self.weight / held, self.long, self.short, self.swap or 0))


class _Book(Book):
    SAVED = ("standings", "totals")

    def __init__(self, symbols: int, settings: tuple[float, int, int, int]) -> None:
        self._settings = settings
        self.standings = _Standing.zeros(symbols)
        self.totals = _Totals.zeros(1)

    def aims(self, log: TradeLog, sizes: Records[Size], holds: Flags) -> Floats:
        aims = np.empty(len(log.bars))
        chunk = log.bars, log.risks, log.signals, sizes, log.delistings["row"].copy(), log.delistings["symbol"].copy()
        _set_aims(self.standings, self.totals, *chunk, holds, *self._settings, aims)
        return aims


@compiled
def _set_aims(
    standings: Records[_Standing],
    totals_row: Records[_Totals],
    bars: Records[Bar],
    risks: Records[BarRisk],
    signals: Records[Trade],
    sizes: Records[Size],
    delisted_rows: Ints,
    delisted: Ints,
    holds: Flags,
    size: float,
    long: int,
    short: int,
    swap: int,
    aims: Floats,
) -> None:
    """Fill in a weight for each bar. `size` is each ranked symbol's weight; or, with none ranked, the volatility."""
    totals, ranks = totals_row[0], long + short > 0
    start = new = gone = 0
    while start < len(bars):
        end = end_of_step(bars, start)
        while gone < len(delisted) and delisted_rows[gone] == start:
            standings[delisted[gone]].life = 0
            totals.has_news = True
            gone += 1
        gain = total = count = 0.0
        for row in range(start, end):
            standing = standings[bars[row].symbol]
            if abs(risks[row].shock) > 0:
                tamed = min(WILDEST_MOVE / abs(risks[row].shock), 1.0)
                gain += standing.unlevered * (bars[row].close / standing.close - 1) * tamed
            standing.close = bars[row].close
            standing.yearly_volatility = risks[row].yearly_volatility
            totals.has_news |= standing.life == 1
            standing.life = max(standing.life - 1, 0)
            if new < len(signals) and signals[new].row == row:
                if not math.isnan(sizes[new].size):
                    standing.score = bars[row].score if ranks else signals[new].score  # clipping would tie the best
                    standing.life = signals[new].horizon
                    totals.has_news = True
                    total += abs(standing.score)
                    count += 1
                new += 1
        trades = not holds[start:end].all()
        if not ranks:
            years = _learn_scales(totals, bars[start].time, total, count, gain)
            _scale_forecasts(standings, totals, bars[start:end], holds[start:end], size, years)
        elif trades and totals.has_news:
            _swap_side(standings, long, swap or max(long // 10, 1), size)
            _swap_side(standings, short, swap or max(short // 10, 1), -size)
            _swap_side(standings, long, 0, size)
            totals.has_news = False
        for row in range(start, end):
            aims[row] = standings[bars[row].symbol].weight
        start = end


@inlined
def _learn_scales(totals: _Totals, time: int, total: float, count: float, gain: float) -> float:
    """Take in a step's `count` absolute scores and the unlevered book's `gain`. Returns a step's length in years."""
    if totals.steps == 0:
        totals.first_time = time
    totals.steps += 1
    if count:
        totals.sized += 1
        totals.size += (total / count - totals.size) / totals.sized
    if gain != 0:
        totals.measured += 1
        totals.variance += (gain * gain - totals.variance) / min(totals.measured, _RISK_MEMORY)
    return (time - totals.first_time) / YEAR / max(totals.steps - 1, 1)


@compiled
def _scale_forecasts(
    standings: Records[_Standing], totals: _Totals, bars: Records[Bar], holds: Flags, target: float, years: float
) -> None:
    """Trade one step's symbols to the edge of a buffer, a tenth of an average position, about their weights."""
    live = 0
    for standing in standings:
        live += standing.life > 0 and standing.yearly_volatility > 0
    leverage = target * math.sqrt(years / totals.variance) if totals.measured >= _LEAST_STEPS else 0.0
    for row in range(len(bars)):
        standing = standings[bars[row].symbol]
        if holds[row]:
            continue
        if not (standing.life > 0 and standing.yearly_volatility > 0 and totals.size > 0):
            standing.weight = standing.unlevered = 0.0
            continue
        average = 1 / (standing.yearly_volatility * live)
        standing.unlevered = average * min(max(standing.score / totals.size, -_CAP), _CAP)
        wanted, buffer = leverage * standing.unlevered, leverage * average * _BUFFER
        standing.weight = min(max(standing.weight, wanted - buffer), wanted + buffer)


@compiled
def _swap_side(standings: Records[_Standing], count: int, swap: int, weight: float) -> None:
    """Hold `count` symbols at this signed `weight`, filling any gaps from those not held.

    Then up to `swap` of the worst give way to better ones, which may come from the other side and leave a gap there.
    """
    side = math.copysign(1.0, weight)
    for standing in standings:
        if standing.life == 0:
            standing.weight = 0.0
    best_first = np.argsort(np.array([-side * standing.score for standing in standings]), kind="mergesort")
    gaps = count - len([i for i in best_first if standings[i].weight * side > 0])
    for i in [i for i in best_first if standings[i].life > 0 and standings[i].weight == 0][:gaps]:
        standings[i].weight = weight
    held = [i for i in best_first if standings[i].weight * side > 0]
    others = [i for i in best_first if standings[i].life > 0 and standings[i].weight * side <= 0]
    for k in range(min(swap, len(held), len(others))):
        worst, best = standings[held[len(held) - 1 - k]], standings[others[k]]
        if side * best.score > side * worst.score:
            worst.weight = 0.0
            best.weight = weight
