"""A strategy that holds the pipeline's target weights."""

import warnings
from typing import Any

import backtrader as bt
import numpy as np

from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.follower import Follower
from calibrated_sizing.compiled import Records
from calibrated_sizing.engines.account import BARRIER, DELISTED
from calibrated_sizing.errors import SizingWarning
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.sizing.orders import Instrument, barrier_order, make_book, plan_orders


class Rebalancer(bt.Strategy):
    """Turns decisions into orders. A subclass provides `book`, `feeds` and each bar's decisions."""

    book: Records
    feeds: list[Any]
    ruined = False

    def rebalance(self, decisions: Decisions, start: int, end: int) -> list[tuple[int, float]]:
        """Book this bar's exits, and return the orders that its targets call for."""
        ledger, targets = decisions.observation.ledger, decisions.targets
        if len(ledger.retired):
            for number in ledger.retired[ledger.retired[:, 0] == start, 1]:
                self._close_delisted(number)
        numbers = ledger.bars["symbol"][start:end].tolist()
        held = self.book["units"]
        for number, kept, row in zip(numbers, targets["kept"][start:end].tolist(), range(start, end), strict=True):
            held[number] = self.broker.getposition(self.feeds[number]).size
            if kept < 1:
                self._exit(number, barrier_order(self.book[number], kept), targets["exit_price"][row], BARRIER)
        equity = self.broker.getvalue()
        if equity <= 0:
            self.ruined = True
            self.env.runstop()
            return []
        plan_orders(self.book, ledger.bars, targets, start, end, equity)
        orders = self.book["order"]
        return [(number, orders.item(number)) for number in numbers if orders[number]]

    def send(self, number: int, units: float) -> Any:
        return (self.buy if units > 0 else self.sell)(self.feeds[number], size=abs(units))

    def _close_delisted(self, number: int) -> None:
        feed = self.feeds[number]
        for order in terms.open_orders(self.broker):
            if order.data is feed:
                self.cancel(order)
        self._exit(number, -self.broker.getposition(feed).size, feed.close[0], DELISTED)

    def _exit(self, number: int, units: float, price: float, reason: int) -> None:
        if units and terms.is_simulated(self.broker):
            price *= 1 + np.sign(units) * terms.slippage(self.broker, price)
            adapter.fill_now(self, self.feeds[number], float(units), float(price), reason=reason)
        self.book["units"][number] = self.broker.getposition(self.feeds[number]).size

    def prenext(self) -> None:
        self.next()


class CalibratedStrategy(Rebalancer):
    """Trades the signal itself: after each close it orders the units that the target weight asks for.

    It takes the settings of `CalibratedSizer`. Fills, fees and leverage are those of your broker.
    """

    params = tuple(dict.fromkeys([*Policy.model_fields, "logit", "side", "lot_size", "min_order"]).items())

    def __init__(self, **unknown: Any) -> None:
        self._settings = {name: value for name, value in adapter.params_of(self).items() if value is not None}
        self._settings |= unknown

    def start(self) -> None:
        lots = {name: self._settings.pop(name) for name in ("lot_size", "min_order") if name in self._settings}
        self.follower = Follower(self, self._settings)
        self.feeds = [one.feed for one in self.follower.signals]
        multipliers = [self.broker.getcommissioninfo(feed).p.mult for feed in self.feeds]
        self.book = make_book([Instrument(multiplier=multiplier, **lots) for multiplier in multipliers])

    def next(self) -> None:
        for number, units in self.rebalance(*self.follower.step()):
            self.send(number, units)
        if self.ruined:
            warnings.warn(f"Ruin on {self.datetime.datetime()}: equity is gone, so the run ends", SizingWarning, 1)
