"""Spreading backtrader's runs over the cores, when they are long enough to repay starting workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from calibrated_sizing.compiled import Records
from calibrated_sizing.config import Config
from calibrated_sizing.engines.account import Execution
from calibrated_sizing.inputs.market import Market
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.runs import Run, Study

Progress: TypeAlias = Callable[[Iterable[Any], int], Iterable[Any]]
"""Wraps an iterable of the given length, to show how far it has got."""

# About four seconds of backtrader, and the most bars that several workers can each hold in memory.
_LEAST_ROWS_IN_ALL, _MOST_ROWS = 80_000, 400_000


def execute_all(study: Study, jobs: Sequence[tuple[Policy, Records]]) -> Iterator[Run]:
    """Each policy's run on its forecasts, in order."""
    config, rows = study.config, len(study.market.bars)
    is_slow = config.chosen_engine == "backtrader"
    if not (is_slow and len(jobs) > 1 and rows * len(jobs) >= _LEAST_ROWS_IN_ALL and rows <= _MOST_ROWS):
        return (study.run(policy, forecasts, config.engine) for policy, forecasts in jobs)
    import joblib

    workers = joblib.Parallel(min(len(jobs), joblib.cpu_count()), return_as="generator", max_nbytes=None)
    results = workers(joblib.delayed(_execute)(study.market, config, *job) for job in jobs)
    return (
        Run(Decisions(study.observation, forecasts, sizes, targets), execution)
        for (_, forecasts), (sizes, targets, execution) in zip(jobs, results, strict=True)
    )


def _execute(market: Market, config: Config, policy: Policy, forecasts: Records) -> tuple[Records, Records, Execution]:
    decisions, execution = Study(market, config, policy).run(policy, forecasts, config.engine)
    return decisions.sizes, decisions.targets, execution
