"""Sizing an order whose own stop and target differ from the label's."""

import math
from typing import NamedTuple

from calibrated_sizing.portfolio.limits import loss_at_stop, restrict
from calibrated_sizing.portfolio.positions import Target

_YEAR = math.sqrt(250)  # a year's standard deviation, in those of a daily bar
_OUT_OF_REACH = 3


class Bracket(NamedTuple):
    """Distances from the entry price, as shares of it; infinite for none."""

    take_profit: float
    stop_loss: float
    trailing_stop: float = math.inf


def limit_bracket(target: Target, bracket: Bracket, volatility: float) -> None:
    """Cut a target for an order with this bracket. `volatility` is one bar's.

    The edge is the label's, and a wider bracket only adds risk to it: its target times its loss is its second moment.
    That holds only if the trade runs until one of them is hit, so the cut fades as the target goes out of reach.
    """
    if target.risk > 0 and bracket.take_profit < _OUT_OF_REACH * _YEAR * volatility:
        unlimited = max(abs(target.aim) - target.band, abs(target.weight))
        kept = target.risk**2 / (bracket.take_profit * loss_at_stop(bracket.stop_loss, volatility))
        reach = min(_OUT_OF_REACH - bracket.take_profit / (_YEAR * volatility), 1.0)
        restrict(target, unlimited * (reach * kept + 1 - reach), target.limit)
