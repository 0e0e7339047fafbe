"""Where a feed's signals and sides come from."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import backtrader as bt
import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError, listed
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.feed import SignalData
from calibrated_sizing.data.bars import PRICES, Bar, build_bars
from calibrated_sizing.data.prices import CARRY
from calibrated_sizing.pipeline.settings import UNNAMED
from calibrated_sizing.signals.forms import Form, Score
from calibrated_sizing.signals.kinds import SignalKind
from calibrated_sizing.signals.outputs import version_codes

Source: TypeAlias = str | tuple[str, ...] | list[str] | Callable[[Any], Any]
"""A line of the feed, an indicator or method of the strategy, several such, or a function of the feed."""

_EXTRAS = *CARRY, "version"
_SIDES = {"long": 1.0, "short": -1.0}


class FeedBar(NamedTuple):
    """What a feed knows of a bar, named as in `Bar`. The `side` is 0 if it has none."""

    open: float
    high: float
    low: float
    close: float
    volume: float
    funding: float
    borrow_fee: float
    version: float
    score: float
    flat_score: float
    side: float
    cost: float
    time: int
    symbol: int
    models: tuple[float, ...]


class _Reader(NamedTuple):
    current: Callable[[], Any]
    whole: Callable[[], Floats] | None = None
    """Every bar's value, if the feed holds them."""


def to_bars(columns: dict[str, Any], kind: SignalKind, symbols: Sequence[str]) -> tuple[Records[Bar], Floats]:
    """The bars, and a column of scores for each model if there are several."""
    if not kind.has_side:
        columns.pop("side", None)
    models = columns.pop("models")
    bars = build_bars(columns, symbols)
    return bars, np.array(models, np.float64).reshape(len(bars), -1)


class FeedReader:
    """One feed's bars and signals, as the pipeline's rows."""

    def __init__(
        self,
        strategy: Any,
        feed: Any,
        sources: Sequence[tuple[Form, Source]],
        side: Source,
        blends: bool,
        version: str | None,
    ) -> None:
        """`sources` has one for each model. Where it `blends` several, a feed needs only some of them."""
        self.feed, self.name, self.number = feed, feed_name(strategy, feed), 0
        self.clock = feed.lines.datetime
        is_held = isinstance(feed, SignalData) and adapter.may_read_ahead(strategy) and feed.rows_to_come()
        self.is_known_ahead = adapter.is_preloaded(strategy) or bool(is_held)
        self._is_tradable = broker_rules.can_trade(strategy.broker, feed)
        self.cost = broker_rules.trading_cost(strategy.broker, feed) if self._is_tradable else float
        self.stamps_dates = False
        self.is_idle = False
        """Whether it may be only a benchmark or another timeframe, and so waits for its first order."""
        self._lines = [getattr(feed.lines, name) for name in (*PRICES, "volume", "datetime")]
        self._extras = [_find_in_feed(feed, name, Score().as_numbers) for name in CARRY]
        self._extras.append(_find_in_feed(feed, version or "version", version_codes))
        self._forms, self._blends = [form for form, _ in sources], blends
        self.found = [_find(strategy, feed, source, form) for form, source in sources]
        self._side = _find(strategy, feed, side, None) if side else None
        if isinstance(side, str) and side in _SIDES:
            self._side = _Reader(partial(_SIDES.get, side))
        self.has_sides = self._side is not None
        self.is_all_lines = all(reader.whole for reader in (*self.found, self._side) if reader)
        self.saw_a_logit = False
        self.has_own_signal = all(reader.whole for reader in self.found if reader)
        self.fault = self._find_fault(*sources[0], side)
        """Why this feed cannot be sized, if it cannot."""
        if version and not (self.fault or self._extras[-1]):
            raise InputError(f"version is {version!r}, which {self.name} lacks; add that line or column to its feed")

    def _find_fault(self, form: Form, source: Source, side: Source) -> str:
        if not self._is_tradable:
            return f"{self.name} is not one of the broker's own feeds; trade one that is"
        if self.feed.replaying or (self.feed.resampling and all(not one or one.whole for one in self.found)):
            return (
                f"{self.name}: resampling or replaying a feed loses its {source!r} line; "
                "resample the frame before making the feed"
            )
        if not any(self.found):
            return (
                f"{self.name} has no {source!r} line or column; use SignalData on a frame with a `{form.key}` column, "
                f"or pass {form.key}= a function or one of {listed(self.feed.getlinealiases())}"
            )
        if not self.has_sides and side and side != "side":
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
        first, high, low, close, volume, day = adapter.current_values(self._lines)
        models: tuple[float, ...] = ()
        if self._blends:
            models = tuple(map(_model_score, self._forms, self.found))
            score, flat_score = math.nan if all(map(math.isnan, models)) else 0.0, math.nan
        else:
            score, flat_score = kind.score_of(self.found[0] and self.found[0].current(), self._forms[0])
        self.saw_a_logit |= score == score
        side = float(self._side.current() or 0.0) if self._side else 0.0
        high = high if high == high else close
        low = low if low == low else close
        time = adapter.from_day_number(day, self.stamps_dates)
        extras = [one.current() if one else math.nan for one in self._extras]
        signal = score, flat_score, side, self.cost(close)
        return FeedBar._make((first, high, low, close, volume, *extras, *signal, time, self.number, models))

    def times(self) -> Ints:
        """Of every bar of a feed that is known ahead."""
        return np.asarray(adapter.from_day_number(_whole(self.feed, "datetime"), self.stamps_dates))

    def whole(self) -> dict[str, Any]:
        """The columns of every bar of a feed that is known ahead."""
        columns: dict[str, Any] = {name: _whole(self.feed, name) for name in (*PRICES, "volume")}
        for name, reader in zip(_EXTRAS, self._extras, strict=True):
            columns[name] = reader.whole() if reader and reader.whole else np.nan
        for name in "high", "low":
            columns[name] = np.where(np.isnan(columns[name]), columns["close"], columns[name])
        blank = np.full(len(columns["close"]), np.nan)
        pairs = zip(self._forms, self.found, strict=True)
        scores = np.column_stack(
            [form.to_scores(one.whole())[0] if one and one.whole else blank for form, one in pairs]
        )
        columns["score"] = np.where(np.isnan(scores).all(axis=1), np.nan, 0.0) if self._blends else scores[:, 0]
        columns["models"] = scores if self._blends else ()
        self.saw_a_logit = not np.isnan(columns["score"]).all()
        if self._side and self._side.whole:
            columns["side"] = self._side.whole()
        columns["cost"] = np.array([*map(self.cost, columns["close"].tolist())])
        times = self.times()
        if (np.diff(times) <= 0).any():
            raise InputError(f"{self.name}: its bars are not in time order; sort them oldest first, without repeats")
        return columns | {"time": times, "symbol": self.number}


