"""The pipeline on its own, for any trading loop."""

import math
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrated_sizing.bars import (
    AWAITED,
    BAR,
    FROM_PRICES,
    check_prices,
    show_time,
    supplied_outcomes,
    to_microseconds,
)
from calibrated_sizing.calibration.base import to_temperature
from calibrated_sizing.compiled import Records
from calibrated_sizing.errors import InputError, listed, suggest
from calibrated_sizing.logits import as_score, as_shares, to_logit
from calibrated_sizing.pipeline.frames import to_bars, with_plain_names
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.state import load_state, save_state, saved_settings
from calibrated_sizing.pipeline.stream import UNNAMED, Stream
from calibrated_sizing.pipeline.trace import TRACE, to_frame
from calibrated_sizing.sizing.limits import LIMITS

_CHUNK = 100_000


class Decision(NamedTuple):
    target_weight: float
    probability: float
    uncertainty: float
    temperature: float
    limit: str


class Pipeline:
    """Logits in, target weights out, a bar at a time or many at once.

    It takes the settings of `CalibratedSizer`. `cost` is one way, as a share of the traded value.
    Bars no later than a symbol's last are ignored. Times with a zone become UTC.
    """

    def __init__(self, symbols: Sequence[str] = (UNNAMED,), cost: float = 0.0002, **settings: Any) -> None:
        names = [symbols] if isinstance(symbols, str) else list(symbols)
        if not names or len(set(names)) < len(names):
            raise InputError(f"Pipeline: symbols are {names}; name each one once")
        if not 0 <= cost < 1:
            raise InputError(f"Pipeline: cost is {cost}; give a share of the traded value, such as 0.0002")
        self._stream = Stream(Policy.parse(settings, "Pipeline"), names)
        self._numbers, self._cost = {name: number for number, name in enumerate(names)}, cost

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
        score, flat = as_score(logit, self._stream.policy.classes)
        self._check_sides(side is not None, score == score)
        if side is not None and not abs(side) > 0:
            score, side = math.nan, None
        prices = (close if price is None else price for price in (open, high, low, close))
        signal = score, flat, np.sign(side or 0.0), self._cost, math.nan, math.nan, math.nan
        bar = *prices, *signal, stamp, number, AWAITED if await_outcome else FROM_PRICES
        if equity is None and self._stream.policy.max_drawdown:
            raise InputError("Pipeline: max_drawdown needs your equity; pass equity= with each bar")
        row = self._advance(np.array([bar], BAR), equity)[0]
        temperature = float(to_temperature(row["slope"]))
        figures = row["target_weight"].item(), row["probability"].item(), row["uncertainty"].item()
        return Decision(*figures, temperature, LIMITS[row["limit"]])

    def update(self, frame: pd.DataFrame, equity: float | None = None) -> pd.DataFrame:
        """Take many bars: a history to warm up on, or several symbols' bars of one time.

        The frame is indexed by time, with `close` and any of `open`, `high`, `low`, `logit` or
        `probability`, `side`, `symbol`, and `outcome` with `resolved_at`. Returns the new decisions.
        """
        frame = with_plain_names(frame)
        logits = self._logits_in(frame)
        self._check_sides("side" in frame, logits is not None)
        bars, _ = to_bars(frame, logits, self._number, self._cost)
        bars = bars[bars["time"] > self._stream.latest["time"][bars["symbol"]]]
        check_prices(bars, self._stream.symbols)
        rows, cuts = np.empty(len(bars), TRACE), bars["time"].searchsorted(bars["time"][::_CHUNK]).tolist()
        for start, end in pairwise(dict.fromkeys([*cuts, len(bars)])):
            rows[start:end] = self._advance(bars[start:end], equity)
        return to_frame(rows, self._stream.symbols, frame.index.tz)

    def resolve(self, time: Any, outcome: float, symbol: str | None = None) -> None:
        """Give the outcome (1, 0, or 0.5 for a tie) of the signal awaited since `time`. The next bar learns it."""
        trades, number = self._stream.observer.labeler.trades, self._number(symbol)
        awaited = trades["resolves"] == AWAITED
        found = awaited & (trades["time"] == to_microseconds([time])[0]) & (trades["symbol"] == number)
        if not found.any():
            raise InputError(
                f"Pipeline: no signal of {show_time(time)} awaits an outcome; step with await_outcome=True"
            )
        trades["outcome"][found], trades["resolves"][found] = supplied_outcomes(
            as_shares(outcome, "outcome"), self._stream.latest["time"][number : number + 1] + 1
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state atomically. A file that holds anything but this pipeline's state is left alone."""
        save_state(self._stream, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], cost: float = 0.0002, **settings: Any) -> Self:
        """Continue from a file. Any settings given must be the ones that it was saved under."""
        symbols, saved = saved_settings(Path(path))
        for key in saved.keys() - settings.keys():
            if isinstance(saved[key], dict) and ":" in saved[key]["type"]:
                raise InputError(f"{path} names your own {key}, and a state file may not run code; pass {key}= again")
        pipeline = cls(settings.pop("symbols", symbols), cost, **saved | settings)
        load_state(pipeline._stream, Path(path))
        return pipeline

    def _advance(self, bars: Records, equity: float | None) -> Records:
        if equity is not None and not math.isfinite(equity):
            raise InputError(f"Pipeline: equity is {equity}; give a finite amount")
        return self._stream.advance(bars, 1.0 if equity is None else self._stream.throttle(float(equity)))[1]

    def _logits_in(self, frame: pd.DataFrame) -> Any:
        if self._stream.policy.classes == 2:
            return (
                to_logit(frame["probability"])
                if "probability" in frame and "logit" not in frame
                else frame.get("logit")
            )
        if not {"down", "flat", "up"} <= set(frame):
            raise InputError(f"Pipeline: three classes need columns down, flat and up; found {listed(frame.columns)}")
        return frame[["down", "flat", "up"]]

    def _check_sides(self, has_side: bool, has_logit: bool) -> None:
        if has_logit and has_side != (self._stream.policy.signal == "trade"):
            fix = "make it with signal='trade'" if has_side else "give each logit a side"
            raise InputError(f"Pipeline: it was made for {self._stream.policy.signal} signals; {fix}")

    def _number(self, symbol: str | None) -> int:
        if symbol is None and len(self._numbers) == 1:
            return 0
        if symbol is not None and self._stream.symbols == (UNNAMED,):
            if list(self._numbers) not in ([UNNAMED], [symbol]):
                raise InputError(f"Pipeline: it was given {listed(self._numbers)} and {symbol}; list them in symbols=")
            self._numbers = {symbol: 0}
        if symbol not in self._numbers:
            raise InputError(f"Pipeline: symbol is {symbol!r}; {suggest(symbol, self._numbers)}")
        return self._numbers[symbol]
