"""A user's own sizing rule."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from pydantic import Field

from calibrated_sizing.compiled import Floats, Ints, Records, record
from calibrated_sizing.errors import InputError
from calibrated_sizing.history import History, is_due
from calibrated_sizing.sizing.base import FittedRule, RuleLearner
from calibrated_sizing.user_code import UserClass

_STATE = record(ints="count fitted_at")


class Signal(NamedTuple):
    """What a rule's `size` is told. Returns are of the whole trade, on its side; NaN until measured."""

    probability: float
    """That the trade on `side` wins."""
    side: float
    uncertainty: float
    win: float
    loss: float
    volatility: float
    """The symbol's, for a year."""
    cost: float


class OwnRule(UserClass, FittedRule):
    """A class whose `size(signal)` gives an unsigned weight. It may also have `fit(probabilities, returns)`."""

    model_config = UserClass.model_config

    window: int = Field(1000, ge=1, le=10**7)
    """Resolved signals given to `fit`."""
    refit_every: int = Field(50, ge=1)
    """New ones between fits."""

    def outcomes_needed(self, by_calibrator: int) -> int:
        return super().outcomes_needed(by_calibrator) if hasattr(self.load(), "fit") else by_calibrator

    def start(self) -> RuleLearner:
        return _Caller(self)


class _Caller:
    def __init__(self, rule: OwnRule) -> None:
        self._rule, self._make = rule, rule.maker("size")
        self._model = self._make()
        self._fits, self._is_current = hasattr(self._model, "fit"), False
        self.state = np.zeros(1, _STATE)
        self.history = History(rule.window + rule.refit_every, (np.float64, 2))

    def advance(self, bets: Records, forecasts: Records, sizes: Records, past: Floats, known: Ints) -> Floats:
        used = ~np.isnan(past[:, 0])
        history, start = self.history.extend(past[used])
        state, weights = self.state[0], np.zeros(len(bets))
        counts = state["count"] + np.concatenate([[0], used.cumsum()])[known]
        flipped = (bets["side"] == 0) & (sizes["side"] < 0)
        win, loss = np.where(flipped, [bets["loss"], bets["win"]], [bets["win"], bets["loss"]])
        columns = (
            sizes["confidence"],
            sizes["side"],
            forecasts["uncertainty"],
            win,
            loss,
            bets["volatility"],
            bets["cost"],
        )
        for i, signal in enumerate(map(Signal._make, np.column_stack(columns).tolist())):
            if not signal.side or math.isnan(signal.probability) or (self._fits and counts[i] < 10):
                continue
            if self._fits and is_due(state, counts[i], self._rule.refit_every):
                state["fitted_at"], self._is_current = counts[i], False
            if self._fits and not self._is_current:
                end = start + state["fitted_at"] - state["count"]
                self._model, self._is_current = self._make(), True
                self._model.fit(*history[max(end - self._rule.window, 0) : end].T.copy())
            weights[i] = self._size(signal)
        state["count"] += used.sum()
        return weights

    def _size(self, signal: Signal) -> float:
        weight = self._model.size(signal)
        if isinstance(weight, Real) and math.isnan(weight) and any(map(math.isnan, signal)):
            return 0.0
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(
                f"{self._rule.type}: size gave {weight!r} at probability {signal.probability:g}; "
                "return a finite weight from 0 up, since the side is applied for you"
            )
        return float(weight)
