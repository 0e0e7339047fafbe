"""How an equity curve did."""

import math

import numpy as np

from calibrated_sizing.bars import DAY, YEAR
from calibrated_sizing.compiled import Floats, Ints, compiled

_CONVENTIONS = (252, 365, 52, 12, 4)


def bars_per_year(times: Ints) -> float:
    """As counted, or the convention (252 for trading days) when the count is within 5% of one."""
    if len(times) < 2:
        return _CONVENTIONS[0]
    span, days = times[-1] - times[0], np.unique(times // DAY)
    counted = (len(times) - 1) * YEAR / span
    if span < 90 * DAY and np.median(np.diff(times)) <= 3 * DAY:
        # A short sample holds too few nights and weekends to count its way to a year.
        saturdays = ((days - 2) % 7 == 0).any()
        return float(np.median(np.unique(times // DAY, return_counts=True)[1]) * (365 if saturdays else 252))
    return float(next((usual for usual in _CONVENTIONS if abs(counted / usual - 1) < 0.05), counted))


@compiled
def to_returns(equity: Floats) -> Floats:
    """Simple returns; ruin is -100%, and nothing is earned after it."""
    returns = np.zeros(len(equity) - 1)
    for i in range(len(returns)):
        if equity[i] > 0:
            returns[i] = max(equity[i + 1] / equity[i] - 1, -1.0)
    return returns


def performance(equity: Floats, per_year: float) -> dict[str, float]:
    """Rates are for a year, and the risk-free rate is taken as zero."""
    mean, deviation, drawdown = _moments(to_returns(equity))
    ratio = equity[-1] / equity[0]
    return {
        "pnl": equity[-1] - equity[0],
        "total_return": ratio - 1,
        "log_growth": math.log(ratio) * per_year / max(len(equity) - 1, 1) if ratio > 0 else -math.inf,
        "sharpe": mean / deviation * math.sqrt(per_year) if deviation > 0 else math.nan,
        "volatility": deviation * math.sqrt(per_year),
        "max_drawdown": drawdown,
    }


@compiled
def _moments(returns: Floats) -> tuple[float, float, float]:
    if len(returns) == 0:
        return 0.0, 0.0, 0.0
    mean, squares, below_peak, lowest = returns.mean(), 0.0, 1.0, 1.0
    for value in returns:
        squares += (value - mean) ** 2
        below_peak = min(below_peak * (1 + value), 1.0)
        lowest = min(lowest, below_peak)
    return mean, math.sqrt(squares / max(len(returns) - 1, 1)), 1 - lowest
