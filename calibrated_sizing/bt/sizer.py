"""Calibrated sizes for a strategy that has its own entries and exits."""

import math
import warnings
from functools import cached_property, partial
from typing import Any

import backtrader as bt

from calibrated_sizing._support.errors import InputError, SizingWarning
from calibrated_sizing.bt import adapter
from calibrated_sizing.bt.calls import Calls, feed_of, intercept
from calibrated_sizing.bt.feed_pipeline import SETTINGS, FeedPipeline
from calibrated_sizing.bt.router import OrderRouter
from calibrated_sizing.bt.trader import TRADER_SETTINGS, Trader

_LEAST_TRADES, _FAR_LONGER = 10, 3


class CalibratedSizer(bt.Sizer):
    """Sizes `buy()`, `sell()` and brackets from the calibrated probability. See docs/strategies.md.

    An order against a position closes it, and with `reverse` goes on to the other side. Otherwise it
    takes the position up to the target weight, and is not placed if the model does not back it.

    Parameters
    ----------
    calibrator, rule
        A name, a mapping as in a config, or an object such as `Temperature()` or `Kelly(fraction=0.5)`.
    horizon, take_profit, stop_loss, trailing_stop, flat, barrier_unit
        The label: the trade on which each signal is scored.
    max_weight, max_gross, max_net, max_volatility, max_drawdown, max_risk, max_turnover, groups, long_only
        The limits.
    logit, probability, score, predicted_price, models, side
        Where signals come from: a line of the feed, an indicator or method of the strategy, or a function of the feed.
        Each is read at its bar's close, and must not use later bars.
    lot_size, min_order
        In units; one number, or a mapping by feed name.
    own_exits : bool
        Learn from the strategy's own closed trades, in place of the label's.
    feeds : sequence of str
        The names of the feeds to size, if not all that have a signal.
    equity : function
        Of a real broker, if its `getvalue` is not the account's worth.
    peak : float
        The account's highest equity, in place of the saved one, for `max_drawdown`.
    state : path
        A file to continue from and to save to.

    Examples
    --------
    >>> cerebro = bt.Cerebro()
    >>> cerebro.addsizer(cs.CalibratedSizer, horizon=5, rule=cs.Kelly(fraction=0.25))
    """

    params = tuple(dict.fromkeys([*SETTINGS, *TRADER_SETTINGS]).items())

    def __init__(self, **unknown: Any) -> None:
        self._unknown = unknown
        self.calls: Calls | None = None

    def set(self, strategy: Any, broker: Any) -> None:
        super().set(strategy, broker)
        if self.calls is None or self.calls.trader.strategy is not strategy:
            self.calls = Calls(self._make_trader())
        enlist(strategy)

    def _make_trader(self) -> Trader:
        settings = adapter.given_params(self, SETTINGS) | self._unknown
        make_pipeline = partial(FeedPipeline, self.strategy, settings, standalone=True)
        return Trader(self.strategy, make_pipeline, adapter.given_params(self, TRADER_SETTINGS))

    def _getsizing(self, comminfo: Any, cash: float, data: Any, isbuy: bool) -> float:
        assert self.calls is not None
        return self.calls.size(data, 1.0 if isbuy else -1.0)


def calls_of(strategy: Any) -> Calls | None:
    """Of its sizer, or else of the strategy itself, if either is ours."""
    sizer = strategy.getsizer()
    return sizer.calls if isinstance(sizer, CalibratedSizer) else vars(strategy).get("calibrated_calls")


def enlist(strategy: Any) -> None:
    """Take the strategy's orders into the order path, and follow its bars."""
    if "buy_bracket" not in vars(strategy):
        adapter.attach_analyzer(strategy, _Events)
        intercept(strategy, partial(calls_of, strategy))


class _Events(bt.Analyzer):
    """Tells traders what backtrader tells only strategies. It lets go at the end, so that results pickle."""

    _traders: tuple[Trader, ...] = ()
    _trades = _bars_held = 0

    @cached_property
    def _router(self) -> OrderRouter:
        return OrderRouter.of(self.strategy)

    def notify_cashvalue(self, cash: float, value: float) -> None:
        if not self._traders:
            both = calls_of(self.strategy), vars(self.strategy).get("calibrated_calls")
            self._traders = tuple({calls.trader: None for calls in both if calls})
        for trader in self._traders:
            trader.new_bar()

    def notify_order(self, order: Any) -> None:
        if self._traders and self._traders[0].pipeline.learns_exits and not order.alive() and not order.executed.size:
            trader = self._traders[0]
            if not trader.holdings.furthest(order.data):
                trader.pipeline.end_trade(order.data, math.nan, math.nan)

    def notify_trade(self, trade: Any) -> None:
        if not (trade.isclosed and (calls := calls_of(self.strategy))):
            return
        trader = calls.trader
        if trader.pipeline.learns_exits:
            trader.pipeline.end_trade(trade.data, trade.price, adapter.exit_price(self.strategy, trade))
        self._trades += 1
        self._bars_held += trade.barlen
        if self._trades == _LEAST_TRADES and trader.journal.warns:
            self._check_label(trader.pipeline)

    def _check_label(self, pipeline: FeedPipeline) -> None:
        bars, settings = self._bars_held / self._trades, pipeline.settings
        if settings.kind.has_side and not pipeline.stream.has_brackets and bars > _FAR_LONGER * settings.horizon:
            warnings.warn(
                f"The strategy holds its trades for {bars:.0f} bars, but signals are scored over {settings.horizon}; "
                "set `horizon`, or own_exits=True to learn from the trades themselves",
                SizingWarning,
                stacklevel=2,
            )

    def next(self) -> None:
        for trader in self._traders:
            trader.pipeline.end_bar()
        self._router.end_turn(self.strategy)

    def stop(self) -> None:
        traders, self._traders = self._traders, ()
        self._router.close(self.strategy)
        del self._router
        for trader in traders:
            trader.pipeline.close()


def order_target_weight(strategy: Any, data: Any = None, target: float | None = None) -> list[Any]:
    """In place of `order_target_percent`: trade a feed to the weight `target`, by default the sizer's.

    It sizes from equity and the contract's multiplier, counts pending orders, and keeps to the limits and the cash.
    The strategy must have a `CalibratedSizer`. Returns the orders placed.
    """
    calls, feed = calls_of(strategy), feed_of(strategy, data)
    if calls is None:
        raise InputError("order_target_weight needs the sizer; call cerebro.addsizer(cs.CalibratedSizer, ...)")
    if target is not None and not math.isfinite(target):
        raise InputError(f"order_target_weight: target is {target}; give a finite weight")
    trader, pipeline = calls.trader, calls.trader.pipeline
    pipeline.sync()
    number = pipeline.number_of(feed)
    latest = pipeline.latest(number)
    if target is None and latest.holds:
        return []
    weight = float(latest.target_weight) * trader.drawdown_share() if target is None else trader.bounded(number, target)
    if not (pipeline.may_trade(number) and trader.knows_equity(feed, weight)):
        if weight:
            trader.may_send(number, weight)
        return []
    calls.intentions.forget(feed)
    held, price = trader.held(feed), trader.holdings.price(feed)
    units = trader.units_to(number, trader.stops.within(number, weight, held, price), held, price, latest)
    is_kellys = target is None and pipeline.weighs_correlation
    return trader.trade(number, units, held, max(abs(latest.aim) - latest.band, 0.0) if is_kellys else math.nan)
