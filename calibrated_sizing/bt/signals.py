"""Where a feed's logits and sides come from."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import backtrader as bt
import numpy as np

from calibrated_sizing.bars import FROM_PRICES, PRICES, make_bars
from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.feed import SignalData
from calibrated_sizing.compiled import Records
from calibrated_sizing.errors import InputError, listed
from calibrated_sizing.logits import as_score, as_scores
from calibrated_sizing.pipeline.stream import UNNAMED

Source: TypeAlias = str | tuple[str, ...] | list[str] | Callable[[Any], Any]
"""A line of the feed, an indicator or method of the strategy, several such, or a function of the feed."""

_SIDES = {"long": 1.0, "short": -1.0}


class Signals:
    """One feed's bars and signals, as the pipeline's rows."""

    def __init__(self, strategy: Any, feed: Any, logit: Source, side: Source) -> None:
        self.feed, self.name, self.number = feed, feed_name(strategy, feed), 0
        self.clock = feed.lines.datetime
        self._cost = terms.trading_cost(strategy.broker, feed)
        self._lines = [getattr(feed.lines, name) for name in (*PRICES, "datetime")]
        self._logit, self._logit_line = _find(strategy, feed, logit)
        self._side, self._side_line = _find(strategy, feed, side)
        if isinstance(side, str) and side in _SIDES:
            self._side = partial(_SIDES.get, side)
        self.has_sides = self._side is not None
        self.is_all_lines = self._logit_line is not None and (self._side_line is not None or not self.has_sides)
        self.saw_a_logit = False
        self.fault = self._find_fault(logit, side)
        """Why this feed cannot be sized, if it cannot."""

    def _find_fault(self, logit: Source, side: Source) -> str:
        if self.feed.replaying or (self.feed.resampling and (self._logit is None or self._logit_line is not None)):
            return (
                f"{self.name}: resampling or replaying a feed loses its {logit!r} line; "
                "resample the frame before making the feed"
            )
        if self._logit is None:
            return (
                f"{self.name} has no {logit!r} line or column; use SignalData on a frame with a `logit` column, "
                f"or pass logit= a function or one of {listed(self.feed.getlinealiases())}"
            )
        if not self.has_sides and side != "side":
            return f"side is {side!r}, which {self.name} lacks; name one of its lines, or use 'long' or 'short'"
        return ""

    def check_saw_a_logit(self) -> None:
        if not self.saw_a_logit:
            raise InputError(
                f"{self.name}: the logit is NaN on every bar; check that its column has the same index as "
                "the prices, and that the feed is not resampled"
            )

    def current(self, classes: int) -> tuple[Any, ...]:
        """The bar just closed, in the order of `BAR`."""
        first, high, low, close, day = adapter.current_values(self._lines)
        (logit, flat), side = as_score(self._logit() if self._logit else None, classes), 0.0
        self.saw_a_logit |= logit == logit
        if self._side is not None:
            side = float(self._side() or 0.0)
            logit, side = (logit, math.copysign(1.0, side)) if abs(side) > 0 else (math.nan, 0.0)
        high, low = high if high == high else close, low if low == low else close
        cost, time, blank = self._cost(close), adapter.from_day_number(day), math.nan
        return first, high, low, close, logit, flat, side, cost, blank, blank, blank, time, self.number, FROM_PRICES

    def whole(self) -> Records:
        """Every bar of a preloaded feed."""
        columns = {name: adapter.whole_line(getattr(self.feed.lines, name)) for name in PRICES}
        for name in "high", "low":
            columns[name] = np.where(np.isnan(columns[name]), columns["close"], columns[name])
        columns["logit"], _ = as_scores(adapter.whole_line(self._logit_line))
        self.saw_a_logit = not np.isnan(columns["logit"]).all()
        if self.has_sides:
            columns["side"] = np.sign(np.nan_to_num(adapter.whole_line(self._side_line)))
            columns["logit"][columns["side"] == 0] = np.nan
        columns["cost"] = np.array([*map(self._cost, columns["close"].tolist())])
        times = adapter.from_day_number(adapter.whole_line(self.feed.lines.datetime))
        if (np.diff(times) <= 0).any():
            raise InputError(f"{self.name}: its bars are not in time order; sort them oldest first, without repeats")
        return make_bars(columns | {"time": times, "symbol": self.number})


def feed_name(strategy: Any, feed: Any) -> str:
    names = [adapter.name_of(data) for data in strategy.datas]
    position = [id(data) for data in strategy.datas].index(id(feed))
    if names[position] and names.index(names[position]) == position:
        return names[position]
    return f"data{position}" if len(names) > 1 else UNNAMED


def _find(strategy: Any, feed: Any, source: Source) -> tuple[Callable[[], Any] | None, Any]:
    """A function that gives the current value, if there is one, and the feed's line if it is one."""
    if isinstance(source, tuple | list):
        readers = [_find(strategy, feed, part)[0] for part in source]
        return (partial(_read_each, readers) if all(readers) else None), None
    if not isinstance(source, str):
        return (partial(source, feed) if callable(source) else None), None
    if source in feed.getlinealiases() and (not isinstance(feed, SignalData) or source in feed.given_lines):
        line = getattr(feed.lines, source)
        return partial(line.__getitem__, 0), line
    # A strategy's own `side` attribute is common, and is not a signal unless it is named.
    found = getattr(strategy, source, None) if source != "side" else None
    if isinstance(found, bt.LineRoot):
        return (partial(found.__getitem__, 0) if feed is strategy.datas[0] else None), None
    return (partial(found, feed) if callable(found) else None), None


def _read_each(readers: list[Any]) -> list[float]:
    return [read() for read in readers]
