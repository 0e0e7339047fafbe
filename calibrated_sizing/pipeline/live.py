"""The pipeline on its own, for any trading loop."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrated_sizing._support.errors import InputError, listed, suggest
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.base import NO_SKILL_TEMPERATURE
from calibrated_sizing.data.arrays import as_shares
from calibrated_sizing.data.bars import AWAITED, NEVER, Bar, build_bars, sort_bars
from calibrated_sizing.data.clock import show_time, to_microseconds
from calibrated_sizing.execution.account import Account
from calibrated_sizing.pipeline.frames import bar_columns, with_plain_names
from calibrated_sizing.pipeline.settings import UNNAMED, RunSettings
from calibrated_sizing.pipeline.state import read_state, resume, save_state
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.pipeline.trace import Trace, to_frame
from calibrated_sizing.portfolio.limits import LIMITS

_CHUNK = 100_000


class Decision(NamedTuple):
    target_weight: float
    probability: float
    uncertainty: float
    temperature: float
    limit: str


class Pipeline:
    """Logits in, target weights out, a bar at a time or many at once.

    Bars no later than a symbol's last are ignored. Times with a zone become UTC.

    Parameters
    ----------
    symbols : sequence of str
        Every symbol that it will be given. One symbol needs no name.
    cost : float, optional
        Of trading one way, as a share of the value traded. By default the `account`'s, or else 0.0002.
    **settings
        Those of `CalibratedSizer`, such as `horizon`, `calibrator` and `rule`; or `sizer_settings(config)`.

    Examples
    --------
    >>> pipeline = cs.Pipeline(calibrator="none", rule=cs.Fixed(weight=0.5))
    >>> pipeline.step("2024-01-02", close=100.0, logit=-0.3).target_weight
    -0.5
    """

    def __init__(self, symbols: Sequence[str] = (UNNAMED,), cost: float | None = None, **settings: Any) -> None:
        names = [symbols] if isinstance(symbols, str) else list(symbols)
        if not names or len(set(names)) < len(names):
            raise InputError(f"Pipeline: symbols are {names}; name each one once")
        if cost is not None and not (isinstance(cost, Real) and 0 <= cost < 1):
            raise InputError(f"Pipeline: cost is {cost!r}; give a share of the traded value, such as 0.0002")
        given = settings | {"cost": cost, "account": settings.get("account") or Account()}
        self._stream = Stream(RunSettings.parse(given, "Pipeline"), names)
        self._kind = self.settings.kind
        self._usual_side = {"long": 1.0, "short": -1.0, None: None}[self.settings.usual_side]
        self._numbers = {name: number for number, name in enumerate(names)}

    @property
    def settings(self) -> RunSettings:
        """Every setting, as an attribute of its name."""
        return self._stream.settings

    def step(
        self,
        time: Any,
        close: float,
        logit: ArrayLike | None = None,
        *,
        open: float | None = None,
        high: float | None = None,
        low: float | None = None,
        side: float | None = None,
        symbol: str | None = None,
        equity: float | None = None,
        await_outcome: bool = False,
    ) -> Decision | None:
        """Take one bar at its close, and return its decision; None if it has been seen.

        `equity` is needed by `max_drawdown`. With `await_outcome`, `resolve` scores the signal, not the prices.
        """
        number, stamp = self._number(symbol), int(pd.Timestamp(time).as_unit("us").asm8.view(np.int64))
        if stamp <= self._stream.latest["time"][number]:
            return None
        score, flat_score = self._kind.score_of(logit)
        side = self._usual_side if side is None else side
        self._check_sides(side is not None, score == score)
        if equity is None and self.settings.max_drawdown:
            raise InputError("Pipeline: max_drawdown needs your equity; pass equity= with each bar")
        optional = {"open": open, "high": high, "low": low, "side": side}
        columns = {name: value for name, value in optional.items() if value is not None}
        columns |= {"time": stamp, "symbol": number, "close": close, "score": score, "flat_score": flat_score}
        if await_outcome:
            columns["resolves"] = AWAITED
        rows = self._decide(build_bars(columns, self._stream.symbols), equity)
        row = dict(zip(Trace.FIELDS, rows.item(), strict=True))
        temperature = 1 / max(row["slope"], 1 / NO_SKILL_TEMPERATURE)
        return Decision(row["target_weight"], row["probability"], row["uncertainty"], temperature, LIMITS[row["limit"]])

    def update(self, frame: pd.DataFrame, equity: float | None = None) -> pd.DataFrame:
        """Take many bars: a history to warm up on, or several symbols' bars of one time.

        The frame is indexed by time, with `close` and any of `open`, `high`, `low`, `logit` or
        `probability`, `side`, `symbol`, and `outcome` with `resolved_at`. Returns the new decisions.
        """
        frame = with_plain_names(frame)
        columns, symbols = bar_columns(frame, self._number), self._stream.symbols
        scores = self._kind.scores_in(frame)
        if self._usual_side:
            columns.setdefault("side", np.full(len(frame), self._usual_side))
        self._check_sides("side" in columns, scores is not None)
        if scores is not None:
            columns["score"], columns["flat_score"] = scores
        is_new = columns["time"] > self._stream.latest["time"][columns["symbol"]]
        if not is_new.all():
            columns = {name: values[is_new] for name, values in columns.items()}
        bars, _ = sort_bars(build_bars(columns, symbols), symbols)
        rows, cuts = Trace.empty(len(bars)), bars["time"].searchsorted(bars["time"][::_CHUNK]).tolist()
        for start, end in pairwise(dict.fromkeys([*cuts, len(bars)])):
            rows[start:end] = self._decide(bars[start:end], equity)
        return to_frame(rows, self._stream.symbols, frame.index.tz)

    def resolve(self, time: Any, outcome: float, symbol: str | None = None) -> None:
        """Give the outcome (1, 0, or 0.5 for a tie) of the signal awaited since `time`. The next bar learns it."""
        trades, number = self._stream.outcomes.tracker.trades, self._number(symbol)
        awaited = trades["resolves"] == AWAITED
        found = awaited & (trades["time"] == to_microseconds([time])[0]) & (trades["symbol"] == number)
        if not found.any():
            raise InputError(
                f"Pipeline: no signal of {show_time(time)} awaits an outcome; step with await_outcome=True"
            )
        share = as_shares(outcome, "outcome").item()
        trades["outcome"][found] = share
        trades["resolves"][found] = NEVER if math.isnan(share) else self._stream.latest[number].time + 1

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state atomically. A file that holds anything but this pipeline's state is left alone."""
        save_state(self._stream, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], cost: float | None = None, **settings: Any) -> Self:
        """Continue from a file. Any settings given must be the ones that it was saved under, but for its costs."""
        state = read_state(Path(path))
        saved = dict(state.settings)
        for key in saved.keys() - settings.keys():
            if isinstance(saved[key], dict) and ":" in saved[key].get("type", ""):
                raise InputError(f"{path} names your own {key}, and a state file may not run code; pass {key}= again")
        if cost is not None:
            saved["cost"] = cost
        pipeline = cls(settings.pop("symbols", state.symbols), **saved | settings)
        pipeline._stream = resume(pipeline.settings, pipeline._stream.symbols, state, Path(path))
        return pipeline

    def _decide(self, bars: Records[Bar], equity: float | None) -> Records[Trace]:
        if equity is not None and not math.isfinite(equity):
            raise InputError(f"Pipeline: equity is {equity}; give a finite amount")
        return self._stream.decide(bars, 1.0 if equity is None else self._stream.note_equity(float(equity)))[1]

    def _check_sides(self, has_side: bool, has_logit: bool) -> None:
        if has_logit and has_side != self._kind.has_side:
            fix = "make it with signal='trade'" if has_side else "give each logit a side"
            raise InputError(f"Pipeline: it was made for {self._kind.name} signals; {fix}")

    def _number(self, symbol: str | None) -> int:
        if symbol is None and len(self._numbers) == 1:
            return 0
        if symbol is not None and symbol not in self._numbers and len(self._numbers) == 1:
            if self._stream.symbols != (UNNAMED,):
                raise InputError(f"Pipeline: it was given {listed(self._numbers)} and {symbol}; list them in symbols=")
            self._numbers = {symbol: 0}
            self._stream.name_symbol(symbol)
        if symbol not in self._numbers:
            raise InputError(f"Pipeline: symbol is {symbol!r}; {suggest(symbol, self._numbers)}")
        return self._numbers[symbol]
