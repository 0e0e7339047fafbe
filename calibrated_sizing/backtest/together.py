"""All of a large market's runs on the fast engine, in one pass over its chunks.

Each chunk is observed once and forecast once by each calibrator, whose runs share a thread. Kernels release the GIL.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from calibrated_sizing.backtest import chunks
from calibrated_sizing.backtest.backtester import Backtester
from calibrated_sizing.backtest.chunks import Calibration
from calibrated_sizing.backtest.recording import Run
from calibrated_sizing.backtest.workers import Progress
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions, Observation, WeightStage


class _Lane:
    """One calibrator and its runs."""

    def __init__(self, backtester: Backtester, calibration: Calibration, runs: Mapping[str, RunSettings]) -> None:
        self._backtester, self._calibration, self._settings = backtester, calibration, runs
        self._waiting: list[Observation] = []
        self._forecasted = calibration.following(self._observations())
        self._stages = {name: WeightStage(one, backtester.market.symbols) for name, one in runs.items()}
        self._accounts = {name: backtester.fast_account(one) for name, one in runs.items()}
        self._recordings = {name: backtester.recording(one, watches=True) for name, one in runs.items()}

    def _observations(self) -> Iterator[Observation]:
        while self._waiting:
            yield self._waiting.pop()

    def advance(self, observation: Observation, wants_decisions: bool) -> dict[str, Decisions]:
        self._waiting.append(observation)
        forecasted, made = next(self._forecasted), {}
        for name, stage in self._stages.items():
            decisions = stage.weigh(*forecasted)
            self._accounts[name].trade(observation.log, decisions.targets)
            self._recordings[name].add(decisions)
            if wants_decisions:
                made[name] = decisions
        return made

    def finish(self) -> Iterator[tuple[str, Run]]:
        backtester = self._backtester
        chunks.finish(self._forecasted)
        for name, settings in self._settings.items():
            execution = backtester.closed_out(self._accounts[name].execution())
            planned = backtester.plan(settings, self._calibration)
            yield name, self._recordings[name].finish(planned, execution, backtester.times)


def run_together(
    backtester: Backtester,
    jobs: Mapping[str, tuple[RunSettings, Calibration]],
    progress: Progress,
    keep: Callable[[str, Decisions], None] | None,
) -> dict[str, Run]:
    """`keep` is given each run's decisions on each chunk, while the next is being worked on."""
    by_calibration: dict[Calibration, dict[str, RunSettings]] = {}
    for name, (settings, calibration) in jobs.items():
        by_calibration.setdefault(calibration, {})[name] = settings
    lanes = [_Lane(backtester, *lane) for lane in by_calibration.items()]
    threads = 1 if any(settings.users_own for settings, _ in jobs.values()) else len(lanes)
    made: dict[str, Decisions] = {}

    def hand_over() -> None:
        while keep and made:
            name = next(iter(made))
            keep(name, made.pop(name))

    with ThreadPoolExecutor(threads) as pool:
        for observation in progress(backtester.observations, len(backtester.chunks)):
            working = [pool.submit(lane.advance, observation, keep is not None) for lane in lanes]
            hand_over()
            for lane in working:
                made |= lane.result()
    hand_over()
    runs = dict(pair for lane in lanes for pair in lane.finish())
    chunks.release_memory(backtester.chunks)
    return {name: runs[name] for name in jobs}
