"""Kelly sizing: the weight of greatest expected log growth, or a fraction of it."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from calibrated_sizing._support.compiled import Floats, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.forecast import Forecast, discount
from calibrated_sizing.outcomes.scores import WIDEST_SCORE
from calibrated_sizing.rules.base import FormulaRule, Leverage, Size
from calibrated_sizing.rules.tolerance import Tolerance, constrained_weight, worst_case

_MOST_LOST = 0.9  # of equity, if the worst move on record came again at today's volatility
_LEAST_OUTCOMES = 30
_LEAST_EDGE = 1e-6  # of the risk; less is rounding


class _OnPayoffs(FormulaRule):
    def outcomes_needed(self, by_calibrator: int) -> int:
        return max(by_calibrator, _LEAST_OUTCOMES)


class Kelly(_OnPayoffs):
    """A fraction of edge over second moment, after costs, levered on the portfolio's own track record.

    Parameters
    ----------
    fraction : float, default 0.25
        Share of the growth-optimal weight. Beyond 1 there is more risk and less growth.
    tolerance : mapping, optional
        In place of `fraction`: at most this `chance` of ever falling `drawdown` below the starting equity.
    joint : bool, default True
        Solve for all symbols' weights together, allowing for their correlation.
    hold_drift : bool, default False
        Also hold what the calibrator expects of the market without the model's help.
    prior_sharpe : float, optional
        The yearly Sharpe ratio after costs that you already believe in, from earlier research.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.Kelly(fraction=0.5))
    >>> careful = cs.Kelly(tolerance={"drawdown": 0.2, "chance": 0.05})
    >>> careful.fraction is None
    True
    """

    type: Literal["kelly"] = "kelly"
    fraction: float | None = Field(0.25, gt=0, le=2)
    """Share of the growth-optimal weight. Beyond 1 there is more risk and less growth."""
    tolerance: Tolerance | None = None
    """In place of `fraction`: the drawdown that you can bear, and the chance of it."""
    joint: bool = True
    """Solve for all symbols' weights together, allowing for their correlation."""
    hold_drift: bool = False
    """Also hold what the calibrator expects of the market without the model's help."""
    prior_sharpe: float | None = Field(None, ge=0, le=10)
    """The yearly Sharpe ratio after costs that you already believe in, from earlier research."""

    @model_validator(mode="before")
    @classmethod
    def _one_measure_of_risk(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        settings = {"fraction": None if given.get("tolerance") else 0.25, **given}
        if (settings["fraction"] is None) == (not settings.get("tolerance")):
            raise ValueError("give either `fraction` or `tolerance`, not both or neither")
        return settings

    @property
    def is_joint(self) -> bool:
        return self.joint

    @property
    def leverage(self) -> Leverage:
        # For small returns, the bound on drawdown is met at this fraction.
        fraction = min(2 / (self.tolerance.exponent + 1), 1.0) if self.tolerance else self.fraction
        return Leverage(fraction or 0.0, self.prior_sharpe or 0.0, self.hold_drift)

    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        _kelly(forecasts, costs, sizes, self.fraction or 0.0, self.hold_drift)
        if self.tolerance:
            _keep_to_tolerance(forecasts, costs, sizes, self.tolerance.exponent)


class KellyBinary(_OnPayoffs):
    """The textbook p/L - (1 - p)/W, which takes every win and every loss to be of average size.

    Parameters
    ----------
    fraction : float, default 0.25
        Share of the textbook weight.

    Examples
    --------
    >>> pipeline = cs.Pipeline(rule=cs.KellyBinary(fraction=0.1))
    """

    type: Literal["kelly_binary"] = "kelly_binary"
    fraction: float = Field(0.25, gt=0, le=2)
    """Share of the textbook weight."""

    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        _kelly_binary(forecasts, sizes, self.fraction)


@compiled
def _kelly(
    forecasts: Records[Forecast], costs: Floats, sizes: Records[Size], fraction: float, holds_drift: bool
) -> None:
    """Fill in each size as `fraction` of the discounted edge over the second moment."""
    for i in range(len(forecasts)):
        forecast, size = forecasts[i], sizes[i]
        size.strength = min(max(forecast.standard_score, -WIDEST_SCORE), WIDEST_SCORE)
        if not forecast.second_moment > 0:
            continue
        size.risk = math.sqrt(forecast.second_moment)
        drift = forecast.drift if holds_drift else 0.0
        move = forecast.expected_move + drift
        typical = math.sqrt(forecast.typical_move**2 + drift**2)
        if typical > _LEAST_EDGE * size.risk:
            size.typical = typical
            size.strength = min(max(move / typical, -WIDEST_SCORE), WIDEST_SCORE)
        if move != 0:
            size.side = math.copysign(1.0, move)
        worst_loss = forecast.worst_loss if size.side == forecast.side else forecast.best_win
        size.most = _MOST_LOST / worst_loss
        size.edge = discount(abs(move), forecast.estimate_variance)
        _set_weight(size, fraction * size.edge / forecast.second_moment, costs[i])


@compiled
def _keep_to_tolerance(forecasts: Records[Forecast], costs: Floats, sizes: Records[Size], exponent: float) -> None:
    """Size each edge that `_kelly` found so that E[(1 + wR)^-exponent] <= 1."""
    for i in range(len(forecasts)):
        forecast, size = forecasts[i], sizes[i]
        up = forecast.win, forecast.win_square, forecast.best_win
        down = forecast.loss, forecast.loss_square, forecast.worst_loss
        win, win_square, _ = up if size.side == forecast.side else down
        loss, loss_square, worst_loss = down if size.side == forecast.side else up
        if size.edge > 0 and win > 0 and loss > 0:
            p = min((size.edge + loss) / (win + loss), 1 - 1e-9)
            chances, returns = worst_case(p, win, win_square, loss, loss_square, worst_loss)
            _set_weight(size, constrained_weight(chances, returns, exponent), costs[i])


@inlined
def _set_weight(size: Size, weight: float, cost: float) -> None:
    """Set the size from an unsigned `weight`, with the band that `cost` calls for.

    Adding to a position must pay for a round trip. The band may be twice the size, so that it still covers an edge
    below one side's cost when the exit's is waived.
    """
    if weight > 0:
        size.size = size.side * weight
        size.band = 2 * weight * min(cost / size.edge, 1.0)


@compiled
def _kelly_binary(forecasts: Records[Forecast], sizes: Records[Size], fraction: float) -> None:
    """Fill in each size as `fraction` of the two-outcome formula."""
    for i in range(len(forecasts)):
        forecast, size = forecasts[i], sizes[i]
        p, win, loss = forecast.confidence, forecast.win, forecast.loss
        if size.side != 0 and win > 0 and loss > 0 and p > 0:
            size.edge = p * win - (1 - p) * loss
            size.risk = math.sqrt(win * loss)
            size.size = size.side * fraction * max(p / loss - (1 - p) / win, 0.0)
