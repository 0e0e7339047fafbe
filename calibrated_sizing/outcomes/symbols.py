"""What is known of each symbol from its past bars: its volatility, and whether it still trades."""

import math

import numpy as np

from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.data.clock import DAY, YEAR

_FAST_RATE, _SLOW_RATE, _SLOW_SHARE = 0.06, 0.004, 0.2
_VOLATILITY_BARS = 10
_SILENT_DAYS, _SILENT_GAPS = 14, 5


class Symbol(Record):
    close: float
    fast_move: float
    slow_move: float
    """Means of absolute returns, which one outlier moves far less than it does a mean of squares."""
    bars: int
    first_time: int
    time: int
    gap: int
    """Microseconds between its last two bars."""
    is_delisted: int
    group: int


class BarRisk(Record):
    """A symbol's risk as known at a bar's close; NaN until it can be measured."""

    volatility: float
    """The standard deviation of one bar's return."""
    yearly_volatility: float
    shock: float
    """This bar's return, in units of the volatility known before it."""


@inlined
def track(symbol: Symbol, bar: Bar) -> float:
    """Take in the symbol's next bar, and return its shock."""
    change = bar.close / symbol.close - 1
    shock = change / _volatility(symbol)
    if symbol.bars == 0:
        symbol.first_time = bar.time
    else:
        symbol.fast_move += max(_FAST_RATE, 1 / symbol.bars) * (abs(change) - symbol.fast_move)
        symbol.slow_move += max(_SLOW_RATE, 1 / symbol.bars) * (abs(change) - symbol.slow_move)
        symbol.gap = bar.time - symbol.time
    symbol.close = bar.close
    symbol.time = bar.time
    symbol.is_delisted = False
    symbol.bars += 1
    return shock


@inlined
def _volatility(symbol: Symbol) -> float:
    """One bar's. A normal variable's standard deviation is sqrt(pi / 2) times its mean absolute value."""
    if symbol.bars <= _VOLATILITY_BARS or symbol.slow_move == 0:
        return np.nan
    return math.sqrt(math.pi / 2) * (symbol.fast_move + _SLOW_SHARE * (symbol.slow_move - symbol.fast_move))


@inlined
def describe_risk(symbol: Symbol, risk: BarRisk) -> None:
    """Fill in the volatilities, with as many bars in a year as the symbol has had so far."""
    risk.volatility = _volatility(symbol)
    risk.yearly_volatility = risk.volatility * np.sqrt((symbol.bars - 1) * YEAR / (symbol.time - symbol.first_time))


@compiled
def newly_delisted(symbols: Records[Symbol], bars: Records[Bar], start: int) -> list[int]:
    """Mark and list the symbols that have long been silent, and have no bar in the step from row `start`."""
    now = bars[start].time
    delisted = []
    for number in range(len(symbols)):
        symbol = symbols[number]
        if symbol.bars < 2 or symbol.is_delisted:
            continue
        if now - symbol.time > max(_SILENT_DAYS * DAY, _SILENT_GAPS * symbol.gap):
            row = start
            while row < len(bars) and bars[row].time == now and bars[row].symbol != number:
                row += 1
            if row == len(bars) or bars[row].time != now:
                symbol.is_delisted = True
                delisted.append(number)
    return delisted
