"""The stages joined into one stateful step."""

import math
import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import SizingWarning
from calibrated_sizing._support.history import History
from calibrated_sizing._support.kernels.crew import expect
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing.data.bars import AWAITED, NEVER, NOT_YET, Bar
from calibrated_sizing.execution.account import Holding
from calibrated_sizing.execution.costs import set_expected_costs
from calibrated_sizing.pipeline.health import describe
from calibrated_sizing.pipeline.notices import event_cautions, silence_caution
from calibrated_sizing.pipeline.rehearsal import rehearse
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions, ForecastStage, OutcomeStage, WeightStage, count_groups
from calibrated_sizing.pipeline.trace import BLANK_TRACE, Trace, keep_last, trace
from calibrated_sizing.pipeline.watch import ALARMS, NEW_SCALE, Watch
from calibrated_sizing.portfolio.brackets import Bracket
from calibrated_sizing.portfolio.limits import drawdown_share, limit_drawdown
from calibrated_sizing.signals.suspicions import column_cautions, reversal_cautions

_RESCORED_BARS, _BARS_BETWEEN_CHECKS = 5000, 100


class Stream(Stateful):
    SAVED = (
        "outcomes",
        "forecasts",
        "weights",
        "latest",
        "equity_peak",
        "brackets",
        "before_brackets",
        "watch",
        "given",
    )

    def __init__(
        self, settings: RunSettings, symbols: Sequence[str], standalone: bool = False, breadth: int = 0
    ) -> None:
        """With `standalone`, each symbol is sized as if nothing else were held. See `ForecastStage` for `breadth`."""
        self.breadth = breadth or len(symbols)
        self.origin: tuple[Any, ...] = ()
        """What identifies the file that it was last read from or written to."""
        self.settings, self.symbols, self._standalone = settings, tuple(symbols), standalone
        if settings.ignores_beliefs:
            warnings.warn(
                "The calibrator `none` takes the model at its word, and ignores `prior_sharpe`", SizingWarning, 3
            )
        self._unchecked = 0
        self._first_chunks: list[tuple[Any, Any]] | None = []
        """Kept until the first check, since a bar at a time is too few to judge."""
        self._said: set[int] = set()
        expect(partial(rehearse, settings, len(symbols)))
        self._start_stages()
        self.latest = BLANK_TRACE.repeat(len(symbols))
        self.latest["time"] = NOT_YET
        self.given = np.full((len(symbols), len(settings.each_model)), np.nan)
        """Each symbol's last scores as a `Pipeline` was given them."""
        self.equity_peak = np.zeros(1)
        self.brackets = np.full((len(symbols), len(Bracket._fields)), np.nan)
        self.before_brackets = History(_RESCORED_BARS * len(symbols), Bar.DTYPE)

    def _start_stages(self) -> None:
        self.outcomes = OutcomeStage(self.settings, len(self.symbols))
        self.forecasts = ForecastStage(self.settings, len(self.symbols), self.breadth)
        self.weights = WeightStage(self.settings, self.symbols, self._standalone, self.breadth)
        self.watch = Watch(len(self.symbols), count_groups(self.settings, len(self.symbols)))

    @cached_property
    def book(self) -> Records[Holding]:
        """Made on first use, since a lone symbol may be named only by its first bar."""
        return self.settings.book(self.symbols)

    def name_symbol(self, name: str) -> None:
        self.symbols = (name,)
        vars(self).pop("book", None)

    def note_equity(self, equity: float) -> float:
        """Returns the share of full size that `max_drawdown` allows."""
        return drawdown_share(self.equity_peak, equity, self.settings.max_drawdown or 0.0)

    def decide(
        self, bars: Records[Bar], share: float = 1.0, model_scores: Floats | None = None
    ) -> tuple[Decisions, Records[Trace]]:
        """The decisions on these bars, at this share of full size, and their trace."""
        set_expected_costs(bars, self.book)
        if self.has_brackets:
            bars["take_profit"], bars["stop_loss"], bars["trailing_stop"] = self.brackets[bars["symbol"]].T
        observation = self.outcomes.observe(bars, model_scores)
        decisions = self.weights.weigh(observation, self.forecasts.forecast(observation))
        if share < 1:
            limit_drawdown(decisions.targets, 0, len(bars), share)
        rows = trace(decisions)
        if keep_last(rows, self.latest):
            for caution in event_cautions(observation.log, self.symbols, is_live=True):
                warnings.warn(caution, SizingWarning, stacklevel=4)
        if raised := self.watch.follow(decisions) & ~NEW_SCALE:  # that has been said, as an event
            for name, alarm in describe(self.watch, self.symbols).alarms.items():
                if raised >> ALARMS.index(name) & 1:
                    warnings.warn(alarm, SizingWarning, stacklevel=4)
        if len(gone := observation.log.delistings):
            names = [self.symbols[number] for number in np.unique(gone["symbol"])]
            warnings.warn(silence_caution(names, is_over=False), SizingWarning, stacklevel=4)
        self._unchecked += len(bars)
        if self._first_chunks is not None and 0 < len(bars) < _BARS_BETWEEN_CHECKS:
            self._first_chunks.append((bars, model_scores))
        if self._unchecked >= _BARS_BETWEEN_CHECKS:
            self._warn_of_suspicions(bars, model_scores)
        return decisions, rows

    def _warn_of_suspicions(self, bars: Records[Bar], model_scores: Floats | None) -> None:
        """Each kind is said once."""
        if self._first_chunks and len(bars) < _BARS_BETWEEN_CHECKS:
            kept_bars, kept_scores = zip(*self._first_chunks, strict=True)
            bars = cast("Records[Bar]", np.concatenate(kept_bars))
            model_scores = np.concatenate(kept_scores) if self.settings.models else None
        self._unchecked, self._first_chunks = 0, None
        columns = column_cautions(bars, model_scores, self.settings)
        found = columns, reversal_cautions(self.outcomes.skills())
        for kind, cautions in enumerate(found):
            if cautions and kind not in self._said:
                self._said.add(kind)
                warnings.warn(" ".join(cautions), SizingWarning, stacklevel=5)

    def keep_for_first_bracket(self, bars: Records[Bar]) -> None:
        if not self.has_brackets:
            self.before_brackets.extend(bars)

    def set_bracket(self, symbol: int, bracket: Bracket) -> None:
        """Label this symbol's signals with these barriers from now on.

        The first bracket shows what the trades are, so learning starts over, on the bars kept for it.
        """
        if not self.has_brackets:
            self.brackets[:] = bracket
            self._start_stages()
            self.decide(cast("Records[Bar]", self.before_brackets.rows[-_RESCORED_BARS * len(self.symbols) :]))
            self.before_brackets = History(None, Bar.DTYPE)
        self.brackets[symbol] = bracket

    def end_awaited_trade(self, symbol: int, entry: float, exit: float) -> None:
        """Score the symbol's oldest awaited signal on these prices, at its next bar. NaN means that it never traded."""
        trades = self.outcomes.tracker.trades
        for trade in map(
            trades.__getitem__, np.flatnonzero((trades["resolves"] == AWAITED) & (trades["symbol"] == symbol))[:1]
        ):
            if math.isnan(entry):
                trade.exit, trade.resolves = trade.entry, NEVER
            else:
                trade.entry, trade.exit, trade.age = entry, exit, max(trade.age, 1)
                trade.outcome = (1 + np.sign(trade.side * (exit - entry))) / 2
                trade.resolves = self.latest[symbol].time + 1

    @property
    def has_brackets(self) -> bool:
        return bool(self.brackets.item(0) > 0)
