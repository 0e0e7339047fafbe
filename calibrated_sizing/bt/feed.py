"""A backtrader feed of prices and signals, backed by arrays."""

import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError, SizingWarning, listed
from calibrated_sizing.bt import adapter
from calibrated_sizing.data.arrays import as_numbers
from calibrated_sizing.data.bar_frames import bar_frame, suspended_rows
from calibrated_sizing.data.bars import PRICES
from calibrated_sizing.data.clock import DAY, show_time, to_microseconds
from calibrated_sizing.signals.logits import to_logit

_FRAMES = (
    (bt.TimeFrame.Months, 28 * DAY),
    (bt.TimeFrame.Weeks, 7 * DAY),
    (bt.TimeFrame.Days, DAY),
    (bt.TimeFrame.Minutes, 60_000_000),
    (bt.TimeFrame.Seconds, 1_000_000),
    (bt.TimeFrame.MicroSeconds, 1),
)


class SignalData(bt.feed.DataBase):
    """Prices plus a `logit` (or `probability`) column, from a frame indexed by time.

    Only `close` is required. `side` makes the signals trade signals. Any line that a subclass adds is
    read from the column of its name. Times with a zone become UTC, as everywhere in backtrader.

    Parameters
    ----------
    dataname : DataFrame or Series
        Of pandas, polars or yfinance, for one symbol. A row for each bar.
        A row's signal must be known at that bar's close.
    timeframe, compression : optional
        backtrader's; found from the spacing of the rows if `timeframe` is left out.

    Examples
    --------
    >>> frame = pd.DataFrame({"close": [100, 101], "logit": [0.4, -0.2]}, pd.date_range("2024-01-01", periods=2))
    >>> cerebro = bt.Cerebro()
    >>> feed = cerebro.adddata(cs.SignalData(dataname=frame), name="A")
    """

    lines = ("logit", "side")
    params = (("timeframe", None),)

    def __init__(self) -> None:
        frame = bar_frame(self.p.dataname, "SignalData")
        self._suspended: list[int] = []
        if any(str(name).strip().lower() == "close" for name in frame.columns):
            suspended = suspended_rows(frame, "SignalData")
            if suspended.any():
                self._suspended, frame = sorted(to_microseconds(frame.index[suspended]).tolist()), frame[~suspended]
        if frame.empty:
            raise InputError("SignalData: dataname must be a DataFrame with rows and a DatetimeIndex")
        self.frame = frame
        times = to_microseconds(frame.index)
        order = self._order = np.argsort(times, kind="stable")
        columns = self._read_columns(frame) | {"datetime": adapter.to_day_numbers(times)}
        self._columns = {name: values[order] for name, values in columns.items()}
        if frame.index.hasnans:
            raise InputError("SignalData: a row has no time; drop it")
        if len(same := np.flatnonzero(np.diff(adapter.from_day_number(self._columns["datetime"])) == 0)):
            raise InputError(
                f"SignalData: two rows at {show_time(times[order[same[0]]])}; "
                "give each symbol its own feed, with bars at least 0.1 ms apart"
            )
        if self.p.timeframe is None:
            self.p.timeframe, self.p.compression = _timeframe(times[order])

    def _read_columns(self, frame: pd.DataFrame) -> dict[str, Floats]:
        names = {str(name).strip().lower(): name for name in frame.columns}
        if "close" not in names:
            raise InputError(f"SignalData: no `close` column among {listed(frame.columns)}; rename one")

        def read(name: str, default: Floats | float) -> Floats:
            if name not in names:
                return np.broadcast_to(default, len(frame)).astype(np.float64)
            return as_numbers(frame[names[name]].to_numpy(na_value=np.nan), f"SignalData: {name}")

        close = read("close", np.nan)
        defaults = dict.fromkeys(PRICES, close) | {"volume": 0.0, "openinterest": 0.0}
        if "logit" not in names and "probability" in names:
            defaults["logit"] = to_logit(read("probability", np.nan))
        lines = [name for name in self.getlinealiases() if name != "datetime"]
        self.given_lines = {name for name in lines if name.lower() in names or name in defaults}
        return {name: read(name.lower(), defaults.get(name, np.nan)) for name in lines}

    def column(self, name: str, as_numbers: Callable[[Any], Floats]) -> tuple[Floats, Floats] | None:
        """A column of the frame that is not a line, if there is one: its bars' dates, and its values."""
        frame = self.frame
        found = [one for one in frame.columns if str(one).strip().lower() == name.strip().lower()]
        return (self._columns["datetime"], as_numbers(frame[found[0]])[self._order]) if found else None

    def rows_to_come(self) -> dict[str, Floats] | None:
        """Every line's values, if its bars will be just these."""
        is_plain = type(self)._load is SignalData._load and adapter.loads_rows_unchanged(self)
        return self._columns if is_plain else None

    def start(self) -> None:
        super().start()
        self._row, self._unsaid = -1, deque(self._suspended if self.islive() else ())
        self._sources = [(getattr(self.lines, name), values) for name, values in self._columns.items()]

    def preload(self) -> None:
        if adapter.loads_rows_unchanged(self):
            adapter.fill_lines(self, self._columns)
            self._row = len(self._columns["close"])
        else:
            super().preload()

    def _load(self) -> bool:
        self._row += 1
        if self._unsaid:
            self._warn_of_skipped_bars()
        if self._row >= len(self._columns["close"]):
            return False
        for line, values in self._sources:
            line[0] = values.item(self._row)
        return True

    def _warn_of_skipped_bars(self) -> None:
        dates = self._columns["datetime"][self._row :]
        while self._unsaid and not (len(dates) and self._unsaid[0] > adapter.from_day_number(dates.item(0))):
            bar = f"{adapter.name_of(self) or 'SignalData'}: the bar of {show_time(self._unsaid.popleft())}"
            warnings.warn(f"{bar} has prices of 0; it was skipped", SizingWarning, stacklevel=2)


def _timeframe(times: Ints) -> tuple[int, int]:
    gap = np.median(np.diff(times)) if len(times) > 1 else DAY
    frame, length = next((frame, length) for frame, length in _FRAMES if gap >= length)
    return frame, 1 if frame == bt.TimeFrame.Days else int(gap // length)
