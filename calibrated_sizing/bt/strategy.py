"""A strategy that holds the pipeline's target weights."""

import warnings
from collections.abc import Callable
from typing import Any

import backtrader as bt
import numpy as np

from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.broker import REASON
from calibrated_sizing.bt.desk import LOT_SETTINGS, Desk, read_book
from calibrated_sizing.bt.follower import SETTINGS, Follower
from calibrated_sizing.compiled import Records
from calibrated_sizing.engines.account import BARRIER, DELISTED
from calibrated_sizing.errors import SizingWarning
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.sizing.orders import barrier_order, plan_orders


class Rebalancer(bt.Strategy):
    """Turns decisions into orders. A subclass provides the attributes below, and sends the orders."""

    book: Records
    feeds: list[Any]
    throttle: Callable[[float], float]

    def prenext(self) -> None:
        self.next()

    def held(self, number: int) -> float:
        return float(self.broker.getposition(self.feeds[number]).size)

    def rebalance(self, decisions: Decisions, start: int, end: int) -> list[tuple[int, float]]:
        """Book this bar's exits, and return the orders that its targets call for."""
        ledger, targets = decisions.observation.ledger, decisions.targets
        if len(ledger.retired):
            for number in ledger.retired[ledger.retired[:, 0] == start, 1]:
                self._close_delisted(number)
        numbers, units = ledger.bars["symbol"][start:end].tolist(), self.book["units"]
        for row, (number, kept) in enumerate(zip(numbers, targets["kept"][start:end].tolist(), strict=True), start):
            units[number] = self.held(number)
            if kept < 1:
                self._exit(number, barrier_order(self.book[number], kept), targets["exit_price"][row], BARRIER)
        equity = self.broker.getvalue()
        if equity <= 0:
            return []
        plan_orders(self.book, ledger.bars, targets, start, end, equity, self.throttle(equity))
        orders = self.book["order"]
        return [(number, orders.item(number)) for number in numbers if orders[number]]

    def _close_delisted(self, number: int) -> None:
        if terms.is_simulated(self.broker):
            adapter.cancel_all(self.broker, self.feeds[number])
        self.book["order"][number] = 0.0
        self._exit(number, -self.held(number), self.feeds[number].close[0], DELISTED)

    def _exit(self, number: int, units: float, price: float, reason: int) -> None:
        if units and terms.is_simulated(self.broker):
            price *= 1 + np.sign(units) * terms.slippage(self.broker, price)
            adapter.fill_now(self, self.feeds[number], float(units), float(price), **{REASON: reason})
        self.book["units"][number] = self.held(number)


class CalibratedStrategy(Rebalancer):
    """Trades the signal itself: after each close it orders the units that the target weight asks for.

    It takes the settings of `CalibratedSizer`. Fills, fees and leverage are those of your broker.
    """

    params = tuple(dict.fromkeys([*SETTINGS, *LOT_SETTINGS]).items())

    def __init__(self, **unknown: Any) -> None:
        self._unknown = unknown

    def start(self) -> None:
        settings = adapter.given_params(self, [*SETTINGS]) | getattr(self, "_unknown", {})
        self.follower = Follower(self, settings)
        self.throttle = self.follower.throttle
        self.feeds = [one.feed for one in self.follower.signals]
        self.book = read_book(self, self.feeds, adapter.given_params(self, LOT_SETTINGS))
        self.desk = Desk(self, self.feeds, self.book)

    def held(self, number: int) -> float:
        return self.desk.expected(self.feeds[number])

    def next(self) -> None:
        if step := self.follower.step():
            orders = [order for order in self.rebalance(*step) if self.follower.may_trade(order[0])]
            self.desk.trade(orders, self.follower.volatility)
        if self.broker.getvalue() <= 0:
            warnings.warn(f"Ruin on {self.datetime.datetime()}: equity is gone, so the run ends", SizingWarning, 1)
            self.env.runstop()
        self.follower.end_bar()

    def stop(self) -> None:
        self.follower.close()
        self.desk.close()
