"""A user's arrays of logits and outcomes, as the records that learners take."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.records import Records
from calibrated_sizing.data.arrays import as_numbers, as_shares
from calibrated_sizing.outcomes.trade import Outcome
from calibrated_sizing.signals.logits import LEAST_DOUBT, as_scores, finite


class _ClassOutcome(Outcome):
    classes: Floats


class Rows:
    """With more than two classes, records gain a field `classes`, and outcomes run from 0 to 1 in even steps."""

    def __init__(self, logits: ArrayLike) -> None:
        values = as_numbers(logits, "logits")
        self.classes = max(values.shape[1], 2) if values.ndim == 2 else 2
        if self.classes == 2:
            self._logits, self._dtype = as_scores(values)[0], Outcome.DTYPE
        else:
            self._by_class = finite(values)
            self._logits = np.ptp(self._by_class, axis=1)
            self._dtype = _ClassOutcome.layout(classes=self.classes)
        self.given = ~np.isnan(self._logits)

    def signals(self, rows: Any) -> Records[Outcome]:
        logits = self._logits[rows]
        records: Any = np.zeros(len(logits), self._dtype)
        records["score"] = logits
        if self.classes > 2:
            records["classes"] = self._by_class[rows]
        return cast(Records[Outcome], records)

    def outcomes(self, given: ArrayLike) -> Floats:
        """NaN where a row has no logit or no outcome."""
        values = as_shares(given, "outcomes") if self.classes == 2 else as_numbers(given, "outcomes")
        if values.shape[1:] == (1,):
            values = values.ravel()
        if values.shape != self.given.shape:
            raise InputError(f"there are {len(self.given)} logits and {values.size} outcomes; give one of each a row")
        if self.classes > 2 and (wrong := ~np.isin(values, range(self.classes)) & ~np.isnan(values)).any():
            row = wrong.argmax()
            raise InputError(f"outcomes: row {row} is {values[row]:g}; give class numbers from 0 to {self.classes - 1}")
        return np.where(self.given, values / (self.classes - 1), np.nan)

    def resolved(self, outcomes: ArrayLike) -> tuple[Records[Outcome], Ints]:
        values = self.outcomes(outcomes)
        rows = np.flatnonzero(~np.isnan(values))
        records = self.signals(rows)
        records["outcome"], records["slope_overlap"], records["level_overlap"] = values[rows], 1, 1
        return records, rows

    def probabilities(self, probability: Floats, slope: Floats) -> Floats:
        return probability.copy() if self.classes == 2 else softmax(self._by_class, slope)


def class_logits(records: Records[Any]) -> Floats:
    """Of records from `Rows`, or of the pipeline's, which hold (down, flat, up) as two numbers."""
    if "classes" in (records.dtype.names or ()):
        return records["classes"]
    return np.column_stack([-records["score"] / 2, records["flat_score"], records["score"] / 2])


def softmax(logits: Floats, slope: Floats) -> Floats:
    chances = np.exp(slope[:, None] * (logits - logits.max(axis=1, keepdims=True))).clip(LEAST_DOUBT)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
