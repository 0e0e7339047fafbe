"""What a worker does with a batch of variants. It needs no file: the market travels with the batch."""

import json
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing.compiled import Ints, Records
from calibrated_sizing.config import Config
from calibrated_sizing.inputs.market import Market
from calibrated_sizing.metrics.bootstrap import summarise_blocks
from calibrated_sizing.metrics.performance import to_returns
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.runs import Study

SUMS = "total", "square", "log_total"


class Batch(NamedTuple):
    """Variants of one family."""

    study_key: str
    market: Market
    config: Config
    engine: str
    edges: Ints
    """The time steps that divide the periods."""
    policies: dict[str, Policy]


class Outcome(NamedTuple):
    """A variant's figures as JSON, and the `SUMS` of its returns in each period; or else what went wrong."""

    key: str
    figures: str
    periods: bytes
    error: str = ""


class Worker:
    """Keeps the last study and calibration, which the next batch most often shares."""

    def __init__(self) -> None:
        # Freeing one large block makes glibc keep freed memory, instead of faulting it in for every variant.
        np.empty(30_000_000, np.uint8)
        self._study: tuple[str, Study] | None = None
        self._calibration: tuple[Any, Records, dict[str, float]] | None = None

    def run(self, batch: Batch) -> list[Outcome]:
        try:
            return list(self._outcomes(batch, *self._prepare(batch)))
        except Exception as error:
            return [_failure(key, error) for key in batch.policies]

    def _prepare(self, batch: Batch) -> tuple[Study, Records, dict[str, float]]:
        policy = next(iter(batch.policies.values()))
        if self._study is None or self._study[0] != batch.study_key:
            self._study = self._calibration = None
            self._study = batch.study_key, Study(batch.market, batch.config, policy)
        study = self._study[1]
        if self._calibration is None or self._calibration[0] != policy.calibrator:
            forecasts = study.forecast(policy)
            self._calibration = policy.calibrator, forecasts, study.forecast_figures(forecasts)
        return study, self._calibration[1], self._calibration[2]

    def _outcomes(self, batch: Batch, study: Study, forecasts: Records, scores: dict[str, float]) -> Iterator[Outcome]:
        shared = scores | {"first_step": study.span.start, "bars": study.span.stop - study.span.start - 1}
        for key, policy in batch.policies.items():
            try:
                run = study.run(policy, forecasts, batch.engine)
                blocks = summarise_blocks(to_returns(study.equity(run)), batch.edges)
                figures = json.dumps(study.trading_figures(run) | shared)
                yield Outcome(key, figures, np.array([blocks[name] for name in SUMS], "<f8").tobytes())
            except Exception as error:
                yield _failure(key, error)


def _failure(key: str, error: Exception) -> Outcome:
    """The user's code may raise anything, and one variant must not stop the rest."""
    return Outcome(key, "{}", b"", f"{type(error).__name__}: {error}"[:500])


_threads = threading.local()


def run_batch(batch: Batch) -> list[Outcome]:
    if not hasattr(_threads, "worker"):
        _threads.worker = Worker()
    return list(_threads.worker.run(batch))
