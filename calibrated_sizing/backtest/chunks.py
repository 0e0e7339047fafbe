"""A market taken through the stages a chunk of whole steps at a time.

The stages' records take over 1 KB a bar. A small market is one chunk, whose records are kept and shared between runs.
A large one's are dropped once a few columns have been copied, and are made again whenever they are needed.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.data.market import Market
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions, ForecastStage, Observation, OutcomeStage, WeightStage

# One chunk of the most rows takes about 1 GB. Smaller chunks than these would spend their time in the loop over
# symbols, when each has its own calibrator.
MOST_ROWS_WHOLE, CHUNK_ROWS = 600_000, 40_000

Item = TypeVar("Item")
Forecasted: TypeAlias = tuple[Observation, Records[Forecast]]


def split(bars: Records[Bar]) -> list[slice]:
    """The rows of each chunk."""
    if len(bars) <= MOST_ROWS_WHOLE:
        return [slice(0, len(bars))]
    starts = np.unique(bars["time"].searchsorted(bars["time"][::CHUNK_ROWS])).tolist()
    return [slice(start, end) for start, end in pairwise([*starts, len(bars)])]


def release_memory(chunks: Sequence[slice]) -> None:
    """Have glibc give back what a large market's reading, or a pass over it, has freed.

    That lies between blocks still in use, where the long columns cannot reuse it: 0.7 GB after reading 3,000 symbols.
    """
    if len(chunks) > 1 and sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        pa.default_memory_pool().release_unused()
        trim(0)


class Passes(Generic[Item]):
    """What `make` yields for each chunk, any number of times: kept if there is one chunk, and otherwise made again."""

    def __init__(self, make: Callable[[], Iterator[Item]], chunks: Sequence[slice]) -> None:
        self._make, self._keeps = make, len(chunks) == 1

    def __iter__(self) -> Iterator[Item]:
        if self._keeps:
            self._make, self._keeps = list(self._make()).__iter__, False
        return self._make()


class Columns:
    """Named arrays that arrive in parts, end to end. A lone part is not copied."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._rows = most_rows, 0
        self._arrays: dict[str, NDArray[Any]] = {}

    def add(self, **parts: NDArray[Any]) -> None:
        start = self._rows
        for name, part in parts.items():
            self._rows = start + len(part)
            array = self._arrays.setdefault(name, part)
            if len(array) < self._rows:
                # Rows that are never written take no memory.
                self._arrays[name] = np.empty(self._most_rows, part.dtype)
                self._arrays[name][:start] = array
            if array is not part:
                self._arrays[name][start : self._rows] = part

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: self._rows]


def observe(market: Market, settings: RunSettings, chunks: Sequence[slice]) -> Iterator[Observation]:
    """The one place where a market's rows enter the stages. Engines fill on each observation's `log.bars`."""
    stage = OutcomeStage(settings, len(market.symbols))
    for rows in chunks:
        yield stage.observe(market.bars[rows], None if market.model_scores is None else market.model_scores[rows])


def forecast(observations: Iterable[Observation], settings: RunSettings, symbols: int) -> Iterator[Forecasted]:
    stage = ForecastStage(settings, symbols)
    for observation in observations:
        yield observation, stage.forecast(observation)


def decide(
    forecasts: Iterable[Forecasted], settings: RunSettings, symbols: Sequence[str], standalone: bool
) -> Iterator[Decisions]:
    stage = WeightStage(settings, symbols, standalone)
    for observation, its_forecasts in forecasts:
        yield stage.weigh(observation, its_forecasts)


class Calibration:
    """One calibrator's forecasts, by chunk. The first pass over them keeps each signal's probability and slope."""

    def __init__(
        self, observations: Iterable[Observation], settings: RunSettings, symbols: int, chunks: Sequence[slice]
    ) -> None:
        self._forecast = partial(forecast, settings=settings, symbols=symbols)
        self._passes = Passes(partial(self._forecast, observations), chunks)
        self._chunks = chunks
        self._columns: Columns | None = None

    def __iter__(self) -> Iterator[Forecasted]:
        return iter(self._passes) if self._columns else self._noted(self._passes)

    def following(self, observations: Iterable[Observation]) -> Iterator[Forecasted]:
        """A pass over observations that somebody else makes."""
        return self._noted(self._forecast(observations))

    def _noted(self, forecasted: Iterable[Forecasted]) -> Iterator[Forecasted]:
        columns = Columns(self._chunks[-1].stop)
        for observation, forecasts in forecasted:
            columns.add(probability=forecasts["probability"], slope=forecasts["slope"])
            yield observation, forecasts
        self._columns = columns
        release_memory(self._chunks)

    def __getitem__(self, name: str) -> Floats:
        while self._columns is None:
            finish(iter(self))
        return self._columns[name]


def finish(chunks: Iterator[object]) -> None:
    """Take a pass to its end."""
    for _ in chunks:
        pass
