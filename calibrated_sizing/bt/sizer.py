"""Calibrated sizes for a strategy that has its own entries and exits."""

import inspect
import math
from functools import cached_property, partial
from typing import Any

import backtrader as bt

from calibrated_sizing.bt import adapter, terms
from calibrated_sizing.bt.desk import AT_MARKET, LOT_SETTINGS, Desk, read_book
from calibrated_sizing.bt.follower import SETTINGS, Follower
from calibrated_sizing.errors import InputError
from calibrated_sizing.sizing.payoffs import loss_at_stop

_ORDER_TERMS = list(inspect.signature(bt.Strategy.buy).parameters)[1:]
_BRACKET_TERMS = list(inspect.signature(bt.Strategy.buy_bracket).parameters)[1:]


class CalibratedSizer(bt.Sizer):
    """Sizes `buy()`, `sell()` and brackets from the calibrated probability. See docs/strategies.md.

    An order against a position closes it, and with `reverse` goes on to the other side. Otherwise it
    takes the position up to the target weight, and is not placed if the model does not back it.
    """

    params = tuple(dict.fromkeys([*SETTINGS, *LOT_SETTINGS, "reverse"]).items())

    def __init__(self, **unknown: Any) -> None:
        self._unknown = unknown
        self.order_terms: dict[str, Any] = {}
        self.bracket_terms: dict[str, Any] = {}
        self.reserve = 0.0

    def set(self, strategy: Any, broker: Any) -> None:
        super().set(strategy, broker)
        if "buy_bracket" not in vars(strategy):
            adapter.attach_analyzer(strategy, _Events)
            # A sizer is told only the feed and the side, so the rest of each order is noted on its way in.
            for isbuy, name in (True, "buy"), (False, "sell"):
                setattr(strategy, name, partial(_order, strategy, getattr(strategy, name), isbuy))
                setattr(strategy, f"{name}_bracket", partial(_bracket, strategy, getattr(strategy, f"{name}_bracket")))

    @cached_property
    def follower(self) -> Follower:
        return Follower(self.strategy, adapter.given_params(self, SETTINGS) | self._unknown, standalone=True)

    @cached_property
    def desk(self) -> Desk:
        feeds = [one.feed for one in self.follower.signals]
        return Desk(self.strategy, feeds, read_book(self.strategy, feeds, adapter.given_params(self, LOT_SETTINGS)))

    def close(self) -> None:
        self.follower.close()
        self.desk.close()

    def _getsizing(self, comminfo: Any, cash: float, data: Any, isbuy: bool) -> float:
        if (parent := self.order_terms.get("parent")) is not None:
            return float(abs(parent.created.size))
        follower, side = self.follower, 1.0 if isbuy else -1.0
        follower.sync()
        number, held = follower.number_of(data), self.desk.expected(data, side)
        closing = abs(held) if held * side < 0 else 0.0
        if not len(data) or (closing and not self.p.reverse):
            return closing if follower.may_trade(number) else 0.0

        on_open = adapter.is_cheating_on_open(self.strategy, data)
        at_market = (self.order_terms.get("exectype") or bt.Order.Market) in AT_MARKET
        price = (not at_market and self.order_terms.get("price")) or (data.open[0] if on_open else data.close[0])
        bracket = self._bracket(side, price)
        follower.propose(number, side, bracket)
        if not follower.may_trade(number):
            return 0.0
        weight = max(side * self.target_weight(number, bracket), 0.0)
        units = self.desk.units_to(number, side * weight, held, price) if weight else 0.0
        self.reserve = 0.0
        if units * side > 0 and self.order_terms.get("exectype") != bt.Order.Limit:
            self.reserve = terms.gap_reserve(self.broker, price, follower.volatility(number))
        return max(side * self.desk.afford(number, units, price, self.reserve) if units * side > 0 else 0.0, closing)

    def _bracket(self, side: float, price: float) -> tuple[float, float] | None:
        """The distances to the target and to the stop, as shares of the entry price."""
        target, stop = self.bracket_terms.get("limitprice"), self.bracket_terms.get("stopprice")
        if not (target and stop):
            return None
        distances = side * (target / price - 1), side * (1 - stop / price)
        return distances if min(distances) > 0 else None

    def target_weight(self, number: int, bracket: tuple[float, float] | None = None) -> float:
        """The weight wanted in one feed, given the bracket and what is held in the others."""
        follower, policy = self.follower, self.follower.policy
        latest = follower.latest(number)
        side, weight = math.copysign(1.0, latest["target_weight"]), abs(float(latest["target_weight"]))
        if weight and (len(follower.signals) > 1 or policy.max_volatility or min(policy.gross, policy.net) < weight):
            weight = abs(follower.weight_beside(number, self.desk.weights()))
        if weight and bracket:
            target, loss = bracket[0], loss_at_stop(bracket[1], float(latest["volatility"]))
            if latest["position_risk"] > 0 and not follower.learns_brackets:
                # The edge is the label's. A wider bracket adds risk to it: target times loss is its second moment.
                unlimited = max(abs(latest["average"]) - latest["band"], weight)
                weight = min(weight, unlimited * latest["position_risk"] ** 2 / (target * loss))
            weight = min(weight, (policy.max_risk or math.inf) / loss)
        return side * weight * (follower.throttle(self.broker.getvalue()) if policy.max_drawdown else 1.0)


