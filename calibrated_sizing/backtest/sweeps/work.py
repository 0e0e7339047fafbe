"""What a worker does with a batch of variants. It needs no file: the market travels with the batch."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints
from calibrated_sizing.backtest.backtester import Backtester
from calibrated_sizing.backtest.chunks import Calibration
from calibrated_sizing.backtest.config import Config
from calibrated_sizing.backtest.paired import model_p_value
from calibrated_sizing.data.market import Market
from calibrated_sizing.evaluation.bootstrap import Bootstrap, summarise_blocks
from calibrated_sizing.evaluation.performance import excess, to_returns
from calibrated_sizing.pipeline.settings import RunSettings

SUMS = "log_total", "skill"
WORKING_FIGURES = "first_step", "bars", "trade_steps", "model_p", "drift_growth", "skill_growth", "cost_growth"
"""Kept for the verdict, and left out of the table."""


class Batch(NamedTuple):
    """Variants of one family."""

    backtester_key: str
    market: Market
    config: Config
    engine: str
    edges: Ints
    """The time steps that divide the periods."""
    variants: dict[str, RunSettings]


class VariantResult(NamedTuple):
    """A variant's figures as JSON, and each period's `SUMS`, of log returns and of skill's; or else what went wrong."""

    key: str
    figures: str
    periods: bytes
    error: str = ""


class Worker:
    """Keeps the last backtester and calibration, which the next batch most often shares."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        # Freeing one large block makes glibc keep freed memory, instead of faulting it in for every variant.
        np.empty(30_000_000, np.uint8)
        self._backtester: tuple[str, Backtester, dict[str, float]] | None = None
        self._calibration: tuple[Any, Calibration, dict[str, float]] | None = None

    def run(self, batch: Batch) -> list[VariantResult]:
        try:
            result = partial(_result, batch, *self._prepare(batch))
            is_compiled = batch.engine == "fast" and not any(one.users_own for one in batch.variants.values())
            if self._threads == 1 or not is_compiled:
                return [*map(result, batch.variants)]
            with ThreadPoolExecutor(self._threads) as pool:
                return [*pool.map(result, batch.variants)]
        except Exception as error:
            return [_failure(key, error) for key in batch.variants]

    def _prepare(self, batch: Batch) -> tuple[Backtester, Calibration, dict[str, float]]:
        settings = next(iter(batch.variants.values()))
        if self._backtester is None or self._backtester[0] != batch.backtester_key:
            self._backtester = self._calibration = None
            backtester = Backtester(batch.market, batch.config, settings, whole=True)
            self._backtester = batch.backtester_key, backtester, _shared_figures(backtester)
        _, backtester, shared = self._backtester
        if self._calibration is None or self._calibration[0] != settings.calibrator:
            forecasts = backtester.forecast(settings)
            self._calibration = settings.calibrator, forecasts, backtester.forecast_figures(forecasts) | shared
        return backtester, self._calibration[1], self._calibration[2]


def _result(
    batch: Batch, backtester: Backtester, forecasts: Calibration, shared: dict[str, float], key: str
) -> VariantResult:
    try:
        run = backtester.run(batch.variants[key], forecasts, batch.engine)
        returns = excess(to_returns(backtester.equity(run)), backtester.cash_returns)
        blocks = summarise_blocks(returns, batch.edges)
        usage = backtester.usage(run)
        skill = backtester.skill_returns(run, usage)
        skill_blocks = summarise_blocks(skill, (batch.edges - backtester.span.start).clip(0, int(shared["bars"])))
        figures = backtester.trading_figures(run, usage, skill) | shared
        figures |= _split_growth(figures, skill_blocks["log_total"], backtester.per_year)
        sums = np.array([blocks["log_total"], skill_blocks["total"]], "<f8")
        return VariantResult(key, json.dumps(figures), sums.tobytes())
    except Exception as error:
        return _failure(key, error)


def _shared_figures(backtester: Backtester) -> dict[str, float]:
    bars, steps = backtester.span.stop - backtester.span.start - 1, backtester.trade_steps
    model_p = model_p_value(backtester, Bootstrap(bars, steps))
    return {"first_step": backtester.span.start, "bars": bars, "trade_steps": steps, "model_p": model_p}


def _split_growth(figures: dict[str, Any], log_skills: Floats, per_year: float) -> dict[str, float]:
    """Near enough to a comparison's split, which takes another pass over the bars."""
    net, costs = float(log_skills.sum()) * per_year / figures["bars"], figures["cost_drag"]
    return {"drift_growth": figures["log_growth"] - net, "skill_growth": net + costs, "cost_growth": -costs}


def _failure(key: str, error: Exception) -> VariantResult:
    """The user's code may raise anything, and one variant must not stop the rest."""
    return VariantResult(key, "{}", b"", f"{type(error).__name__}: {error}"[:500])


_threads = threading.local()


def run_batch(batch: Batch) -> list[VariantResult]:
    if not hasattr(_threads, "worker"):
        _threads.worker = Worker()
    return list(_threads.worker.run(batch))
