"""Kelly sizing: the weight of greatest expected log growth, or a fraction of it."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from calibrated_sizing.compiled import Record, Records, compiled, inlined
from calibrated_sizing.sizing.base import FormulaRule
from calibrated_sizing.sizing.limits import WORST_MOVE
from calibrated_sizing.sizing.tolerance import Tolerance, constrained_weight, worst_case

_MOST_LOST = 0.9  # of equity, if the worst move on record came again at today's volatility


class _OnPayoffs(FormulaRule):
    def outcomes_needed(self, by_calibrator: int) -> int:
        return max(by_calibrator, 30)


class Kelly(_OnPayoffs):
    """A fraction of edge over second moment, after costs and the uncertainty of the edge."""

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

    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        _kelly(bets, forecasts, sizes, self.fraction or 0.0)
        if self.tolerance:
            _keep_to_tolerance(bets, sizes, self.tolerance.exponent)


class KellyBinary(_OnPayoffs):
    """The textbook p/L - (1 - p)/W, which takes every win and every loss to be of average size."""

    type: Literal["kelly_binary"] = "kelly_binary"
    fraction: float = Field(0.25, gt=0, le=2)
    """Share of the textbook weight."""

    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        _kelly_binary(bets, sizes, self.fraction)


@compiled
def _kelly(bets: Records, forecasts: Records, sizes: Records, fraction: float) -> None:
    for i in range(len(bets)):
        bet, size, p = bets[i], sizes[i], forecasts[i].probability
        square = p * bet.win_square + (1 - p) * bet.loss_square
        if square > 0:
            size.risk, size.edge = math.sqrt(square), _edge(bet, p, forecasts[i].undiscounted, size.side)
            _set_weight(bet, size, fraction * size.edge / square)


@compiled
def _keep_to_tolerance(bets: Records, sizes: Records, exponent: float) -> None:
    for i in range(len(bets)):
        bet, size = bets[i], sizes[i]
        win, win_square, loss, loss_square, worst = _on_side(bet, size.side)
        if size.edge > 0 and win > 0 and loss > 0:
            p = min((size.edge + loss) / (win + loss), 1 - 1e-9)
            chances, returns = worst_case(p, win, win_square, loss, loss_square, worst)
            _set_weight(bet, size, constrained_weight(chances, returns, exponent))


@inlined
def _on_side(bet: Record, side: float) -> tuple[float, float, float, float, float]:
    """The win and the loss, each with its second moment, and the worst loss."""
    if bet.side == 0 and side < 0:
        return bet.loss, bet.loss_square, bet.win, bet.win_square, bet.best
    return bet.win, bet.win_square, bet.loss, bet.loss_square, bet.worst


@inlined
def _set_weight(bet: Record, size: Record, weight: float) -> None:
    if weight > 0:
        survivable = _MOST_LOST / _on_side(bet, size.side)[4]
        size.size, size.limit = size.side * min(weight, survivable), WORST_MOVE * (weight > survivable)
        # Adding to a position must pay for a round trip; keeping it costs nothing more.
        size.band = max(abs(size.size) - weight * max(1 - 2 * bet.cost / size.edge, 0.0), 0.0)


@inlined
def _edge(bet: Record, p: float, uncertainty: float, side: float) -> float:
    spread = bet.win + bet.loss
    if spread <= 0:
        return 0.0
    variance = (uncertainty * spread) ** 2
    if bet.side != 0:
        variance += p**2 * bet.win_variance + (1 - p) ** 2 * bet.loss_variance
        return _shrink(p * bet.win - (1 - p) * bet.loss, variance)
    # Lopsided moves count against a direction signal but never for it: they are not the model's skill.
    headwind = _shrink(side * (bet.loss - bet.win), bet.win_variance + bet.loss_variance) / 2
    variance += (p - 0.5) ** 2 * (bet.win_variance + bet.loss_variance)
    return _shrink(abs(p - 0.5) * spread - headwind, variance)


@inlined
def _shrink(estimate: float, variance: float) -> float:
    """Positive-part James-Stein: nothing of an estimate within one standard error of zero."""
    return max(estimate - variance / estimate, 0.0) if estimate > 0 else 0.0


@compiled
def _kelly_binary(bets: Records, sizes: Records, fraction: float) -> None:
    for i in range(len(bets)):
        size, p = sizes[i], sizes[i].confidence
        win, _, loss, _, _ = _on_side(bets[i], size.side)
        if size.side != 0 and win > 0 and loss > 0 and p > 0:
            size.edge, size.risk = p * win - (1 - p) * loss, math.sqrt(win * loss)
            size.size = size.side * fraction * max(p / loss - (1 - p) / win, 0.0)
