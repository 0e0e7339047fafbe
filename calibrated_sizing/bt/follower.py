"""Keeps a pipeline in step with a strategy's feeds, doing as little as it can on each bar.

Chunking never changes the pipeline's result. So preloaded feeds go through it at once, and other bars
wait in a buffer until somebody needs a decision.
"""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from calibrated_sizing.bars import BAR, interleave
from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.signals import Signals
from calibrated_sizing.compiled import Record, Records
from calibrated_sizing.errors import InputError, SizingWarning
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.pipeline.state import load_state, save_state
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.pipeline.trace import BLANK_TRACE, trace
from calibrated_sizing.sizing.correlation import Correlation
from calibrated_sizing.sizing.portfolio import weight_beside

SETTINGS = (*Policy.model_fields, "logit", "side", "state")

_BUFFERED_ROWS = 4096
_TIME = (BAR.names or ()).index("time")


class Follower:
    def __init__(
        self, strategy: Any, settings: Mapping[str, Any], standalone: bool = False, plan: Decisions | None = None
    ) -> None:
        """`standalone` is for a strategy that asks for sizes. `plan` holds decisions on every bar of every feed."""
        self._strategy, settings = strategy, dict(settings)
        self._state = Path(settings.pop("state")) if "state" in settings else None
        if isinstance(settings.get("logit"), tuple | list):
            settings.setdefault("classes", max(len(settings["logit"]), 2))
        self._find_signals(settings.pop("logit", "logit"), settings.pop("side", "side"))
        self.policy = self._make_policy(settings, standalone)
        terms.check_equity_is_right(strategy.broker, strategy.datas)
        self.stream = Stream(self.policy, [one.name for one in self.signals], standalone)
        if self._state and self._state.exists():
            load_state(self.stream, self._state)

        self._seen_until = self.stream.latest["time"].tolist()
        self._buffer: list[tuple[Any, ...]] = []
        self._clock = strategy.lines.datetime
        self._step = self._start = self._end = 0
        self._lengths, self._rows = [0] * len(self.signals), [-1] * len(self.signals)
        self._current: list[tuple[Any, ...] | None] = [None] * len(self.signals)
        self._decisions, self._trace = plan, trace(plan) if plan else BLANK_TRACE
        self._correlation: Correlation | None = None
        self._correlated = 0
        self._log: list[Records] | None = None

        trades = self.policy.signal == "trade" and standalone and plan is None
        self._side_from_orders = trades and not all(one.has_sides for one in self.signals)
        self.learns_brackets = trades and self.policy.take_profit is None and self.policy.stop_loss is None
        is_settled = self.policy.classes == 2 and not (
            plan or self._state or self._side_from_orders or self.learns_brackets
        )
        if is_settled and adapter.is_preloaded(strategy) and all(one.is_all_lines for one in self.signals):
            wholes = [one.whole() for one in self.signals]
            self._check_logits()
            self._advance(interleave([bars["time"] for bars in wholes], wholes))
        self._ahead = self._decisions is not None

    def _find_signals(self, logit: Any, side: Any) -> None:
        """Feeds without a logit, such as a benchmark, are left alone unless they are traded."""
        self._by_feed = {id(feed): Signals(self._strategy, feed, logit, side) for feed in self._strategy.datas}
        everything = list(self._by_feed.values())
        self.signals = [one for one in everything if not one.fault]
        if not self.signals:
            raise InputError(everything[0].fault)
        for number, one in enumerate(self.signals):
            one.number = number

    def _make_policy(self, settings: dict[str, Any], standalone: bool) -> Policy:
        owner = "CalibratedSizer" if standalone else "CalibratedStrategy"
        with_sides = [one.has_sides for one in self.signals]
        if any(with_sides):
            settings["signal"] = "trade"
        if settings.get("signal") == "trade" and not (all(with_sides) or standalone):
            raise InputError(f"{owner}: trade signals need a side on every feed; add a `side` column, or side='long'")
        broker = self._strategy.broker
        policy = Policy.parse({"fill": terms.fill_of(broker)} | settings, owner)
        if terms.is_simulated(broker) and policy.fill != terms.fill_of(broker):
            raise InputError(
                f"{owner}: fill is {policy.fill!r}, but the broker fills at {terms.fill_of(broker)!r}; "
                f"leave `fill` out, or call broker.set_coc({policy.fill == 'close'})"
            )
        return policy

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
        for number, one in enumerate(self.signals):
            if (length := len(one.clock)) <= self._lengths[number]:
                continue
            self._lengths[number] = length
            if not self._ahead:
                bar = one.current(self.policy.classes)
                self._current[number] = bar if bar[_TIME] > self._seen_until[number] else None
                if self._current[number] is None:
                    continue
                self._seen_until[number] = bar[_TIME]
                self._buffer.append(bar)
            self._rows[number] = self._end
            self._end += 1

    def may_trade(self, number: int) -> bool:
        """Not before a feed's first bar, on a bar seen before, or while a live feed is backfilling."""
        if self._ahead:
            return self._rows[number] >= 0
        return self._current[number] is not None and not adapter.is_backfilling(self.signals[number].feed)

    def step(self) -> tuple[Decisions, int, int] | None:
        """Decisions whose rows from `start` to `end` are those of the bars just closed, if any did."""
        self.sync()
        self._flush()
        if self._decisions is None or self._start == self._end:
            return None
        end = self._end if self._ahead else len(self._decisions.targets)
        return self._decisions, end - (self._end - self._start), end

    def latest(self, number: int) -> Record:
        """The trace of a feed's last bar."""
        self.sync()
        if self._ahead:
            return self._trace[self._rows[number]] if self._rows[number] >= 0 else BLANK_TRACE[0]
        self._flush()
        return self.stream.latest[number]

    def throttle(self, equity: float) -> float:
        return self.stream.throttle(float(equity))

    def weight_beside(self, number: int, held: list[float]) -> float:
        """A feed's target weight, given the weights `held` in the others."""
        self._flush()
        correlation, latest = self.stream.decider.allocator.correlation, self.stream.latest
        if self._ahead and self._decisions:
            # The pipeline has run to the end of the data, so its own correlation knows the future.
            ledger, rows = self._decisions.observation.ledger, slice(self._correlated, self._end)
            correlation = self._correlation = self._correlation or Correlation(len(correlation.products))
            if len(correlation.products) > 1:
                correlation.advance(ledger.bars[rows], ledger.volatility[rows])
            latest, self._correlated = self._trace.take(self._rows), self._end
        weights = np.array(held)
        weights[number] = 0.0
        return weight_beside(latest, weights, number, self.policy, self.policy.rule.is_joint, correlation)

    def volatility(self, number: int) -> float:
        return float(self.latest(number)["volatility"])

    def propose(self, number: int, side: float, bracket: tuple[float, float] | None) -> None:
        """Let an order complete this bar's trade signal, with the side or the barriers that it lacks."""
        self.sync()
        bar, bracket = self._current[number], bracket if self.learns_brackets else None
        if bar is None or not (self._side_from_orders or bracket):
            return
        self._flush()
        row = np.array([bar], BAR)
        if not self.signals[number].has_sides:
            row["side"] = side
        if row["side"][0] == side:
            if bracket:
                self.stream.set_bracket(number, bracket)
            self._advance(row)

    def _flush(self) -> None:
        if self._buffer:
            bars, self._buffer = np.array(self._buffer, BAR), []
            if self._side_from_orders:
                bars["logit"][bars["side"] == 0] = np.nan
            if self.learns_brackets:
                self.stream.keep_for_first_bracket(bars)
            self._advance(bars)

    def _advance(self, bars: Records) -> None:
        # Logged a chunk late, because limits that depend on equity act after the pipeline has.
        if self._log is not None and self._decisions is not None:
            self._log.append(trace(self._decisions))
        self._decisions, self._trace = self.stream.advance(bars)

    def keep_log(self) -> None:
        self._log = self._log or []

    def log(self) -> Records:
        """The trace of every bar since `keep_log`."""
        self._flush()
        last = trace(self._decisions) if self._decisions else BLANK_TRACE[:0]
        return last[: self._end] if self._ahead else np.concatenate([*(self._log or []), last])

    def end_bar(self) -> None:
        if self._state and any(one.feed.islive() and self.may_trade(one.number) for one in self.signals):
            self._save(self._state)

    def close(self) -> None:
        self._flush()
        if self._state:
            self._save(self._state)
        elif self._end and not any(one.feed.islive() for one in self.signals):
            self._check_logits()
            resolved, needed = self.stream.observer.labeler.resolved_counts.max(), self.policy.outcomes_needed
            if resolved < needed:
                fix = "pass side=, so that every bar's logit counts" if self._side_from_orders else "give more history"
                warnings.warn(f"Nothing was sized: {resolved} of {needed} signals resolved; {fix}", SizingWarning, 2)

    def _save(self, path: Path) -> None:
        self._flush()
        save_state(self.stream, path)

    def _check_logits(self) -> None:
        for one in self.signals:
            one.check_saw_a_logit()