def feed_name(strategy: Any, feed: Any) -> str:
    names = [adapter.name_of(data) for data in strategy.datas]
    position = [id(data) for data in strategy.datas].index(id(feed))
    if names[position] and names.index(names[position]) == position:
        return names[position]
    return f"data{position}" if len(names) > 1 else UNNAMED


def _model_score(form: Form, reader: _Reader | None) -> float:
    value = reader and reader.current()
    return math.nan if value is None else float(form.to_scores(form.as_numbers(value).reshape(1, -1))[0][0])


def _find(strategy: Any, feed: Any, source: Source, form: Form | None) -> _Reader | None:
    """`form` is None for a side."""
    if isinstance(source, tuple | list):
        readers = [_find(strategy, feed, part, form) for part in source]
        return _Reader(partial(_read_each, readers)) if all(readers) else None
    if not isinstance(source, str):
        return _Reader(partial(source, feed)) if callable(source) else None
    if line := _find_in_feed(feed, source, None):
        return line
    # A strategy's own `side` attribute is common, and is not a signal unless it is named.
    # Nor are backtrader's methods: a column may well be called `buy` or `sell`.
    is_inherited = hasattr(bt.Strategy, source) and getattr(type(strategy), source) is getattr(bt.Strategy, source)
    found = None if source == "side" or is_inherited else getattr(strategy, source, None)
    if isinstance(found, bt.LineRoot):
        return _Reader(partial(found.__getitem__, 0)) if feed is strategy.datas[0] else None
    if callable(found):
        return _Reader(partial(found, feed))
    return _find_in_feed(feed, source, form.as_numbers if form else None)


def _find_in_feed(feed: Any, source: str, as_numbers: Callable[[Any], Floats] | None) -> _Reader | None:
    """A line; or, given how to read it, a column of the feed's frame."""
    if source in feed.getlinealiases() and (not isinstance(feed, SignalData) or source in feed.given_lines):
        line = getattr(feed.lines, source)
        return _Reader(partial(line.__getitem__, 0), partial(_whole, feed, source))
    clock = feed.lines.datetime
    if as_numbers and isinstance(feed, SignalData) and (column := feed.column(source, as_numbers)):
        return _Reader(
            lambda: float(_on_dates(*column, clock[0])), lambda: _on_dates(*column, _whole(feed, "datetime"))
        )
    return None


def _whole(feed: Any, name: str) -> Floats:
    """A line that was preloaded, or else the column that it will be loaded from."""
    values = adapter.whole_line(getattr(feed.lines, name))
    rows = feed.rows_to_come() if isinstance(feed, SignalData) else None
    return rows[name].copy() if rows and len(values) < len(rows[name]) else values


def _on_dates(dates: Floats, values: Floats, wanted: Any) -> Floats:
    rows = np.minimum(dates.searchsorted(wanted), len(dates) - 1)
    return np.where(dates[rows] == wanted, values[rows], np.nan)


def _read_each(readers: list[Any]) -> list[float]:
    return [reader.current() for reader in readers]