class _Events(bt.Analyzer):
    """Gives the sizer the bars that backtrader does not. It lets go at the end, so that results pickle."""

    _follower: Follower | None = None

    def notify_cashvalue(self, cash: float, value: float) -> None:
        sizer = self.strategy.getsizer()
        self._follower = follower = sizer.follower if isinstance(sizer, CalibratedSizer) else None
        if follower:
            follower.sync()
            if follower.policy.max_drawdown:
                follower.throttle(value)

    def next(self) -> None:
        if self._follower:
            self._follower.end_bar()

    def stop(self) -> None:
        self._follower = None
        if sizer := sizer_of(self.strategy):
            sizer.close()


def sizer_of(strategy: Any) -> CalibratedSizer | None:
    sizer = strategy.getsizer()
    return sizer if isinstance(sizer, CalibratedSizer) else None


def _order(strategy: Any, place: Any, isbuy: bool, *args: Any, **kwargs: Any) -> Any:
    sizer, given = sizer_of(strategy), dict(zip(_ORDER_TERMS, args, strict=False)) | kwargs
    if sizer is None:
        return place(*args, **kwargs)
    parent = given.get("parent")
    sizer.order_terms, sizer.reserve = given, 0.0
    order = place(*args, **kwargs) if parent is None or parent.created.size else None
    sizer.order_terms = {}
    if order is None and (parent is not None or not given.get("transmit", True)):
        # A bracket's legs refer to each other, so "no bet" has to be an order too.
        kept = {key: given[key] for key in ("price", "exectype", "parent") if key in given}
        return adapter.cancelled_order(strategy, _feed(strategy, given.get("data")), isbuy, **kept)
    return sizer.desk.track(order, sizer.reserve)


def _bracket(strategy: Any, place: Any, *args: Any, **kwargs: Any) -> Any:
    sizer = sizer_of(strategy)
    if sizer is None:
        return place(*args, **kwargs)
    sizer.bracket_terms = dict(zip(_BRACKET_TERMS, args, strict=False)) | kwargs
    orders = place(*args, **kwargs)
    sizer.bracket_terms = {}
    return orders


def _feed(strategy: Any, data: Any) -> Any:
    if isinstance(data, str):
        return strategy.getdatabyname(data)
    return strategy.datas[0] if data is None else data


def order_target_weight(strategy: Any, data: Any = None, target: float | None = None) -> list[Any]:
    """In place of `order_target_percent`: trade a feed to the weight `target`, by default the sizer's.

    It sizes from equity and the contract's multiplier, counts pending orders, and asks only for what the
    broker will accept. The strategy must have a `CalibratedSizer`. Returns the orders placed.
    """
    sizer, feed = sizer_of(strategy), _feed(strategy, data)
    if sizer is None:
        raise InputError("order_target_weight needs the sizer; call cerebro.addsizer(cs.CalibratedSizer, ...)")
    if target is not None and not math.isfinite(target):
        raise InputError(f"order_target_weight: target is {target}; give a finite weight")
    sizer.follower.sync()
    number = sizer.follower.number_of(feed)
    if not sizer.follower.may_trade(number):
        return []
    weight = sizer.target_weight(number) if target is None else target
    price = feed.open[0] if adapter.is_cheating_on_open(strategy, feed) else feed.close[0]
    units = sizer.desk.units_to(number, weight, sizer.desk.expected(feed), price)
    return sizer.desk.trade([(number, units)], sizer.follower.volatility)
