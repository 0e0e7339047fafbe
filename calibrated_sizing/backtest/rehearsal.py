"""A config's runs on a few made-up bars, which shows what its first run will have to compile."""

import numpy as np

from calibrated_sizing.backtest.config import Config
from calibrated_sizing.data.bars import step_times
from calibrated_sizing.evaluation.bootstrap import Bootstrap
from calibrated_sizing.evaluation.performance import performance
from calibrated_sizing.execution.account import Account
from calibrated_sizing.execution.attribution import drift_returns, find_sources
from calibrated_sizing.execution.fast_engine import Replay
from calibrated_sizing.execution.fills import measure_usage
from calibrated_sizing.execution.orders import plan_orders
from calibrated_sizing.pipeline.rehearsal import rehearse


def rehearse_runs(config: Config, symbols: int) -> None:
    kinds = {(type(one.chosen_calibrator), type(one.rule)): one for one in config.run_settings().values()}
    first, *others = kinds.values()
    decisions = rehearse(first, symbols)
    log, book = decisions.observation.log, Account().book(["A", "B"][:symbols])
    if config.chosen_engine == "backtrader":
        plan_orders(book, log.bars, log.risks, decisions.targets, 0, 0, 1.0, 1.0, 1.0)
    for settings in others:
        rehearse(settings, symbols)
    account = Replay(len(log.bars), book, config.broker, 0.0, 1.0)
    account.trade(log, decisions.targets)
    execution, times = account.execution(), step_times(log.bars)
    span = slice(0, len(times))
    usage = measure_usage(execution, log.bars, log.delistings, times, np.ones(len(book)), span)
    find_sources(execution, log.bars, log.delistings, book, usage.mean_weights, span, False)
    drift_returns(log.bars, np.ones(len(book)), len(times))
    performance(execution.equity, 1.0)
    Bootstrap(len(times), 1.0).resample(np.zeros(len(times)))
