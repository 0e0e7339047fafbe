"""Keeps a pipeline in step with a strategy's feeds, doing as little as it can on each bar.

Chunking never changes the pipeline's result. So preloaded feeds go through it at once, and other bars
wait in a buffer until somebody needs a decision.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibrated_sizing.bars import BAR, interleave
from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.signals import Signals
from calibrated_sizing.compiled import Records
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.pipeline.stream import Stream

_BUFFERED_ROWS = 4096


class Follower:
    def __init__(self, strategy: Any, settings: Mapping[str, Any], plan: Decisions | None = None) -> None:
        """`plan` holds decisions already made on every bar of every feed."""
        self._strategy, settings = strategy, dict(settings)
        sources = settings.pop("logit", "logit"), settings.pop("side", "side")
        self._all = {id(feed): Signals(strategy, feed, 0, *sources) for feed in strategy.datas}
        self.signals = [one for one in self._all.values() if one.has_logits] or [*self._all.values()][:1]
        for number, one in enumerate(self.signals):
            one.number = number
            one.check()
        self.names = [one.name for one in self.signals]
        terms.check_equity_is_right(strategy.broker, strategy.datas)

        settings.setdefault("fill", terms.fill_of(strategy.broker))
        if any(one.has_sides for one in self.signals):
            settings["signal"] = "trade"
        self.policy = Policy.parse(settings, type(strategy).__name__)
        self._stream = Stream(self.policy, self.names)
        self._buffer: list[tuple[Any, ...]] = []
        self._step, self._lengths = 0, [0] * len(self.signals)
        self._rows = [-1] * len(self.signals)
        self.start = self.end = 0
        self._decisions = plan
        if plan is None and adapter.is_preloaded(strategy) and all(one.is_all_lines for one in self.signals):
            self._advance(interleave([one.whole() for one in self.signals]))
        self._ahead = self._decisions is not None

    def sync(self) -> None:
        """Take in the bars that have closed since the last call."""
        if self._step == len(self._strategy):
            return
        self._step, self.start = len(self._strategy), self.end
        for number, one in enumerate(self.signals):
            if len(one.feed) > self._lengths[number]:
                self._lengths[number], self._rows[number] = len(one.feed), self.end
                self.end += 1
                if not self._ahead:
                    self._buffer.append(one.current())
        if len(self._buffer) >= _BUFFERED_ROWS:
            self._flush()

    def step(self) -> tuple[Decisions, int, int]:
        """Decisions whose rows from `start` to `end` are those of the bars just closed."""
        self.sync()
        self._flush()
        assert self._decisions is not None
        if self._ahead:
            return self._decisions, self.start, self.end
        rows = len(self._decisions.targets)
        return self._decisions, rows - (self.end - self.start), rows

    def _flush(self) -> None:
        if self._buffer:
            bars, self._buffer = np.array(self._buffer, BAR), []
            self._advance(bars)

    def _advance(self, bars: Records) -> None:
        self._decisions, self._trace = self._stream.advance(bars)
