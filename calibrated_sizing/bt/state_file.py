"""The file that a strategy's pipeline goes on from, and is saved to."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calibrated_sizing._support.errors import InputError, SizingWarning
from calibrated_sizing.bt.feed_reader import FeedReader
from calibrated_sizing.data.bars import NOT_YET
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.state import read_state, resume, save_state, spans
from calibrated_sizing.pipeline.stream import Stream


class StateFile:
    def __init__(self, path: Path, is_live: bool, is_backtest: bool) -> None:
        self.path, self._is_live, self.is_backtest = path, is_live, is_backtest
        self._saved = read_state(path) if path.exists() else None
        self.is_new = self._saved is None
        self._is_unsaved = False

    def open(self, settings: RunSettings, names: Sequence[str], standalone: bool) -> Stream:
        saved = self._saved
        stream = resume(settings, names, saved, self.path, standalone) if saved else Stream(settings, names, standalone)
        self._peak = stream.equity_peak.copy()
        return stream

    def is_repeated_by(self, readers: Sequence[FeedReader]) -> bool:
        """Whether a backtest's feeds are known to start with its bars, and to have no others after them. Says if so."""
        if not (self._saved and self.is_backtest and all(one.is_known_ahead for one in readers)):
            return False
        times = np.concatenate([one.times() for one in readers])
        firsts, lasts = spans(self._saved)
        if is_repeated := bool(times.max() <= lasts.max() and times.min() <= firsts[lasts != NOT_YET].min()):
            message = f"{self.path} has seen all these bars, so the backtest starts afresh and leaves it as it is"
            warnings.warn(message, SizingWarning, stacklevel=3)
        return is_repeated

    def save(self, stream: Stream) -> None:
        """In a live run, where an error would leave positions open, a failure is a warning."""
        try:
            save_state(stream, self.path)
        except InputError as error:
            if not self._is_live:
                raise
            if not self._is_unsaved:
                warnings.warn(f"The state was not saved, and is tried again after each bar: {error}", SizingWarning, 2)
            self._is_unsaved = True
        else:
            self._is_unsaved = False

    def close(self, stream: Stream, saw_only_old_bars: bool) -> None:
        if self.is_backtest:
            if saw_only_old_bars:
                fix = "leave out state= to backtest them"
                warnings.warn(f"{self.path} has seen all these bars, so nothing was traded; {fix}", SizingWarning, 3)
            stream.equity_peak = self._peak  # a backtest's profits are no peak for the account that goes on from it
        self._is_unsaved = False  # this is the last try, so its failure is said again
        self.save(stream)
