"""A run's P&L by symbol, by year and by side. Each table adds up to the run's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.records import Records
from calibrated_sizing.execution.attribution import Share, Sources

CASH = "(cash)"


class Breakdown(NamedTuple):
    by_symbol: pd.DataFrame
    by_side: pd.DataFrame
    by_year: pd.DataFrame
    figures: dict[str, float]


def break_down(sources: Sources, symbols: Sequence[str], years: Ints, equity: Floats, per_year: float) -> Breakdown:
    """`equity` is over the span, and `years` are those of its steps after the first."""
    rows, steps = sources.by_step[len(sources.by_step) - len(years) :], max(len(years), 1)
    names, starts, lengths = np.unique(years, return_index=True, return_counts=True)
    yearly = {field: np.add.reduceat(rows[field], starts) for field in Share.FIELDS}
    paid = {column: float(sources.by_step[column].sum()) for column in ("costs", "carry", "interest")}
    sides = np.tile(["long", "short"], len(symbols))
    return Breakdown(
        _with_cash(_table(sources.by_symbol, np.repeat(symbols, 2), "symbol", steps), paid["interest"]),
        _with_cash(_table(sources.by_symbol, sides, "side", steps), paid["interest"]),
        _table(yearly, names, "year", lengths),
        paid | _growths(rows, equity, steps / per_year),
    )


def _growths(rows: Records[Share], equity: Floats, years: float) -> dict[str, float]:
    """Log growth a year, shared out at each step in proportion to the money."""
    changes = np.diff(equity)
    with np.errstate(all="ignore"):
        per_money = np.where(changes != 0, np.log1p(changes / equity[:-1]) / changes, 1 / equity[:-1]) / years
    parts = {
        "drift_growth": rows["drift"] + rows["interest"],
        "skill_growth": changes - rows["drift"] - rows["interest"] + rows["costs"],
        "cost_growth": -rows["costs"],
    }
    return {name: float(part @ per_money) + 0.0 if equity[-1] > 0 else np.nan for name, part in parts.items()}


def _table(rows: Any, keys: Any, name: str, steps: Any) -> pd.DataFrame:
    sums = pd.DataFrame({field: rows[field] for field in Share.FIELDS}).groupby(keys, sort=False).sum()
    columns = {
        "pnl": sums["gains"] - sums["costs"] + sums["interest"],
        "drift": sums["drift"],
        "skill": sums["gains"] - sums["drift"],
        "costs": sums["costs"],
        "interest": sums["interest"],
        "exposure": sums["exposure"] / steps,
    }
    return pd.DataFrame(columns).rename_axis(name).reset_index()


def _with_cash(table: pd.DataFrame, interest: float) -> pd.DataFrame:
    if interest:
        table.loc[len(table)] = CASH, interest, 0.0, 0.0, 0.0, interest, 0.0
    return table
