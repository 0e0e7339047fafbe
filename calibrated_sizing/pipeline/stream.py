"""The stages joined into one stateful step."""

from collections.abc import Sequence

import numpy as np

from calibrated_sizing.bars import BAR, NOT_YET, check_prices
from calibrated_sizing.compiled import Records
from calibrated_sizing.history import History
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decider, Decisions, Forecaster, Observer
from calibrated_sizing.pipeline.trace import BLANK_TRACE, keep_last, trace
from calibrated_sizing.sizing.limits import apply_throttle, throttle

UNNAMED = "asset"


_RESCORED_BARS = 5000


class Stream:
    def __init__(self, policy: Policy, symbols: Sequence[str], standalone: bool = False) -> None:
        """With `standalone`, each symbol is sized as if nothing else were held."""
        self._policy, self._symbols, self._standalone = policy, tuple(symbols), standalone
        self._start_stages()
        self.latest = BLANK_TRACE.repeat(len(symbols))
        self.latest["time"] = NOT_YET
        self.equity_peak = np.zeros(1)
        self.brackets = np.full((len(symbols), 2), np.nan)
        self.before_brackets = History(_RESCORED_BARS * len(symbols), BAR)

    def _start_stages(self) -> None:
        policy, symbols = self._policy, len(self._symbols)
        self.observer = Observer(policy, symbols)
        self.forecaster = Forecaster(policy, symbols)
        self.decider = Decider(policy, symbols, self._standalone)

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._symbols

    def throttle(self, equity: float) -> float:
        """Note the equity, and return the share of full size that `max_drawdown` allows."""
        return throttle(self.equity_peak, equity, self._policy.max_drawdown or 0.0)

    def advance(self, bars: Records, share: float = 1.0) -> tuple[Decisions, Records]:
        """The decisions on these bars, at this share of full size, and their trace."""
        check_prices(bars, self._symbols)
        if self._has_brackets():
            bars["take_profit"], bars["stop_loss"] = self.brackets[bars["symbol"]].T
        observation = self.observer.advance(bars)
        decisions = self.decider.advance(observation, self.forecaster.advance(observation))
        if share < 1:
            apply_throttle(decisions.targets, 0, len(bars), share)
        rows = trace(decisions)
        keep_last(rows, self.latest)
        return decisions, rows

    def keep_for_first_bracket(self, bars: Records) -> None:
        if not self._has_brackets():
            self.before_brackets.extend(bars)

    def set_bracket(self, symbol: int, bracket: tuple[float, float]) -> None:
        """Label this symbol's signals with a take-profit and a stop-loss from now on.

        The first bracket shows what the trades are, so learning starts over, on the bars kept for it.
        """
        if not self._has_brackets():
            self.brackets[:] = bracket
            self._start_stages()
            self.advance(self.before_brackets.rows[-_RESCORED_BARS * len(self._symbols) :])
            self.before_brackets = History(None, BAR)
        self.brackets[symbol] = bracket

    def _has_brackets(self) -> bool:
        return bool(self.brackets.item(0) > 0)
