"""Keeps a pipeline in step with a strategy's feeds, doing as little as it can on each bar.

Chunking never changes the pipeline's result. So feeds that are known ahead go through it at once, and
other bars wait in a buffer until somebody needs a decision.
"""

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, cast

import backtrader as bt
import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError, SizingWarning
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.broker import MarginBroker
from calibrated_sizing.bt.feed_reader import FeedBar, to_bars
from calibrated_sizing.bt.feed_setup import make_readers, make_settings, owner_name
from calibrated_sizing.bt.sources import take_sources
from calibrated_sizing.bt.state_file import StateFile
from calibrated_sizing.data.bars import AWAITED, Bar, in_time_order, interleave
from calibrated_sizing.data.clock import show_time
from calibrated_sizing.outcomes.label import BRACKET_BARS
from calibrated_sizing.pipeline.notices import evidence_note
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.pipeline.trace import BLANK_TRACE, Trace, trace
from calibrated_sizing.portfolio.brackets import Bracket
from calibrated_sizing.portfolio.correlation import Correlation
from calibrated_sizing.portfolio.entries import Entry
from calibrated_sizing.signals.forms import Logit

SETTINGS = (*RunSettings.model_fields, "side", "state", "feeds", "own_exits")

_BUFFERED_ROWS = 4096


class Clock(Protocol):
    turns: int
    """It goes up when bars may have closed."""


