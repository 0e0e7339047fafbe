"""Keeps a pipeline in step with a strategy's feeds, doing as little as it can on each bar.

Chunking never changes the pipeline's result. So preloaded feeds go through it at once, and other bars
wait in a buffer until somebody needs a decision.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import backtrader as bt
import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError, SizingWarning
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter, broker_rules
from calibrated_sizing.bt.broker import MarginBroker
from calibrated_sizing.bt.feed_reader import FeedBar, FeedReader, to_bars
from calibrated_sizing.bt.sources import take_sources
from calibrated_sizing.data.bars import Bar, in_time_order, interleave
from calibrated_sizing.pipeline.notices import evidence_note
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.pipeline.state import read_state, resume, save_state
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.pipeline.trace import BLANK_TRACE, Trace, trace
from calibrated_sizing.portfolio.brackets import Bracket
from calibrated_sizing.portfolio.correlation import Correlation
from calibrated_sizing.portfolio.positions import Target
from calibrated_sizing.signals.forms import Form, Logit

SETTINGS = (*RunSettings.model_fields, "side", "state")

_BUFFERED_ROWS = 4096


def _owner(standalone: bool) -> str:
    return "CalibratedSizer" if standalone else "CalibratedStrategy"


class FeedPipeline:
    def __init__(
        self, strategy: Any, settings: Mapping[str, Any], standalone: bool = False, plan: Decisions | None = None
    ) -> None:
        """`standalone` is for a strategy that asks for sizes. `plan` holds decisions on every bar of every feed."""
        self._strategy, settings = strategy, dict(settings)
        self._state = Path(settings.pop("state")) if "state" in settings else None
        sources = take_sources(strategy, settings)
        side = settings.pop("side", settings.get("usual_side") or "side")
        if plan:  # the feeds hold the scores as they were used
            self._make_readers([(Logit(), "logit")], side, None)
        else:
            try:
                self._make_readers(sources or [(Logit(), "logit")], side, settings.get("models"))
            except InputError:
                RunSettings.parse(settings, _owner(standalone))  # a mistyped key is the likelier cause
                raise
        self.settings = self._make_settings(settings, standalone)
        self._kind = self.settings.kind
        broker_rules.check_equity_is_right(strategy.broker, strategy.datas)
        names = [one.name for one in self.readers]
        if self._state and self._state.exists():
            self.stream = resume(self.settings, names, read_state(self._state), self._state, standalone)
        else:
            self.stream = Stream(self.settings, names, standalone)

        self._seen_until = self.stream.latest["time"].tolist()
        self._buffer: list[FeedBar] = []
        self._clock = strategy.lines.datetime
        self._step = self._start = self._end = 0
        self._lengths, self._rows = [0] * len(self.readers), [-1] * len(self.readers)
        self._current: list[FeedBar | None] = [None] * len(self.readers)
        self._decisions, self._trace = plan, trace(plan) if plan else BLANK_TRACE
        self._correlation: Correlation | None = None
        self._correlated = 0
        self._log: list[Records[Trace]] | None = None

        trades = self._kind.has_side and standalone and plan is None
        self._side_from_orders = trades and not all(one.has_sides for one in self.readers)
        self.learns_brackets = trades and self.settings.take_profit is None and self.settings.stop_loss is None
        is_settled = self._kind.classes == 2 and not (
            plan or self._state or self._side_from_orders or self.learns_brackets
        )
        if is_settled and adapter.is_preloaded(strategy) and all(one.is_all_lines for one in self.readers):
            wholes = [to_bars(one.whole(), self._kind, self.stream.symbols) for one in self.readers]
            self._check_logits()
            times = [bars["time"] for bars, _ in wholes]
            models = in_time_order(times, [models for _, models in wholes])
            self._decide(interleave(times, [bars for bars, _ in wholes]), models)
        self._ahead = self._decisions is not None

    def _make_readers(self, sources: Sequence[tuple[Form, Any]], side: Any, models: Any) -> None:
        """Feeds without a logit, such as a benchmark, are left alone unless they are traded."""
        self._by_feed = {
            id(feed): FeedReader(self._strategy, feed, sources, side, bool(models)) for feed in self._strategy.datas
        }
        everything = list(self._by_feed.values())
        self.readers = [one for one in everything if not one.fault]
        if not self.readers:
            raise InputError(everything[0].fault)
        for number, one in enumerate(self.readers):
            one.number = number
        for number, name in enumerate(models if models and len(models) == len(sources) else ()):
            if not any(one.found[number] for one in self.readers):
                raise InputError(f"models.{name}: no feed has {sources[number][1]!r}; add that column, or correct it")

    def _make_settings(self, settings: dict[str, Any], standalone: bool) -> RunSettings:
        owner = _owner(standalone)
        with_sides = [one.has_sides for one in self.readers]
        if any(with_sides):
            settings["signal"] = "trade"
        if settings.get("signal") == "trade" and not (all(with_sides) or standalone):
            raise InputError(f"{owner}: trade signals need a side on every feed; add a `side` column, or side='long'")
        broker = self._strategy.broker
        chosen = RunSettings.parse({"fill": broker_rules.fill_of(broker)} | settings, owner)
        if broker_rules.is_simulated(broker) and (chosen.fill == "close") != (broker_rules.fill_of(broker) == "close"):
            raise InputError(
                f"{owner}: fill is {chosen.fill!r}, but the broker fills at {broker_rules.fill_of(broker)!r}; "
                f"leave `fill` out, or call broker.set_coc({chosen.fill == 'close'})"
            )
        if chosen.fill == "next_close" and not isinstance(broker, MarginBroker):
            for one in self.readers:
                if one.feed.p.timeframe < bt.TimeFrame.Days:
                    raise InputError(
                        f"{owner}: backtrader cannot fill {one.name} at its next intraday close; use next_open"
                    )
        return chosen

    @property
    def order_type(self) -> int | None:
        """What an order at the market is sent as. A config's own broker waits for the close by itself."""
        waits = self.settings.fill == "next_close" and not isinstance(self._strategy.broker, MarginBroker)
        return int(bt.Order.Close) if waits else None

    def number_of(self, feed: Any) -> int:
        if fault := self._by_feed[id(feed)].fault:
            raise InputError(fault)
        return self._by_feed[id(feed)].number

    def sync(self) -> None:
        """Take in the bars that have closed since the last call."""
        if self._step == (step := len(self._clock)):
            return
        self._step, self._start = step, self._end
        if len(self._buffer) >= _BUFFERED_ROWS:
            self._flush()
        for number, one in enumerate(self.readers):
            if (length := len(one.clock)) <= self._lengths[number]:
                continue
            self._lengths[number] = length
            if not self._ahead:
                bar = one.current(self._kind)
                self._current[number] = bar if bar.time > self._seen_until[number] else None
                if self._current[number] is None:
                    continue
                self._seen_until[number] = bar.time
                self._buffer.append(bar)
            self._rows[number] = self._end
            self._end += 1

    def may_trade(self, number: int) -> bool:
        """Not before a feed's first bar, on a bar seen before, or while a live feed is backfilling."""
        if self._ahead:
            return self._rows[number] >= 0
        return self._current[number] is not None and not adapter.is_backfilling(self.readers[number].feed)

    def step(self) -> tuple[Decisions, int, int] | None:
        """Decisions whose rows from `start` to `end` are those of the bars just closed, if any did."""
        self.sync()
        self._flush()
        if self._decisions is None or self._start == self._end:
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

    def note_equity(self, equity: float) -> float:
        return self.stream.note_equity(float(equity))

    def limit_beside(self, number: int, target: Records[Target], held: list[float]) -> None:
        """Cut a feed's standalone `target` to what is left by the weights `held` in the others."""
        self._flush()
        allocator, latest = self.stream.weights.allocator, self.stream.latest
        correlation = allocator.correlation
        if self._ahead and self._decisions:
            # The pipeline has run to the end of the data, so its own correlation knows the future.
            log, rows = self._decisions.observation.log, slice(self._correlated, self._end)
            correlation = self._correlation = self._correlation or Correlation(len(correlation.products))
            correlation.learn(log.bars[rows], log.risks[rows])
            latest, self._correlated = self._trace.take(self._rows), self._end
        weights = np.array(held)
        weights[number] = 0.0
        allocator.limit_beside(number, target, weights, latest["yearly_volatility"].copy(), correlation)

    def volatility(self, number: int) -> float:
        return float(self.latest(number).volatility)

    def propose(self, number: int, side: float, bracket: Bracket | None) -> None:
        """Let an order complete this bar's trade signal, with the side or the barriers that it lacks."""
        self.sync()
        bar, bracket = self._current[number], bracket if self.learns_brackets else None
        if bar is None or not (self._side_from_orders or bracket):
            return
        self._flush()
        row, models = self._to_bars([bar if self.readers[number].has_sides else bar._replace(side=side)])
        if row[0].side == side:
            if bracket:
                self.stream.set_bracket(number, bracket)
            self._decide(row, models)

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
            self._save(self._state)

    def close(self) -> None:
        self._flush()
        if self._state:
            self._save(self._state)
        elif self._end and not any(one.feed.islive() for one in self.readers):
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

    def _save(self, path: Path) -> None:
        self._flush()
        save_state(self.stream, path)

    def _check_logits(self) -> None:
        for one in self.readers:
            one.check_saw_a_logit()
