"""Users' frames, as the columns that `build_bars` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError, listed, suggest
from calibrated_sizing.data.arrays import as_numbers, as_shares
from calibrated_sizing.data.bars import PRICES
from calibrated_sizing.data.clock import to_microseconds
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.signals.forms import Form, form_among
from calibrated_sizing.signals.outputs import Outputs

_CLASSES = ["down", "flat", "up"]


def with_plain_names(frame: Any) -> pd.DataFrame:
    if not (isinstance(frame, pd.DataFrame) and isinstance(frame.index, pd.DatetimeIndex)) or frame.index.hasnans:
        raise InputError("give a DataFrame with a time in its index for every row, as read_prices returns")
    frame = frame.rename(columns=lambda name: str(name).strip().lower())
    if "close" not in frame:
        raise InputError(f"there is no `close` column among {listed(frame.columns)}; rename one")
    return frame


def bar_columns(frame: pd.DataFrame, number_of: Callable[[Any], int]) -> dict[str, Any]:
    """An array for each field of `Bar` that the frame gives, but for its scores."""
    columns: dict[str, Any] = {name: as_numbers(frame[name], name) for name in (*PRICES, "side") if name in frame}
    columns["time"] = to_microseconds(frame.index)
    if "symbol" in frame:
        numbers = {name: number_of(name) for name in frame["symbol"].unique()}
        columns["symbol"] = frame["symbol"].map(numbers).to_numpy(np.int64)
    else:
        columns["symbol"] = np.full(len(frame), number_of(None))
    if "resolved_at" in frame and "outcome" in frame:
        columns["outcome"] = as_shares(frame["outcome"], "outcome")
        columns["resolves"] = to_microseconds(frame["resolved_at"])
    return columns


def score_columns(frame: pd.DataFrame, settings: RunSettings) -> dict[str, Any]:
    """Of the columns that the settings name, or else of one named for its form; none if the frame has no signals."""

    def read(form: Form, names: list[str]) -> Floats:
        if missing := [name for name in names if name.strip().lower() not in frame]:
            raise InputError(f"Pipeline: there is no column {missing[0]!r}; {suggest(missing[0], frame.columns)}")
        return np.column_stack([form.as_numbers(frame[name.strip().lower()]) for name in names])

    if settings.form or settings.models:
        return settings.read_scores(read)
    usual = settings.usual_output
    if usual and not form_among(set(frame) - {"score"}) and all(name.strip().lower() in frame for name in usual.names):
        return Outputs(**usual.as_given()).read_scores(read)
    if settings.classes == 3:
        if not set(_CLASSES) <= set(frame):
            raise InputError(f"Pipeline: three classes need columns down, flat and up; found {listed(frame.columns)}")
        return Outputs(logit=_CLASSES).read_scores(read)
    form = form_among([name for name in frame.columns if not settings.kind.is_score or name == "score"])
    if form and form.is_score != settings.kind.is_score:
        raise InputError(f"Pipeline: it was made for logits; for this column, make it with {form.key}={form.key!r}")
    return settings.changed(**{form.key: form.key}).read_scores(read) if form else {}
