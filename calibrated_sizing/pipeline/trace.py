"""Each step from logit to weight, a row for each symbol and bar."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing.bars import to_index
from calibrated_sizing.calibration.base import to_temperature
from calibrated_sizing.compiled import Floats, Records, compiled, record
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.sizing.limits import LIMITS

_STEPS = "logit side probability uncertainty slope intercept volatility win loss edge risk size average band"
TRACE = record(
    floats=f"{_STEPS} target_weight position_risk yearly_volatility", ints="time symbol active_signals limit"
)

BLANK_TRACE = np.zeros(1, TRACE)
BLANK_TRACE[_STEPS.split()] = np.nan


def trace(decisions: Decisions, start: int = 0, end: int | None = None) -> Records:
    """Of the bars from `start` to `end`."""
    ledger, _, bets = decisions.observation
    rows = np.empty(len(ledger.bars[start:end]), TRACE)
    _fill(
        rows, BLANK_TRACE, start, ledger.bars, ledger.volatility, ledger.trades[ledger.carried :], bets, *decisions[1:]
    )
    return rows


def to_frame(rows: Records, symbols: Sequence[str], zone: Any = None) -> pd.DataFrame:
    columns: dict[str, Any] = {
        "time": to_index(rows["time"], zone),
        "symbol": pd.Categorical.from_codes(rows["symbol"], symbols),
    }
    for name in _STEPS.split():
        columns["temperature" if name == "slope" else name] = rows[name].copy()
    columns["temperature"] = to_temperature(columns["temperature"])
    columns["active_signals"] = rows["active_signals"].copy()
    columns["target_weight"] = rows["target_weight"].copy()
    columns["limit"] = pd.Categorical.from_codes(rows["limit"], LIMITS)
    return pd.DataFrame(columns, copy=False)


@compiled
def _fill(
    rows: Records,
    blank: Records,
    start: int,
    bars: Records,
    volatility: Floats,
    signals: Records,
    bets: Records,
    forecasts: Records,
    sizes: Records,
    targets: Records,
) -> None:
    for i in range(len(rows)):
        rows[i] = blank[0]
        row, bar, target = rows[i], bars[start + i], targets[start + i]
        row.time, row.symbol, row.logit, row.volatility = bar.time, bar.symbol, bar.logit, volatility[start + i, 0]
        row.average, row.band, row.position_risk = target.average, target.band, target.risk
        row.yearly_volatility = volatility[start + i, 1]
        row.target_weight, row.active_signals, row.limit = target.weight, target.active, target.limit
    for i in range(np.searchsorted(signals["row"], start), np.searchsorted(signals["row"], start + len(rows))):
        row, bet, forecast, size = rows[signals[i].row - start], bets[i], forecasts[i], sizes[i]
        row.probability, row.uncertainty = forecast.probability, forecast.uncertainty
        row.slope, row.intercept = forecast.slope, forecast.intercept
        row.side, row.win, row.loss = size.side, bet.win, bet.loss
        row.edge, row.risk, row.size = size.edge, size.risk, size.size


@compiled
def keep_last(rows: Records, latest: Records) -> None:
    for i in range(len(rows)):
        latest[rows[i].symbol] = rows[i]