class FeedPipeline:
    def __init__(
        self,
        strategy: Any,
        settings: Mapping[str, Any],
        clock: Clock,
        standalone: bool = False,
        plan: Decisions | None = None,
    ) -> None:
        """`standalone` is for a strategy that asks for sizes. `plan` holds decisions on every bar of every feed."""
        self._strategy, self._clock, self.standalone, settings = strategy, clock, standalone, dict(settings)
        path, feeds = settings.pop("state", None), settings.pop("feeds", None)
        self.learns_exits = bool(settings.pop("own_exits", False))
        if self.learns_exits:
            if not standalone:
                raise InputError("CalibratedStrategy: own_exits is for the sizer, in a strategy with its own exits")
            settings = {"horizon": BRACKET_BARS} | settings | {"signal": "trade", "side": ""}
        sources = take_sources(strategy, settings)
        side = settings.pop("side", settings.get("usual_side") or "side")
        if plan:  # the feeds hold the scores as they were used
            self._by_feed = make_readers(strategy, [(Logit(), "logit")], side, {}, feeds, standalone)
        else:
            try:
                self._by_feed = make_readers(
                    strategy, sources or [(Logit(), "logit")], side, settings, feeds, standalone
                )
            except InputError:
                RunSettings.parse(settings, owner_name(standalone))  # a mistyped key is the likelier cause
                raise
        self.readers = [one for one in self._by_feed.values() if not one.fault]
        self.settings = make_settings(strategy, self.readers, settings, standalone)
        self._kind = self.settings.kind
        self.weighs_correlation = self.settings.rule.is_joint and not self.settings.has_track_record
        """Whether its weights still have to allow for the other holdings' risk."""
        self._bad: set[int] = set()
        self._reads_strategy = not all(one.is_all_lines for one in self.readers)
        self._is_live = any(feed.islive() for feed in strategy.datas)
        broker_rules.check_equity_is_right(strategy.broker, strategy.datas)
        names = [one.name for one in self.readers]
        is_backtest = not self._is_live and broker_rules.is_simulated(strategy.broker)
        self._state = None if path is None else StateFile(Path(path), self._is_live, is_backtest)
        self.stream = (self._state.open if self._state else Stream)(self.settings, names, standalone)
        if self._state and self._state.is_repeated_by(self.readers):
            self._state, self.stream = None, Stream(self.settings, names, standalone)

        self._old_bars = 0
        self._seen_until = self.stream.latest["time"].tolist()
        self._buffer: list[FeedBar] = []
        self._has_news, self._is_planned = False, plan is not None
        self._step = self._start = self._end = 0
        self._lengths, self._rows = [0] * len(self.readers), [-1] * len(self.readers)
        self._current: list[FeedBar | None] = [None] * len(self.readers)
        self._decisions, self._trace = plan, trace(plan) if plan else BLANK_TRACE
        self._correlation: Correlation | None = None
        self._correlated = 0
        self._log: list[Records[Trace]] | None = None

        trades = self._kind.has_side and standalone and plan is None
        self._side_from_orders = trades and not all(one.has_sides for one in self.readers)
        self.learns_brackets = trades and not (self.settings.has_barriers or self.learns_exits)
        is_settled = self._kind.classes == 2 and not (
            plan or self._state or self._side_from_orders or self.learns_brackets
        )
        if is_settled and all(one.is_known_ahead and one.is_all_lines for one in self.readers):
            wholes = [to_bars(one.whole(), self._kind, self.stream.symbols) for one in self.readers]
            self._check_logits()
            times = [bars["time"] for bars, _ in wholes]
            models = in_time_order(times, [models for _, models in wholes])
            self._decide(interleave(times, [bars for bars, _ in wholes]), models)
        self._ahead = self._decisions is not None

    @cached_property
    def order_type(self) -> int | None:
        """What an order at the market is sent as. A config's own broker waits for the close by itself."""
        waits = self.settings.fill == "next_close" and not isinstance(self._strategy.broker, MarginBroker)
        return int(bt.Order.Close) if waits else None

    def number_of(self, feed: Any) -> int:
        """Of a feed that is being traded."""
        reader = self._by_feed[id(feed)]
        if reader.fault:
            raise InputError(reader.fault)
        if reader.is_idle:
            reader.is_idle = False
            message = f"{reader.name} is learned from only now that it is traded; name it in feeds= to start sooner"
            warnings.warn(message, SizingWarning, stacklevel=2)
        return reader.number

    def find(self, feed: Any) -> int | None:
        reader = self._by_feed[id(feed)]
        return None if reader.fault else reader.number

    def sync(self) -> None:
        """Take in the bars that have closed since the last call."""
        if self._step == self._clock.turns:
            return
        self._step, start = self._clock.turns, self._end
        if len(self._buffer) >= _BUFFERED_ROWS:
            self._flush()
        if self._reads_strategy:
            adapter.update_indicators(self._strategy)
        for number, one in enumerate(self.readers):
            if (length := len(one.clock)) <= self._lengths[number] or one.is_idle:
                continue
            self._lengths[number] = length
            if self._ahead or self._take_bar(number, one.current(self._kind)):
                self._rows[number] = self._end
                self._end += 1
        if self._end > start:
            self._start, self._has_news = start, True

    def _take_bar(self, number: int, bar: FeedBar) -> bool:
        """Unless it is old; or is bad, on a live feed, where an error would leave positions open."""
        self._current[number] = None
        is_bad = self._is_live and not (
            0 < bar.close < math.inf and 0 < bar.low <= bar.high < math.inf and bar.open > 0
        )
        if is_bad or self._bad:
            self._bad = self._bad | {number} if is_bad else self._bad - {number}
        if is_bad:
            prices = ", ".join(f"{price:g}" for price in bar[:4])
            message = (
                f"{self.readers[number].name}: the bar of {show_time(bar.time)} has prices {prices}; it was skipped"
            )
            warnings.warn(message, SizingWarning, stacklevel=2)
        elif bar.time > self._seen_until[number]:
            self._seen_until[number], self._current[number] = bar.time, bar
            self._buffer.append(bar)
        else:
            self._old_bars += 1
        return self._current[number] is not None

    @property
    def has_bad_bar(self) -> bool:
        return bool(self._bad)

    def may_trade(self, number: int) -> bool:
        """Not before a feed's first bar, on a bar seen before, or while a live feed is not live."""
        if self._ahead:
            return self._rows[number] >= 0
        return self._current[number] is not None and adapter.is_live(self.readers[number].feed)

    def step(self) -> tuple[Decisions, int, int] | None:
        """Decisions whose rows from `start` to `end` are those of the bars just closed, if any did."""
        self.sync()
        self._flush()
        has_news, self._has_news = self._has_news, False
        if self._decisions is None or not has_news:
            return None
        end = self._end if self._ahead else len(self._decisions.targets)
        return self._decisions, end - (self._end - self._start), end

    def latest(self, number: int) -> Trace:
        """The trace of a feed's last bar."""
        self.sync()
        if self._ahead:
            return self._trace[self._rows[number]] if self._rows[number] >= 0 else BLANK_TRACE[0]
        self._flush()
        return self.stream.latest[number]

    def cut_entries(self, entries: Records[Entry]) -> None:
        """To the limits on totals. The first rows are our own feeds'."""
        self._flush()
        allocator, latest = self.stream.weights.allocator, self.stream.latest
        correlation = allocator.correlation
        if self._ahead and self._decisions and (self.weighs_correlation or self.settings.max_volatility):
            # The pipeline has run to the end of the data, so its own correlation knows the future.
            log, rows = self._decisions.observation.log, slice(self._correlated, self._end)
            correlation = self._correlation = self._correlation or Correlation(len(correlation.products))
            correlation.learn(log.bars[rows], log.risks[rows])
            latest, self._correlated = self._trace.take(self._rows), self._end
        entries["yearly_volatility"] = 0.0
        entries["yearly_volatility"][: len(latest)] = latest["yearly_volatility"]
        allocator.cut_entries(entries, correlation)

    def volatility(self, number: int) -> float:
        return float(self.latest(number).volatility)

    def propose(self, number: int, side: float, bracket: Bracket | None, is_entry: bool) -> None:
        """Let an order complete this bar's trade signal, with the side or the barriers that it lacks."""
        bar, bracket = self._current[number], bracket if self.learns_brackets else None
        if bar is None or not (self._side_from_orders or bracket) or (self.learns_exits and not is_entry):
            return
        self._flush()
        row, models = self._to_bars([bar if self.readers[number].has_sides else bar._replace(side=side)])
        if self.learns_exits:
            row["resolves"] = AWAITED
        if row[0].side == side:
            if bracket:
                self.stream.set_bracket(number, bracket)
            self._decide(row, models)

    def end_trade(self, feed: Any, entry: float, exit: float) -> None:
        """The strategy's trade on this feed has closed at these prices; or, if they are NaN, never opened."""
        self._flush()
        if (number := self.find(feed)) is not None:
            self.stream.end_awaited_trade(number, entry, exit)

    def _flush(self) -> None:
        if self._buffer:
            (bars, models), self._buffer = self._to_bars(self._buffer), []
            if self.learns_brackets:
                self.stream.keep_for_first_bracket(bars)
            self._decide(bars, models)

    def _to_bars(self, rows: list[FeedBar]) -> tuple[Records[Bar], Floats]:
        values = rows[0] if len(rows) == 1 else zip(*rows, strict=True)
        return to_bars(dict(zip(FeedBar._fields, values, strict=True)), self._kind, self.stream.symbols)

    def _decide(self, bars: Records[Bar], models: Floats) -> None:
        # Logged a chunk late, because limits that depend on equity act after the pipeline has.
        if self._log is not None and self._decisions is not None:
            self._log.append(trace(self._decisions))
        self._decisions, self._trace = self.stream.decide(bars, 1.0, models)

    def keep_log(self) -> None:
        self._log = self._log or []

    def log(self) -> Records[Trace]:
        """The trace of every bar since `keep_log`."""
        self._flush()
        last = trace(self._decisions) if self._decisions else BLANK_TRACE[:0]
        return last[: self._end] if self._ahead else cast(Records[Trace], np.concatenate([*(self._log or []), last]))

    def end_bar(self) -> None:
        if self._state and any(one.feed.islive() and self.may_trade(one.number) for one in self.readers):
            self._flush()
            self._state.save(self.stream)

    def close(self) -> None:
        self._flush()
        if self._state:
            if self._state.is_backtest and self._state.is_new and self._end:
                self._check_logits()
            self._state.close(self.stream, saw_only_old_bars=bool(self._old_bars and not self._end))
        elif self._end and not self._is_planned and not any(one.feed.islive() for one in self.readers):
            self._check_logits()
            resolved, needed = self.stream.outcomes.tracker.resolved_counts.max(), self.settings.outcomes_needed
            if resolved < needed:
                fix = "pass side=, so that every bar's logit counts" if self._side_from_orders else "give more history"
                warnings.warn(f"Nothing was sized: {resolved} of {needed} signals resolved; {fix}", SizingWarning, 2)
            elif self.settings.has_track_record:
                self._warn_if_unconvinced()

    def _warn_if_unconvinced(self) -> None:
        last = self.stream.latest[self.stream.latest["time"].argmax()]
        if last.evidence <= 0 and last.leverage == 0:
            note = evidence_note(last.evidence, last.record_sharpe, last.believed_sharpe)
            warnings.warn(f"The run ends with no position, since {note}", SizingWarning, 3)

    def _check_logits(self) -> None:
        for one in self.readers:
            if not one.is_idle:
                one.check_saw_a_logit()
