"""A file of predictions and outcomes, with no prices."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.data.numbers import is_blank, read_numbers, read_shares, to_mask, trimmed
from calibrated_sizing.data.sources import Source
from calibrated_sizing.data.table import Table
from calibrated_sizing.data.times import find_time_columns, read_times
from calibrated_sizing.signals.logits import finite, to_logit


class Predictions(NamedTuple):
    """Oldest first. Rows made at one time share a `step`."""

    probabilities: Floats
    logits: Floats
    outcomes: Floats
    steps: Ints
    skipped: int


def load_predictions(source: Source, probability: str | None, logit: str | None, outcome: str) -> Predictions:
    """`outcome` is a column, or "a=b" for whether two columns agree."""
    table = Table(source, "predictions")
    if probability is not None and logit is None:
        p = read_shares(table, table.named(probability, "probability"), "a probability lies from 0 to 1")
        logits = to_logit(p)
    elif logit is not None and probability is None:
        logits = finite(read_numbers(table, [table.named(logit, "logit")])[0])
        p = (1 + np.tanh(logits / 2)) / 2
    else:
        raise InputError("name the column of either `probability` or `logit`, and not both")
    y = _read_outcomes(table, outcome)
    usable = ~np.isnan(p + y)
    if usable.sum() < 2:
        raise InputError(
            f"{table.name} has {usable.sum()} rows with both a prediction and an outcome; check the columns"
        )
    steps = np.arange(usable.sum())
    if table.find("time") is not None:
        steps = np.unique(read_times(table.keep(usable), *find_time_columns(table)).instants, return_inverse=True)[1]
    order = steps.argsort(kind="stable")
    return Predictions(p[usable][order], logits[usable][order], y[usable][order], steps[order], int((~usable).sum()))


def _read_outcomes(table: Table, outcome: str) -> Floats:
    if outcome in table.names or "=" not in outcome:
        return read_shares(table, table.named(outcome, "outcome"), "an outcome is 1, 0, or 0.5 for a tie")
    left, right = (table.named(name, "outcome") for name in re.split("=+", outcome, maxsplit=1))
    bare = [pc.replace_substring_regex(trimmed(table, column), r"[.,]0+$", "") for column in (left, right)]
    return np.where(is_blank(table, left) | is_blank(table, right), np.nan, to_mask(pc.equal(*bare)))
