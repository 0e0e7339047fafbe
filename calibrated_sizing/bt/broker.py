"""backtrader's broker, set up as the margin account that YAML runs trade in."""

from collections.abc import Sequence
from typing import Any

import backtrader as bt

from calibrated_sizing.bt import adapter
from calibrated_sizing.compiled import Ints, Records
from calibrated_sizing.engines.account import LIMIT_ORDER, REBALANCE, Broker, financing_charge

REASON = "calibrated_sizing_reason"
"""The key, in an order's `info`, of why it was placed."""


class _MarkedToMarket(bt.CommInfoBase):
    """A position ties up no cash, so that only the run's own limits bound its leverage."""

    params = (("stocklike", False), ("commtype", bt.CommInfoBase.COMM_PERC), ("percabs", True), ("per_unit", 0.0))

    def get_margin(self, price: float) -> float:
        return 0.0

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return float(abs(size) * (price * (self.p.commission * self.p.mult) + self.p.per_unit))

    def cashadjust(self, size: float, price: float, newprice: float) -> float:
        return float(size * ((newprice - price) * self.p.mult))


class MarginBroker(adapter.LimitsDoNotSlip):
    """Also charges financing and logs fills. With `notifies` off it keeps nothing else of an order."""

    def __init__(self, terms: Broker, feeds: Sequence[Any], book: Records, times: Ints, notifies: bool) -> None:
        super().__init__()
        self.set_cash(terms.cash)
        self.set_checksubmit(False)
        self.set_coc(terms.fill == "close")
        # Slippage is paid in full: clipped to the bar's range it would vanish on close-only prices.
        self.set_slippage_perc(terms.slippage, slip_out=True)
        for feed, (commission, multiplier, fee) in zip(
            feeds, book[["commission", "multiplier", "fee_per_unit"]].tolist(), strict=True
        ):
            fees = _MarkedToMarket(commission=commission, mult=multiplier, per_unit=fee)
            self.addcommissioninfo(fees, name=adapter.name_of(feed))
        self._terms, self._feeds, self._times, self._notifies = terms, feeds, times, notifies
        self._numbers = {id(feed): number for number, feed in enumerate(feeds)}
        self._book, self._step = book.copy(), -1
        self.fills: list[tuple[float, float, float, int, int, int]] = []
        self.financing, self.rejected = 0.0, 0

    def next(self) -> None:
        self._step += 1
        # Symbols are settled and filled in one fixed order, so that sums round as in the fast engine.
        if self._step == 0:
            self._units()
        if len(self.pending) > 1 and not self._notifies:
            orders = sorted(self.pending, key=lambda order: self._numbers[id(order.data)])
            self.pending.clear()
            self.pending.extend(orders)
        if self._terms.borrow_rate or self._terms.financing_rate:
            self._next_with_financing()
        else:
            super().next()
        if not self._notifies:
            adapter.forget_orders(self)

    def _next_with_financing(self) -> None:
        equity, units = self.getvalue(), self._units()
        super().next()
        # What was held since the last close includes orders that filled at it.
        self._book["units"] = self._units() if self.p.coc else units
        elapsed = int(self._times[self._step] - self._times[max(self._step - 1, 0)])
        charge = financing_charge(self._book, equity, elapsed, self._terms.borrow_rate, self._terms.financing_rate)
        self.cash -= charge
        self.financing += charge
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
            self.fills.append((fill.size, fill.price, fill.comm, time, self._numbers[id(order.data)], reason))
        self.rejected += order.status == order.Margin
        if self._notifies:
            super().notify(order)
