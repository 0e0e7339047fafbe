"""Runs a market's decisions through a real Cerebro."""

from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from calibrated_sizing.bars import PRICES, rows_by_symbol, step_times, to_index
from calibrated_sizing.bt.broker import MarginBroker
from calibrated_sizing.bt.feed import SignalData
from calibrated_sizing.bt.strategy import Rebalancer
from calibrated_sizing.compiled import Records
from calibrated_sizing.engines.account import FILL, Broker, Execution
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.sizing.orders import Instrument, make_book


class _Replay(Rebalancer):
    def __init__(self, decisions: Decisions, book: Records) -> None:
        self.book, self.feeds, self._decisions = book, self.datas, decisions
        bars = decisions.observation.ledger.bars
        self._ends = iter(bars["time"].searchsorted(step_times(bars), side="right").tolist())
        self._end = 0

    def next(self) -> None:
        start, self._end = self._end, next(self._ends)
        for number, units in self.rebalance(self._decisions, start, self._end):
            self.send(number, units)


class _Equity(bt.Analyzer):
    def start(self) -> None:
        self.values: list[float] = []

    def next(self) -> None:
        self.values.append(self.strategy.broker.getvalue())
        if self.values[-1] <= 0:
            self.strategy.env.runstop()


def execute(decisions: Decisions, terms: Broker, instruments: dict[str, Instrument]) -> Execution:
    """Trade the decisions' targets. Limits that depend on equity are written back into them."""
    bars, book = decisions.observation.ledger.bars, make_book([*instruments.values()])
    cerebro = _cerebro(bars, terms, instruments, notifies=False)
    cerebro.addstrategy(_Replay, decisions=decisions, book=book)
    return _run(cerebro)._replace(too_small=int(book["too_small"].sum()))


def _cerebro(bars: Records, terms: Broker, instruments: dict[str, Instrument], notifies: bool) -> Any:
    cerebro = bt.Cerebro(stdstats=False)
    for name, rows in zip(instruments, rows_by_symbol(bars["symbol"], len(instruments)), strict=True):
        frame = pd.DataFrame({price: bars[price][rows] for price in PRICES}, to_index(bars["time"][rows]))
        cerebro.adddata(SignalData(dataname=frame), name=name)  # type: ignore[call-arg]
    cerebro.broker = MarginBroker(terms, cerebro.datas, [*instruments.values()], step_times(bars), notifies)
    cerebro.addanalyzer(_Equity, _name="equity")
    return cerebro


def _run(cerebro: Any) -> Execution:
    (strategy,) = cerebro.run()
    broker = cerebro.broker
    equity = np.array(strategy.analyzers.equity.values)
    return Execution(equity, np.array(broker.fills, FILL), broker.financing, 0, broker.rejected)
