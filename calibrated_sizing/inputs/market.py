"""Prices and signals, joined into the pipeline's bars."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrated_sizing.bars import PRICES, check_prices, make_bars, to_microseconds
from calibrated_sizing.compiled import Records
from calibrated_sizing.errors import InputError, suggest
from calibrated_sizing.inputs.sources import PriceSource, SignalSource, Source
from calibrated_sizing.logits import as_logits, to_logit


class Market(NamedTuple):
    bars: Records
    symbols: tuple[str, ...]
    zone: Any
    notes: tuple[str, ...]


def load_market(prices: PriceSource, signals: SignalSource) -> Market:
    frame, scores = _read(prices).rename(columns=str.lower), _read(signals)
    name = signals.probability or signals.logit or "logit"
    for column in np.atleast_1d(name):
        if column not in scores:
            raise InputError(f"{signals.path.name}: no column {column!r}; {suggest(column, scores)}")
    logit = pd.Series((to_logit if signals.probability else as_logits)(scores[name]), scores.index)
    columns = {price: frame[price] for price in PRICES}
    bars = make_bars(columns | {"time": to_microseconds(frame.index), "logit": logit.reindex(frame.index)})
    check_prices(bars, [prices.path.stem])
    return Market(bars, (prices.path.stem,), frame.index.tz, ())


def _read(source: Source) -> pd.DataFrame:
    try:
        return pd.read_csv(source.path, index_col=0, parse_dates=True).sort_index()
    except OSError as error:
        raise InputError(f"{source.path}: {error.strerror}; check the path") from None
