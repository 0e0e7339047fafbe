"""Kelly sizing: the weight of greatest expected log growth, or a fraction of it."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from calibrated_sizing._support.compiled import Floats, compiled, inlined
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.forecast import Forecast, discount
from calibrated_sizing.rules.base import NO_LIMIT, WORST_MOVE, FormulaRule, Size
from calibrated_sizing.rules.tolerance import Tolerance, constrained_weight, worst_case

_MOST_LOST = 0.9  # of equity, if the worst move on record came again at today's volatility
_LEAST_OUTCOMES = 30


class _OnPayoffs(FormulaRule):
    def outcomes_needed(self, by_calibrator: int) -> int:
        return max(by_calibrator, _LEAST_OUTCOMES)


class Kelly(_OnPayoffs):
    """A fraction of edge over second moment, after costs and the uncertainty of the edge.

    Parameters
    ----------
    fraction : float, default 0.25
        Share of the growth-optimal weight. Beyond 1 there is more risk and less growth.
    tolerance : mapping, optional
        In place of `fraction`: at most this `chance` of ever falling `drawdown` below the starting equity.
    joint : bool, default True
        Solve for all symbols' weights together, allowing for their correlation.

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

    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        _kelly(forecasts, costs, sizes, self.fraction or 0.0)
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
def _kelly(forecasts: Records[Forecast], costs: Floats, sizes: Records[Size], fraction: float) -> None:
    """Fill in each size as `fraction` of the discounted edge over the second moment."""
    for i in range(len(forecasts)):
        forecast, size = forecasts[i], sizes[i]
        if forecast.second_moment > 0:
            size.risk = math.sqrt(forecast.second_moment)
            size.edge = discount(forecast.expected_move, forecast.estimate_variance)
            _set_weight(size, fraction * size.edge / forecast.second_moment, forecast.worst_loss, costs[i])


@compiled
def _keep_to_tolerance(forecasts: Records[Forecast], costs: Floats, sizes: Records[Size], exponent: float) -> None:
    """Size each edge that `_kelly` found so that E[(1 + wR)^-exponent] <= 1."""
    for i in range(len(forecasts)):
        forecast, size = forecasts[i], sizes[i]
        win, loss = forecast.win, forecast.loss
        if size.edge > 0 and win > 0 and loss > 0:
            p = min((size.edge + loss) / (win + loss), 1 - 1e-9)
            chances, returns = worst_case(p, win, forecast.win_square, loss, forecast.loss_square, forecast.worst_loss)
            _set_weight(size, constrained_weight(chances, returns, exponent), forecast.worst_loss, costs[i])


@inlined
def _set_weight(size: Size, weight: float, worst_loss: float, cost: float) -> None:
    """Set the size from an unsigned `weight`, cut to survive `worst_loss`, with the band that `cost` calls for."""
    if weight > 0:
        survivable = _MOST_LOST / worst_loss
        size.size = size.side * min(weight, survivable)
        size.limit = WORST_MOVE if weight > survivable else NO_LIMIT
        # Adding to a position must pay for a round trip; keeping it costs nothing more.
        worth_buying = weight * max(1 - 2 * cost / size.edge, 0.0)
        size.band = max(abs(size.size) - worth_buying, 0.0)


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
