"""Real Cerebros around small scripted strategies."""

import datetime

import backtrader as bt
from markets import typed

import calibrated_sizing as cs

RAW_FIXED = {"calibrator": "none", "rule": {"type": "fixed", "weight": 0.5}}


class Scripted(bt.Strategy):
    """`script` maps a bar's number, from 0, to a function of the strategy; or is one function for every bar."""

    params = (("script", None),)

    def __init__(self):
        self.orders, self.results = [], []

    def prenext(self):
        self.next()

    def next(self):
        action = self.p.script if callable(self.p.script) else self.p.script.get(len(self) - 1)
        if action:
            self.results.append(action(self))

    def notify_order(self, order):
        if not order.alive():
            self.orders.append(order)

    @property
    def fills(self):
        return [order.executed.size for order in self.orders if order.status == order.Completed]

    @property
    def statuses(self):
        return {order.getstatusname() for order in self.orders}


class Timed(Scripted):
    """Plays one function on every bar, from `next` or from a `timer` that is "plain" or "cheating"."""

    params = (("timer", None),)

    def __init__(self):
        super().__init__()
        if self.p.timer:
            self.add_timer(when=datetime.time(0), cheat=self.p.timer == "cheating")

    def act(self):
        self.results.append(self.p.script(self))

    def next(self):
        if not self.p.timer:
            self.act()

    def notify_timer(self, timer, when):
        self.act()


class LiveData(cs.SignalData):
    """Backfills its first `backfill` bars, then goes live."""

    params = (("backfill", 0),)

    def islive(self):
        return True

    def _load(self):
        self.put_notification(self.DELAYED if len(self) <= self.p.backfill else self.LIVE)
        return super()._load()


class StreamedData(cs.SignalData):
    """Loads its own bars, so they cannot be read ahead."""

    def _load(self):
        return super()._load()


def cerebro_for(*frames, cash=10_000, fees=None, feed=None, **mode):
    feed = feed or (cs.SignalData if mode.get("preload", True) else StreamedData)
    cerebro = bt.Cerebro(stdstats=False, **mode)
    for number, frame in enumerate(frames):
        cerebro.adddata(feed(dataname=frame), name="ABCDEF"[number])
    cerebro.broker.setcash(cash)
    cerebro.broker.setcommission(**fees or {})
    return cerebro


def play(frame, script, sizing=RAW_FIXED, **setup):
    cerebro = frame if isinstance(frame, bt.Cerebro) else cerebro_for(frame, **setup)
    cerebro.addstrategy(Scripted, script=script)
    cerebro.addsizer(cs.CalibratedSizer, **sizing)
    cerebro.addanalyzer(cs.DecisionAnalyzer, _name="decisions")
    return cerebro.run()[0]


def buy(strategy):
    return strategy.buy()


def sell(strategy):
    return strategy.sell()


class Targeting(bt.Strategy):
    params = (("repeat", 0),)

    def next(self):
        cs.order_target_weight(self)


def at_prices(*prices, logit=1.0):
    """A bar at each price, with a range, so that none looks shut."""
    return typed([[price, price * 1.001, price * 0.999, price, logit] for price in prices])


def steady(bars=6, logit=1.0):
    return at_prices(*[100] * bars, logit=logit)


def fixed(weight, **others):
    return {"calibrator": "none", "rule": cs.Fixed(weight=weight)} | others


def positions(strategy):
    return [strategy.getposition(feed).size for feed in strategy.datas]
