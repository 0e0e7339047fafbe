"""The one refit loop: when a calibrator or a rule is fitted again, and on which past rows."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from calibrated_sizing._support.compiled import Flags, Floats, Ints, compiled
from calibrated_sizing._support.history import History
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.saved import Stateful

NO_FIT, KEEP_FIT, REFIT = range(3)
_EVERYTHING = 1 << 62

Model = TypeVar("Model")


class _Counts(Record):
    rows: int
    fitted_at: int
    """How many rows there were at the last fit; 0 before the first."""


class Refits(NamedTuple):
    """What to do for each signal of a chunk."""

    history: Floats
    """Earlier rows, then from `start` the new ones."""
    start: int
    window: int
    actions: Ints
    """NO_FIT, KEEP_FIT or REFIT."""
    ends: Ints
    """The fit in force is on the `window` rows of `history` before this one."""


class RefitWindow(Stateful):
    """A rolling window of rows with `columns` numbers each. A `window` of None keeps them all.

    A fit waits for `refit_every` new rows, or for the share `refit_share` of those in the window if that is more.
    """

    SAVED = ("counts", "history")

    def __init__(
        self, window: int | None, least_rows: int, refit_every: int, columns: int, refit_share: float = 0.0
    ) -> None:
        self._window = window or _EVERYTHING
        self._schedule = least_rows, refit_every, refit_share, self._window
        self.counts = _Counts.zeros(1)
        # Enough to make the last fit again.
        self.history = History(window and window + max(refit_every, int(refit_share * window)), (np.float64, columns))

    def plan(self, rows: Floats, known: Ints, wanted: Flags | None = None) -> Refits:
        """Add `rows`, of which signal i may use the first `known[i]`. Only signals that are `wanted` get a fit."""
        history, start = self.history.extend(rows)
        actions, ends = np.zeros(len(known), np.int64), np.empty(len(known), np.int64)
        _plan(self.counts, start, len(rows), known, wanted, *self._schedule, actions, ends)
        return Refits(history, start, self._window, actions, ends)


@compiled
def _plan(
    all_counts: Records[_Counts],
    start: int,
    added: int,
    known: Ints,
    wanted: Flags | None,
    least_rows: int,
    refit_every: int,
    refit_share: float,
    window: int,
    actions: Ints,
    ends: Ints,
) -> None:
    """Fill in `actions` and `ends`, and count the `added` rows, which begin at `start` in the history."""
    counts = all_counts[0]
    for i in range(len(known)):
        rows = counts.rows + known[i]
        if (wanted is None or wanted[i]) and rows >= least_rows:
            actions[i] = KEEP_FIT
            if counts.fitted_at == 0 or rows - counts.fitted_at >= max(
                refit_every, int(refit_share * min(rows, window))
            ):
                actions[i] = REFIT
                counts.fitted_at = rows
        ends[i] = start + counts.fitted_at - counts.rows
    counts.rows += added


class RefittedModel(Generic[Model]):
    """A Python object that `fit` makes from a window of rows. It is not saved, but made again when needed."""

    def __init__(self, fit: Callable[[Floats], Model]) -> None:
        self._fit = fit
        self._model: Any = None

    def for_each_signal(self, refits: Refits) -> Iterator[tuple[int, Model, Floats]]:
        """Each signal that has a fit: its number, the model, and the rows behind that."""
        for i in np.flatnonzero(refits.actions != NO_FIT).tolist():
            end = int(refits.ends[i])
            rows = refits.history[max(end - refits.window, 0) : end]
            if refits.actions[i] == REFIT or self._model is None:
                self._model = self._fit(rows)
            yield i, self._model, rows
