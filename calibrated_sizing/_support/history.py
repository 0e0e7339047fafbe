"""The recent past as one contiguous array, so that kernels need no ring arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from calibrated_sizing._support.saved import Stateful


class History(Stateful):
    """The last `keep` rows (all of them if None), at a constant amortised cost a row."""

    SAVED = ("rows",)

    def __init__(self, keep: int | None, dtype: DTypeLike) -> None:
        self._keep = keep
        self.rows: NDArray[Any] = np.empty(0, dtype)
        self._buffer = self.rows

    def extend(self, new: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """Append `new`. Returns at least `keep` earlier rows followed by it, and where it starts."""
        start = len(self.rows)
        if self.rows.base is not self._buffer or start + len(new) > len(self._buffer):
            kept = self.rows[-(self._keep or start) :]
            start = len(kept)
            self._buffer = np.empty((2 * start + len(new) + 16, *kept.shape[1:]), kept.dtype)
            self._buffer[:start] = kept
        self.rows = self._buffer[: start + len(new)]
        self.rows[start:] = new
        return self.rows, start
