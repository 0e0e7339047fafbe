"""Users' frames of bars, as the pipeline's rows and as labels to train a model on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing.bars import (
    PRICES,
    check_prices,
    make_bars,
    show_time,
    supplied_outcomes,
    to_index,
    to_microseconds,
)
from calibrated_sizing.compiled import Ints, Records
from calibrated_sizing.errors import InputError, listed
from calibrated_sizing.labels import Fill, Label, Labeler
from calibrated_sizing.logits import as_numbers, as_scores, as_shares
from calibrated_sizing.pipeline.stream import UNNAMED


def with_plain_names(frame: Any) -> pd.DataFrame:
    if not (isinstance(frame, pd.DataFrame) and isinstance(frame.index, pd.DatetimeIndex)) or frame.index.hasnans:
        raise InputError("give a DataFrame with a time in its index for every row, as read_prices returns")
    frame = frame.rename(columns=lambda name: str(name).strip().lower())
    if "close" not in frame:
        raise InputError(f"there is no `close` column among {listed(frame.columns)}; rename one")
    return frame


def to_bars(frame: pd.DataFrame, logits: Any, number_of: Callable[[Any], int], cost: float) -> tuple[Records, Ints]:
    """The bars in time order, and the frame's row for each."""
    columns: dict[str, Any] = {name: as_numbers(frame.get(name, frame["close"]), name) for name in PRICES}
    if "symbol" in frame:
        columns["symbol"] = frame["symbol"].map({name: number_of(name) for name in frame["symbol"].unique()})
    else:
        columns["symbol"] = number_of(None)
    if logits is not None:
        columns["logit"], columns["flat"] = as_scores(logits)
        if "side" in frame:
            columns["side"] = np.sign(np.nan_to_num(as_numbers(frame["side"], "side")))
            columns["logit"][columns["side"] == 0] = np.nan
    if "resolved_at" in frame and "outcome" in frame:
        outcomes = as_shares(frame["outcome"], "outcome"), to_microseconds(frame["resolved_at"])
        columns["outcome"], columns["resolves"] = supplied_outcomes(*outcomes)
    bars = make_bars(columns | {"time": to_microseconds(frame.index), "cost": cost})
    order = np.lexsort((bars["symbol"], bars["time"]))
    bars = bars.take(order)
    if len(twice := np.flatnonzero((np.diff(bars["time"]) == 0) & (np.diff(bars["symbol"]) == 0))):
        raise InputError(f"there are two rows for one symbol at {show_time(bars['time'][twice[0]])}; keep one")
    return bars, order


class _Trade(Label):
    fill: Fill = "next_open"


def label_trades(prices: pd.DataFrame, **label: Any) -> pd.DataFrame:
    """What a signal on each bar would be scored on: `outcome`, `move`, and `resolved_at`, in the frame's order.

    `label` is horizon, fill, take_profit, stop_loss, flat and barrier_unit. Trades are long unless the
    frame has a `side`. To train without a leak, use only rows whose `resolved_at` has passed.
    """
    trade, frame = _Trade.parse(label, "label_trades"), with_plain_names(prices)
    frame = frame.drop(columns="resolved_at", errors="ignore")
    names = list(frame["symbol"].unique()) if "symbol" in frame else [UNNAMED]
    bars, order = to_bars(frame, np.ones(len(frame)), lambda name: 0 if name is None else names.index(name), 0.0)
    check_prices(bars, names)
    ledger = Labeler(trade, trade.fill, np.arange(len(names))).advance(bars)
    rows = order[ledger.trades["row"][ledger.resolved]]
    (outcome, move), resolved_at = np.full((2, len(frame)), np.nan), np.full(len(frame), pd.NaT.value)
    outcome[rows], move[rows], resolved_at[rows] = (
        ledger.outcomes["outcome"],
        ledger.outcomes["move"],
        ledger.resolved_at,
    )
    columns = {"outcome": outcome, "move": move, "resolved_at": to_index(resolved_at, frame.index.tz)}
    return pd.DataFrame(columns, frame.index)
