"""A table's rows as one time series for each symbol."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from calibrated_sizing._support.errors import InputError
from calibrated_sizing.data.bars import rows_by_symbol
from calibrated_sizing.data.clock import show_time, to_index
from calibrated_sizing.data.numbers import check_rows, trimmed
from calibrated_sizing.data.table import Table
from calibrated_sizing.data.times import Times


class Series(NamedTuple):
    """Oldest first, with one row for each time."""

    times: Times
    values: Mapping[str, Any]
    file: str

    def take(self, rows: Any) -> Self:
        return self._replace(times=self.times.take(rows), values={name: one[rows] for name, one in self.values.items()})

    def span(self) -> str:
        return " to ".join(map(show_time, self.times.wall[[0, -1]]))


def split_by_symbol(table: Table, times: Times, values: Mapping[str, Any], averages: bool = False) -> dict[str, Series]:
    """The symbol is "" if the table does not name one. Rows of one time must agree, unless it `averages` them."""
    whole, column = Series(times, values, table.name), table.find("symbol")
    if column is None:
        return {"": _in_order(whole, table, np.arange(len(table)), averages)}
    text = trimmed(table, column)
    symbols = pc.unique(text)
    check_rows(table, column, np.asarray(pc.equal(text, "")) & (len(symbols) > 1), "but every row needs its symbol")
    groups = rows_by_symbol(np.asarray(pc.index_in(text, symbols)), len(symbols))
    named = sorted(zip(symbols.to_pylist(), groups, strict=True), key=lambda pair: pair[0])
    return {symbol: _in_order(whole.take(rows), table, rows, averages) for symbol, rows in named}


def _in_order(series: Series, table: Table, rows: Any, averages: bool) -> Series:
    if (np.diff(series.times.instants) > 0).all():
        return series
    order = series.times.instants.argsort(kind="stable")
    series, rows = series.take(order), rows[order]
    repeats = np.diff(series.times.instants) == 0
    if averages and repeats.any():
        groups = np.r_[0, np.cumsum(~repeats)]
        means = {
            name: pd.DataFrame(one).groupby(groups).mean().to_numpy().reshape(-1, *one.shape[1:])
            for name, one in series.values.items()
        }
        return series.take(np.r_[True, ~repeats])._replace(values=means)
    for values in series.values.values() if repeats.any() else ():
        differs = repeats & (values[1:] != values[:-1]) & ~(pd.isna(values[1:]) & pd.isna(values[:-1]))
        if differs.any():
            row = int(differs.argmax()) + 1
            when = show_time(to_index(series.times.wall[row : row + 1])[0])
            raise InputError(
                f"{table.place(rows[row])}: {when} appears twice with different values ({values[row - 1]} and "
                f"{values[row]}); keep one row, or if they are different symbols set `columns: {{symbol: NAME}}`"
            )
    return series.take(np.r_[True, ~repeats])
