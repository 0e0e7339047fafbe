"""A user's own sizing rule."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.refits import RefittedModel, RefitWindow
from calibrated_sizing._support.user_code import UserClass
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.rules.base import FittedRule, RuleLearner, rows_used

_LEAST_ROWS = 10


class Bet(NamedTuple):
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
    """A class whose `size(signal)` gives an unsigned weight. It may also have `fit(probabilities, returns)`.

    Parameters
    ----------
    model : class or object
        Your class, or an instance to copy.
    type : str
        In place of `model`: "file.py:Class" or "package.module:Class".
    window : int, default 1000
        Resolved signals given to `fit`.
    refit_every : int, default 50
        New ones between fits.
    **arguments
        Passed to your constructor, as is any setting above that you give and that it names.

    Examples
    --------
    >>> class Threshold:
    ...     def __init__(self, least):
    ...         self.least = least
    ...
    ...     def size(self, signal):
    ...         return 0.5 if signal.probability > self.least else 0.0
    >>> pipeline = cs.Pipeline(rule=cs.OwnRule(model=Threshold, least=0.55))
    """

    model_config = UserClass.model_config

    window: int = Field(1000, ge=1, le=10**7)
    """Resolved signals given to `fit`."""
    refit_every: int = Field(50, ge=1)
    """New ones between fits."""

    def outcomes_needed(self, by_calibrator: int) -> int:
        return super().outcomes_needed(by_calibrator) if hasattr(self.load(), "fit") else by_calibrator

    def start(self, stretch: int) -> RuleLearner:
        return _Caller(self, stretch)


class _Caller(RuleLearner):
    SAVED = ("window",)

    def __init__(self, rule: OwnRule, stretch: int) -> None:
        self._rule, self._make = rule, rule.maker("size")
        self._unfitted = self._make()
        self._fits = hasattr(self._unfitted, "fit")
        self._model = RefittedModel(self._fit)
        self.window = RefitWindow(rule.window * stretch, _LEAST_ROWS * self._fits, rule.refit_every * stretch, 2)

    def weigh(self, forecasts: Records[Forecast], costs: Floats, past: Floats, known: Ints) -> Floats:
        wanted = (forecasts["side"] != 0) & ~np.isnan(forecasts["confidence"])
        refits = self.window.plan(*rows_used(past, ~np.isnan(past[:, 0]), known), wanted)
        told = ("confidence", "side", "probability_error", "win", "loss", "yearly_volatility")
        bets = np.column_stack([*(forecasts[name] for name in told), costs]).tolist()
        weights = np.zeros(len(forecasts))
        for i, model, _ in self._model.for_each_signal(refits):
            weights[i] = self._size(model, Bet(*bets[i]))
        return weights

    def _fit(self, past: Floats) -> Any:
        if not self._fits:
            return self._unfitted
        model = self._make()
        model.fit(*past.T.copy())
        return model

    def _size(self, model: Any, signal: Bet) -> float:
        weight = model.size(signal)
        if isinstance(weight, Real) and math.isnan(weight) and any(map(math.isnan, signal)):
            return 0.0
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(
                f"{self._rule.type}: size gave {weight!r} at probability {signal.probability:g}; "
                "return a finite weight from 0 up, since the side is applied for you"
            )
        return float(weight)
