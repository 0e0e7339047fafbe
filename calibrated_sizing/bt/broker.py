"""backtrader's broker, set up as the margin account that YAML runs trade in."""

from collections.abc import Sequence
from typing import Any

import backtrader as bt

from calibrated_sizing._support.compiled import Ints, interpreted
from calibrated_sizing._support.records import Records
from calibrated_sizing.bt import adapter
from calibrated_sizing.execution.account import Broker, Holding
from calibrated_sizing.execution.costs import commission, fill_price, has_holding_costs, holding_cost, slippage_paid
from calibrated_sizing.execution.fills import LIMIT_ORDER, REBALANCE

REASON = "calibrated_sizing_reason"
"""The key, in an order's `info`, of why it was placed."""


_commission, _fill_price, _slippage_paid = interpreted(commission), interpreted(fill_price), interpreted(slippage_paid)


class _MarkedToMarket(bt.CommInfoBase):
    """A position ties up no cash, so that only the run's own limits bound its leverage."""

    params = (("stocklike", False), ("commtype", bt.CommInfoBase.COMM_PERC), ("percabs", True), ("holding", None))

    def get_margin(self, price: float) -> float:
        return 0.0

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return float(_commission(self.p.holding, size, price))

    def cashadjust(self, size: float, price: float, newprice: float) -> float:
        return float(size * ((newprice - price) * self.p.mult))


class MarginBroker(adapter.RepricingBroker):
    """Charges what the cost model says, and logs fills. With `notifies` off it keeps nothing else of an order."""

    def __init__(
        self, settings: Broker, feeds: Sequence[Any], book: Records[Holding], times: Ints, notifies: bool
    ) -> None:
        super().__init__()
        self.set_cash(settings.cash)
        self.set_checksubmit(False)
        self.set_coc(settings.fill == "close")
        self._waits_for_close = settings.fill == "next_close"
        self._book = book.copy()
        self._holdings = list(self._book)
        for feed, holding in zip(feeds, self._holdings, strict=True):
            fees = _MarkedToMarket(mult=float(holding.multiplier), holding=holding)
            self.addcommissioninfo(fees, name=adapter.name_of(feed))
        self._feeds, self._times, self._notifies = feeds, times, notifies
        self._numbers = {id(feed): number for number, feed in enumerate(feeds)}
        self._charges_holding = has_holding_costs(book)
        self._step, self._quoted = -1, 0.0
        self.fills: list[tuple[Any, ...]] = []
        self.holding_costs, self.rejected = 0.0, 0

    def reprice(self, order: Any, quoted: float) -> float:
        """Slippage is paid in full, even beyond the bar's range; but a limit order never passes its limit."""
        if self._waits_for_close and order.exectype == order.Market and REASON not in order.info:
            quoted = order.data.close[0]
        self._quoted = quoted
        if order.exectype in (order.Limit, order.StopLimit, order.StopTrailLimit):
            return quoted
        return float(_fill_price(self._holdings[self._numbers[id(order.data)]], order.size, quoted))

    def next(self) -> None:
        self._step += 1
        # Symbols are settled and filled in one fixed order, so that sums round as in the fast engine.
        if self._step == 0:
            self._units()
        if len(self.pending) > 1 and not self._notifies:
            orders = sorted(self.pending, key=lambda order: self._numbers[id(order.data)])
            self.pending.clear()
            self.pending.extend(orders)
        if self._charges_holding:
            self._next_with_holding_costs()
        else:
            super().next()
        if not self._notifies:
            adapter.forget_orders(self)

    def _next_with_holding_costs(self) -> None:
        equity, units = self.getvalue(), self._units()
        super().next()
        # What was held since the last close includes orders that filled at it.
        self._book["units"] = self._units() if self.p.coc else units
        elapsed = int(self._times[self._step] - self._times[max(self._step - 1, 0)])
        charge = holding_cost(self._book, equity, elapsed)
        self.cash -= charge
        self.holding_costs += charge
        adapter.revalue(self)
        self._book["price"] = [feed.close[0] for feed in self._feeds]

    def _units(self) -> list[float]:
        return [self.getposition(feed).size for feed in self._feeds]

    def notify(self, order: Any) -> None:
        if order.status == order.Partial and abs(order.executed.remsize) < 1e-9 * abs(order.size):
            order.completed()  # a fractional reversal's two parts may not sum to it in the last digit
        if order.status in (order.Partial, order.Completed):
            fill = order.executed.exbits[-1]
            reason = order.info.get(REASON, LIMIT_ORDER if order.exectype == order.Limit else REBALANCE)
            at_last_close = self.p.coc and reason == REBALANCE and order.exectype == order.Market
            time = self._times[self._step - at_last_close]
            number = self._numbers[id(order.data)]
            slippage = _slippage_paid(self._holdings[number], fill.size, fill.price, self._quoted)
            self.fills.append((fill.size, fill.price, fill.comm, slippage, time, number, reason))
        self.rejected += order.status == order.Margin
        if self._notifies:
            super().notify(order)
