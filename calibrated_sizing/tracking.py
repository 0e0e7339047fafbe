"""What is known of each symbol from its past bars: its volatility, and whether it still trades."""

import math

import numpy as np

from calibrated_sizing.bars import DAY, YEAR
from calibrated_sizing.compiled import Record, Records, compiled, inlined, record

SYMBOL = record(floats="close fast slow", ints="bars first_time time gap retired group")
_FAST_RATE, _SLOW_RATE, _SLOW_SHARE = 0.06, 0.004, 0.2
_VOLATILITY_BARS = 10
_SILENT_DAYS, _SILENT_GAPS = 14, 5


@inlined
def track(symbol: Record, bar: Record) -> None:
    if symbol.bars == 0:
        symbol.first_time = bar.time
    else:
        move = abs(bar.close / symbol.close - 1)
        symbol.fast += max(_FAST_RATE, 1 / symbol.bars) * (move - symbol.fast)
        symbol.slow += max(_SLOW_RATE, 1 / symbol.bars) * (move - symbol.slow)
        symbol.gap = bar.time - symbol.time
    symbol.close, symbol.time, symbol.retired = bar.close, bar.time, False
    symbol.bars += 1


@inlined
def current_volatility(symbol: Record) -> tuple[float, float]:
    """From mean absolute returns, which one outlier moves far less than it does a mean of squares."""
    if symbol.bars <= _VOLATILITY_BARS or symbol.slow == 0:
        return np.nan, np.nan
    per_bar = math.sqrt(math.pi / 2) * (symbol.fast + _SLOW_SHARE * (symbol.slow - symbol.fast))
    return per_bar, per_bar * math.sqrt((symbol.bars - 1) * YEAR / (symbol.time - symbol.first_time))


@compiled
def newly_silent(symbols: Records, bars: Records, row: int) -> list[int]:
    now, silent = bars[row].time, []
    for number in range(len(symbols)):
        symbol = symbols[number]
        if symbol.bars < 2 or symbol.retired:
            continue
        if now - symbol.time > max(_SILENT_DAYS * DAY, _SILENT_GAPS * symbol.gap):
            other = row
            while other < len(bars) and bars[other].time == now and bars[other].symbol != number:
                other += 1
            if other == len(bars) or bars[other].time != now:
                symbol.retired = True
                silent.append(number)
    return silent
