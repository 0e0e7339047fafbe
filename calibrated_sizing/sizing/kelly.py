"""Kelly sizing: the weight of greatest expected log growth, or a fraction of it."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from calibrated_sizing.compiled import Record, Records, compiled, inlined
from calibrated_sizing.sizing.base import Rule, favoured

_MOST_LOST = 0.9  # of equity, if the worst move on record came again at today's volatility


class Kelly(Rule):
    """A fraction of edge over second moment, after costs and the uncertainty of the edge."""

    type: Literal["kelly"] = "kelly"
    fraction: float = Field(0.25, gt=0, le=2)
    """Share of the growth-optimal weight. Beyond 1 there is more risk and less growth."""
    min_history: ClassVar[int] = 30

    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        _kelly(bets, forecasts, sizes, self.fraction)


class KellyBinary(Rule):
    """The textbook p/L - (1 - p)/W, which takes every win and every loss to be of average size."""

    type: Literal["kelly_binary"] = "kelly_binary"
    fraction: float = Field(0.25, gt=0, le=2)
    """Share of the textbook weight."""
    min_history: ClassVar[int] = 30

    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        _kelly_binary(bets, forecasts, sizes, self.fraction)


@compiled
def _kelly(bets: Records, forecasts: Records, sizes: Records, fraction: float) -> None:
    for i in range(len(bets)):
        bet, size, p = bets[i], sizes[i], forecasts[i].probability
        side, _ = favoured(bet, p)
        square = p * bet.win_square + (1 - p) * bet.loss_square
        if not square > 0:
            continue
        size.risk = math.sqrt(square)
        size.edge = _edge(bet, p, forecasts[i].undiscounted, side)
        if size.edge > 0:
            worst = bet.best if bet.side == 0 and side < 0 else bet.worst
            weight = fraction * size.edge / square
            size.size, size.capped = side * min(weight, _MOST_LOST / worst), weight * worst > _MOST_LOST
            # Adding to a position must pay for a round trip; keeping it costs nothing more.
            raised_to = max(weight - fraction * 2 * bet.cost / square, 0.0)
            size.band = max(abs(size.size) - raised_to, 0.0)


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
def _kelly_binary(bets: Records, forecasts: Records, sizes: Records, fraction: float) -> None:
    for i in range(len(bets)):
        bet = bets[i]
        side, p = favoured(bet, forecasts[i].probability)
        win, loss = (bet.loss, bet.win) if bet.side == 0 and side < 0 else (bet.win, bet.loss)
        if side != 0 and win > 0 and loss > 0:
            sizes[i].edge, sizes[i].risk = p * win - (1 - p) * loss, math.sqrt(win * loss)
            sizes[i].size = side * fraction * max(p / loss - (1 - p) / win, 0.0)
