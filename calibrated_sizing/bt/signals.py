"""Where a feed's logits and sides come from."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import backtrader as bt
import numpy as np

from calibrated_sizing.bars import FROM_PRICES, PRICES, make_bars
from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.compiled import Records
from calibrated_sizing.errors import InputError, listed
from calibrated_sizing.logits import as_logit, as_logits

Source: TypeAlias = str | Callable[[Any], Any]
"""A line of the feed, an indicator or method of the strategy, or a function of the feed."""

_SIDES = {"long": 1.0, "short": -1.0}


class Signals:
    """One feed's bars and signals, as the pipeline's rows."""

    def __init__(self, strategy: Any, feed: Any, number: int, logit: Source, side: Source) -> None:
        self.feed, self.number, self.name = feed, number, feed_name(strategy, feed)
        self._broker, self._fees = strategy.broker, strategy.broker.getcommissioninfo(feed)
        self._logit, self._logit_line = _find(strategy, feed, logit)
        self._side, self._side_line = _find(strategy, feed, side)
        if side in _SIDES:
            self._side = partial(_SIDES.get, str(side))
        elif self._side is None and side != "side":
            raise InputError(f"side is {side!r}, which {self.name} lacks; name a line, or use 'long' or 'short'")
        if self._side_line is not None and adapter.is_blank_column(feed, self._side_line):
            self._side = self._side_line = None
        self.has_logits = self._logit is not None
        self.has_sides = self._side is not None
        self.is_all_lines = self._logit_line is not None and (self._side_line is not None or not self.has_sides)
        self.saw_a_logit = False
        self._wanted = logit

    def check(self) -> None:
        """Raise if this feed can give no signal."""
        if (self.feed.resampling or self.feed.replaying) and (self.is_all_lines or not self.has_logits):
            raise InputError(
                f"{self.name}: resampling or replaying a feed loses its {self._wanted!r} line; "
                "resample the frame before making the feed"
            )
        if not self.has_logits:
            raise InputError(
                f"{self.name} has no {self._wanted!r} line (it has {listed(self.feed.getlinealiases())}); "
                "use SignalData with a `logit` column, or pass logit= a line's name or a function"
            )

    def all_nan_error(self) -> InputError:
        return InputError(
            f"{self.name}: the logit is NaN on every bar; check that the frame has a {self._wanted!r} "
            "column with the same index as its prices, and that the feed is not resampled"
        )

    def current(self) -> tuple[Any, ...]:
        """The bar just closed, in the order of `BAR`."""
        lines = self.feed.lines
        close, high, low = lines.close[0], lines.high[0], lines.low[0]
        logit, side = as_logit(self._logit() if self._logit else None), 0.0
        self.saw_a_logit |= logit == logit
        if self._side is not None:
            side = float(self._side() or 0.0)
            logit, side = (logit, math.copysign(1.0, side)) if abs(side) > 0 else (math.nan, 0.0)
        prices = lines.open[0], high if high == high else close, low if low == low else close, close
        cost, time = (terms.trading_cost(self._broker, self._fees, close), adapter.from_day_number(lines.datetime[0]))
        return *prices, logit, side, cost, math.nan, math.nan, math.nan, time, self.number, FROM_PRICES

    def whole(self) -> Records:
        """Every bar of a preloaded feed."""
        columns = {name: adapter.whole_line(getattr(self.feed.lines, name)) for name in PRICES}
        for name in "high", "low":
            columns[name] = np.where(np.isnan(columns[name]), columns["close"], columns[name])
        columns["logit"] = as_logits(adapter.whole_line(self._logit_line))
        self.saw_a_logit = not np.isnan(columns["logit"]).all()
        if self.has_sides:
            columns["side"] = np.sign(np.nan_to_num(adapter.whole_line(self._side_line)))
            columns["logit"][columns["side"] == 0] = np.nan
        columns["cost"] = np.array([terms.trading_cost(self._broker, self._fees, p) for p in columns["close"].tolist()])
        times = adapter.from_day_number(adapter.whole_line(self.feed.lines.datetime))
        if (np.diff(times) <= 0).any():
            raise InputError(f"{self.name}: its bars are not in time order; sort them oldest first, without repeats")
        return make_bars(columns | {"time": times, "symbol": self.number})


def feed_name(strategy: Any, feed: Any) -> str:
    return adapter.name_of(feed) or f"data{[id(data) for data in strategy.datas].index(id(feed))}"


def _find(strategy: Any, feed: Any, source: Source) -> tuple[Callable[[], Any] | None, Any]:
    """A function that gives the current value, if there is one, and the feed's line if it is one."""
    if isinstance(source, str) and source in feed.getlinealiases():
        line = getattr(feed.lines, source)
        return partial(line.__getitem__, 0), line
    found = getattr(strategy, source, None) if isinstance(source, str) else source
    if isinstance(found, bt.LineRoot):
        return (partial(found.__getitem__, 0) if feed is strategy.datas[0] else None), None
    return (partial(found, feed) if callable(found) else None), None
