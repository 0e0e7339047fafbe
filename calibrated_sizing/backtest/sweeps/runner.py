"""Runs a sweep's variants here, on local workers, or on a Dask cluster."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from calibrated_sizing._support.compiled import Ints
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.backtest.config import Draft
from calibrated_sizing.backtest.sweeps.grid import Family, expand
from calibrated_sizing.backtest.sweeps.store import open_store
from calibrated_sizing.backtest.sweeps.work import Batch, VariantResult, Worker, run_batch
from calibrated_sizing.backtest.workers import Progress, local_workers
from calibrated_sizing.data.bars import step_times
from calibrated_sizing.data.market import Market

DATABASE = "sweep.sqlite"

_PERIODS = 60
_BATCH_ROWS = {"fast": 2_000_000, "backtrader": 20_000}
_MOST_ROWS = 5e11
_SECONDS_WORTH_WORKERS = 6
_MOST_THREADS = 3  # a quarter of a variant's time is Python's, which threads must take in turn


class Trials(NamedTuple):
    """Every variant of a sweep, run."""

    draft: Draft
    families: list[Family]
    results: dict[str, VariantResult]
    market: Market
    edges: Ints
    """The time steps that divide the periods."""
    resumed: int
    stale: int
    """How many saved results were used, and how many belong to no variant."""


def run_variants(
    draft: Draft, folder: Path | None, jobs: int | None, scheduler: str | None, progress: Progress
) -> Trials:
    """Results are saved in `folder` as they arrive, and those already there are not run again."""
    if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= 1024):
        raise InputError(f"jobs is {jobs!r}; use a whole number from 1 to 1,024")
    base = draft.validate()
    families = expand(draft, base)
    markets = {base.market_key: (market := base.load_market())}
    keys, edges = {variant.key for family in families for variant in family.variants}, _period_edges(market)
    if len(keys) * len(market.bars) > _MOST_ROWS:
        raise InputError(
            f"sweep: {len(keys):,} variants of {len(market.bars):,} bars would take days; try fewer values"
        )

    with open_store(folder and folder / DATABASE) as store:
        resumed = keys & store.finished()
        batches = list(_batches(families, markets, edges, resumed))
        arrivals = _on_cluster(batches, scheduler) if scheduler else _locally(batches, jobs)
        for results in progress(arrivals, len(batches)):
            store.add(results)
        return Trials(draft, families, store.read(keys), market, edges, len(resumed), store.count() - len(keys))


def _period_edges(market: Market) -> Ints:
    times, signalled = step_times(market.bars), market.bars["time"][~np.isnan(market.bars["score"])]
    first, last = times.searchsorted(signalled[[0, -1]])
    return np.unique(np.linspace(first, min(last + 2, len(times) - 1), _PERIODS + 1).astype(np.int64))


def _batches(families: Sequence[Family], markets: dict[str, Market], edges: Ints, done: set[str]) -> Iterator[Batch]:
    this_sweep = uuid4().hex
    for config, backtester_key, variants in families:
        if (source := config.market_key) not in markets:
            markets[source] = config.load_market()
        market, left = markets[source], [variant for variant in variants if variant.key not in done]
        engine = config.chosen_engine
        size = int(np.clip(_BATCH_ROWS[engine] // len(market.bars), 8 if engine == "fast" else 1, 500))
        for start in range(0, len(left), size):
            run_settings = {variant.key: variant.run_settings for variant in left[start : start + size]}
            yield Batch(this_sweep + backtester_key, market, config, engine, edges, run_settings)


def _locally(batches: list[Batch], jobs: int | None) -> Iterator[list[VariantResult]]:
    """Without `jobs`, it starts here on a few threads, and calls in workers if its pace shows that they will pay."""
    worker, done, started = Worker(1 if jobs else min(os.cpu_count() or 1, _MOST_THREADS)), 0, 0.0
    while done < len(batches) and jobs in (None, 1):
        yield worker.run(batches[done])
        done += 1
        # The first batch may have compiled, so the clock starts after it.
        started = started or time.perf_counter()
        if (
            jobs is None
            and done > 2
            and (time.perf_counter() - started) / (done - 1) * (len(batches) - done) > _SECONDS_WORTH_WORKERS
        ):
            break
    if done < len(batches):
        yield from _in_parallel(batches[done:], **local_workers(jobs or -1))


def _on_cluster(batches: list[Batch], address: str) -> Iterator[list[VariantResult]]:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask; install this package with its `dask` extra") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}); check the address") from None
    with client, joblib.parallel_config("dask", client=client):
        yield from _in_parallel(batches, n_jobs=-1)


def _in_parallel(batches: Iterable[Batch], **options: Any) -> Iterator[list[VariantResult]]:
    import joblib

    workers = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)
    yield from workers(map(joblib.delayed(run_batch), batches))
