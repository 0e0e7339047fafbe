"""Where a feed's logits and sides come from."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import backtrader as bt
import numpy as np

from calibrated_sizing._support.errors import InputError, listed
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.feed import SignalData
from calibrated_sizing.data.bars import PRICES, Bar, build_bars
from calibrated_sizing.pipeline.settings import UNNAMED
from calibrated_sizing.signals.kinds import SignalKind
from calibrated_sizing.signals.logits import as_scores

Source: TypeAlias = str | tuple[str, ...] | list[str] | Callable[[Any], Any]
"""A line of the feed, an indicator or method of the strategy, several such, or a function of the feed."""

_SIDES = {"long": 1.0, "short": -1.0}


class FeedBar(NamedTuple):
    """What a feed knows of a bar, named as in `Bar`. The `side` is 0 if it has none."""

    open: float
    high: float
    low: float
    close: float
    score: float
    flat_score: float
    side: float
    cost: float
    time: int
    symbol: int


def to_bars(columns: dict[str, Any], kind: SignalKind, symbols: Sequence[str]) -> Records[Bar]:
    if not kind.has_side:
        columns.pop("side", None)
    return build_bars(columns, symbols)


class FeedReader:
    """One feed's bars and signals, as the pipeline's rows."""

    def __init__(self, strategy: Any, feed: Any, logit: Source, side: Source) -> None:
        self.feed, self.name, self.number = feed, feed_name(strategy, feed), 0
        self.clock = feed.lines.datetime
        self._cost = broker_rules.trading_cost(strategy.broker, feed)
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

    def current(self, kind: SignalKind) -> FeedBar:
        """The bar just closed."""
        first, high, low, close, day = adapter.current_values(self._lines)
        score, flat_score = kind.score_of(self._logit() if self._logit else None)
        self.saw_a_logit |= score == score
        side = float(self._side() or 0.0) if self._side else 0.0
        high = high if high == high else close
        low = low if low == low else close
        time = adapter.from_day_number(day)
        return FeedBar(first, high, low, close, score, flat_score, side, self._cost(close), time, self.number)

    def whole(self) -> dict[str, Any]:
        """The columns of every bar of a preloaded feed."""
        columns: dict[str, Any] = {name: adapter.whole_line(getattr(self.feed.lines, name)) for name in PRICES}
        for name in "high", "low":
            columns[name] = np.where(np.isnan(columns[name]), columns["close"], columns[name])
        columns["score"], _ = as_scores(adapter.whole_line(self._logit_line))
        self.saw_a_logit = not np.isnan(columns["score"]).all()
        if self.has_sides:
            columns["side"] = adapter.whole_line(self._side_line)
        columns["cost"] = np.array([*map(self._cost, columns["close"].tolist())])
        times = adapter.from_day_number(adapter.whole_line(self.feed.lines.datetime))
        if (np.diff(times) <= 0).any():
            raise InputError(f"{self.name}: its bars are not in time order; sort them oldest first, without repeats")
        return columns | {"time": times, "symbol": self.number}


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
