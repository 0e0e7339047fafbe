"""Runs a sweep's variants here, on local workers, or on a Dask cluster."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from calibrated_sizing.bars import step_times
from calibrated_sizing.compiled import Ints
from calibrated_sizing.config import ConfigLike, Draft
from calibrated_sizing.errors import InputError
from calibrated_sizing.inputs.market import Market, load_market
from calibrated_sizing.outputs import check_folder
from calibrated_sizing.sweeps.findings import FILES, Sweep
from calibrated_sizing.sweeps.grid import Family, expand
from calibrated_sizing.sweeps.store import open_store
from calibrated_sizing.sweeps.work import Batch, Outcome, Worker, run_batch
from calibrated_sizing.workers import Progress

_PERIODS = 60
_BATCH_ROWS = {"fast": 2_000_000, "backtrader": 20_000}
_MOST_ROWS = 5e11
_SECONDS_WORTH_WORKERS = 6


def sweep(
    config: ConfigLike,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    *,
    engine: str = "fast",
    changes: Mapping[str, Any] | None = None,
    progress: Progress = lambda items, total: items,
) -> Sweep:
    """Run the grid under the config's `sweep:`. With `out`, results are saved there and a rerun resumes.

    `jobs` is the number of local workers (by default all cores, if the sweep is long enough to repay
    them), and `scheduler` the address of a Dask cluster to use instead.
    """
    if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= 1024):
        raise InputError(f"jobs is {jobs!r}; use a whole number from 1 to 1,024")
    draft = Draft.read(config).changed({**(changes or {}), "engine": engine})
    base, folder = draft.validate(), None if out is None else Path(out)
    families = expand(draft, base)
    if folder:
        check_folder(folder, FILES, base.input_files())
    markets = {repr(base.signals): (market := load_market(base.prices, base.signals))}
    keys, edges = {variant.key for family in families for variant in family.variants}, _period_edges(market)
    if len(keys) * len(market.bars) > _MOST_ROWS:
        raise InputError(
            f"sweep: {len(keys):,} variants of {len(market.bars):,} bars would take days; try fewer values"
        )

    with open_store(folder and folder / "sweep.sqlite") as store:
        resumed = keys & store.finished()
        batches = list(_batches(families, markets, edges, resumed))
        arrivals = _on_cluster(batches, scheduler) if scheduler else _locally(batches, jobs)
        for outcomes in progress(arrivals, len(batches)):
            store.add(outcomes)
        result = Sweep(draft, families, store.read(keys), market, edges, len(resumed))
    if folder:
        result.save(folder)
    return result


def _period_edges(market: Market) -> Ints:
    times, signalled = step_times(market.bars), market.bars["time"][~np.isnan(market.bars["logit"])]
    first, last = times.searchsorted(signalled[[0, -1]])
    return np.unique(np.linspace(first, min(last + 2, len(times) - 1), _PERIODS + 1).astype(np.int64))


def _batches(families: Sequence[Family], markets: dict[str, Market], edges: Ints, done: set[str]) -> Iterator[Batch]:
    this_sweep = uuid4().hex
    for config, study_key, variants in families:
        if (source := repr(config.signals)) not in markets:
            markets[source] = load_market(config.prices, config.signals)
        market, left = markets[source], [variant for variant in variants if variant.key not in done]
        engine = config.chosen_engine
        size = int(np.clip(_BATCH_ROWS[engine] // len(market.bars), 8 if engine == "fast" else 1, 500))
        for start in range(0, len(left), size):
            policies = {variant.key: variant.policy for variant in left[start : start + size]}
            yield Batch(this_sweep + study_key, market, config, engine, edges, policies)


def _locally(batches: list[Batch], jobs: int | None) -> Iterator[list[Outcome]]:
    """Without `jobs`, it starts here, and calls in workers if its pace shows that they will pay."""
    worker, done, started = Worker(), 0, 0.0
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
        yield from _in_parallel(batches[done:], n_jobs=jobs or -1, max_nbytes=None)


def _on_cluster(batches: list[Batch], address: str) -> Iterator[list[Outcome]]:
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


def _in_parallel(batches: Iterable[Batch], **options: Any) -> Iterator[list[Outcome]]:
    import joblib

    workers = joblib.Parallel(return_as="generator_unordered", batch_size=1, **options)
    yield from workers(map(joblib.delayed(run_batch), batches))
