"""The pipeline's input: one row for each symbol and bar, sorted by time and then by symbol."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing.compiled import Floats, Ints, Records, compiled, inlined, record
from calibrated_sizing.errors import InputError

DAY = 86_400_000_000
"""Times are microseconds since 1970, in UTC where they have a zone."""
YEAR = 365.25 * DAY
PRICES = ("open", "high", "low", "close")

BAR = record(
    floats="open high low close logit flat side cost take_profit stop_loss outcome", ints="time symbol resolves"
)
"""`logit` is NaN without a signal and `side` is 0 for a direction signal. With three classes, `logit` is
up less down and `flat` is the middle one less their mean. `cost` is one way, as a share
of notional. A barrier, as a share of the entry price, replaces the label's for this signal. A supplied
`outcome` may be learned from the time `resolves`. A row that repeats its symbol's time, in a chunk of
its own, only replaces that bar's signal."""

FROM_PRICES, AWAITED, NEVER = -(2**63), 2**63 - 1, 2**63 - 2
"""Values of `resolves` that are not times."""
NOT_YET = -(2**63)
"""The time of a symbol's last bar, before its first."""

BLANK_BAR = np.zeros(1, BAR)
BLANK_BAR[["logit", "flat", "take_profit", "stop_loss", "outcome", "resolves"]] = (*[np.nan] * 5, FROM_PRICES)


def make_bars(columns: Mapping[str, Any]) -> Records:
    """Bars from arrays or constants named as in `BAR`."""
    bars = np.repeat(BLANK_BAR, len(columns["time"]))
    for name, values in columns.items():
        bars[name] = values
    return bars


def supplied_outcomes(outcomes: Floats, resolved_at: Ints) -> tuple[Floats, Ints]:
    """`outcome` and `resolves`; a row that lacks either is traded but never learned from."""
    return outcomes, np.where(np.isnan(outcomes) | (resolved_at == pd.NaT.value), NEVER, resolved_at)


def interleave(times: Sequence[Ints], by_symbol: Iterable[Records]) -> Records:
    """Each symbol's bars, which have these times, merged into time order. They may be made one at a time."""
    order = np.concatenate(times).argsort(kind="stable")
    places, bars = np.empty_like(order), np.empty(len(order), BAR)
    places[order] = np.arange(len(order))
    for one, rows in zip(by_symbol, np.split(places, np.cumsum([*map(len, times)])[:-1]), strict=True):
        bars.put(rows, one)
    return bars


def check_prices(bars: Records, symbols: Sequence[str]) -> None:
    if (row := _first_unusable(bars)) >= 0:
        bar = bars[row]
        name = next(name for name in reversed(PRICES) if not 0 < bar[name] < np.inf)
        raise InputError(
            f"{symbols[bar['symbol']]}: {name} is {bar[name]:g} on {show_time(bar['time'])}, and returns need "
            "finite prices above zero; use a back-adjusted series, or leave that time out with `start` or `end`"
        )


@compiled
def _first_unusable(bars: Records) -> int:
    for row in range(len(bars)):
        for price in bars[row].open, bars[row].high, bars[row].low, bars[row].close:
            if not 0 < price < np.inf:
                return row
    return -1


@inlined
def end_of_step(bars: Records, start: int) -> int:
    """The first row after `start` with a later time."""
    end = start + 1
    while end < len(bars) and bars[end].time == bars[start].time:
        end += 1
    return end


def rows_by_symbol(symbols: Ints, count: int) -> list[Ints]:
    order, ends = symbols.argsort(kind="stable"), np.bincount(symbols, minlength=count).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def step_times(bars: Records) -> Ints:
    """Each distinct time."""
    times = bars["time"]
    return np.asarray(times[np.r_[True, times[1:] != times[:-1]]])


def to_microseconds(times: Any) -> Ints:
    return np.asarray(pd.DatetimeIndex(times).as_unit("us").asi8)


def to_index(microseconds: Ints, zone: Any = None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(microseconds.astype("datetime64[us]"), name="time")
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


def show_time(time: Any) -> str:
    """A time as people write it, from a timestamp or from microseconds."""
    stamp = pd.Timestamp(int(time), unit="us") if isinstance(time, int | np.integer) else pd.Timestamp(time)
    return str(stamp).removesuffix(" 00:00:00")
