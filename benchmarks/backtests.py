"""Whole backtests, against what people assemble by hand."""

import tempfile
from functools import partial
from itertools import starmap
from pathlib import Path

import backtrader as bt
import numpy as np
from common import market, once, peak_megabytes, seconds, show, side_by_side
from sklearn.calibration import _TemperatureScaling

import calibrated_sizing as cs
from calibrated_sizing.calibration import CALIBRATORS
from calibrated_sizing.rules import RULES


class PandasSignals(bt.feeds.PandasData):
    lines = ("logit",)
    params = (("logit", -1),)


class HandAssembled(bt.Strategy):
    def start(self):
        self.logits, self.opens = [], []

    def next(self):
        self.logits.append(self.data.logit[0])
        self.opens.append(self.data.open[0])
        if len(self) > 101:
            opens = np.array(self.opens[-501:])
            moves = (opens[1:] / opens[:-1] - 1)[-(len(self) - 2) :]
            fit = _TemperatureScaling().fit(np.array(self.logits[-len(moves) - 2 : -2]), (moves > 0).astype(int))
            p = fit.predict(np.array(self.logits[-1:]))[0, 1]
            self.order_target_percent(target=np.clip(0.25 * (2 * p - 1) / np.abs(moves).mean(), -0.95, 0.95))


def backtest(frame, strategy, sizer=None, sizing=None, feed=cs.SignalData, **mode):
    cerebro = bt.Cerebro(**mode)
    cerebro.adddata(feed(dataname=frame))
    cerebro.broker.setcash(1e6)
    cerebro.broker.setcommission(0.0002, leverage=4)
    cerebro.addstrategy(strategy)
    if sizer:
        cerebro.addsizer(sizer, **sizing or {})
    cerebro.run()


def whole_runs(bars, folder):
    frame, path = market(bars), Path(folder, "market.csv")
    frame.to_csv(path)
    by_hand = once(lambda: backtest(frame, HandAssembled, feed=PandasSignals))
    config = {"prices": path, "signals": path, "calibrators": {"t": "temperature"}}
    show(f"cs.run in backtrader, {bars:,} bars", seconds(lambda: cs.run(config).summary), by_hand, "by hand")
    for mode in {}, {"preload": False}:
        ours = seconds(partial(backtest, frame, cs.CalibratedStrategy, **mode))
        show(f"CalibratedStrategy, {bars:,} bars {mode or ''}", ours, by_hand, "by hand")


class Crossing(bt.Strategy):
    def __init__(self):
        self.trend = bt.ind.SMA(period=10) - bt.ind.SMA(period=40)

    def next(self):
        if self.trend > 0 and not self.position:
            self.buy()
        elif self.trend < 0 and self.position:
            self.sell()


class EveryBar(bt.Strategy):
    """Places an order on every bar, with either sizer."""

    def next(self):
        if self.position:
            self.sell()
        elif self.buy() is None:
            self.buy(size=1)


def sizer_overhead(bars):
    frame = market(bars)
    for strategy in Crossing, EveryBar:
        for mode in {}, {"preload": False}, {"preload": False, "feed": PandasSignals}:
            sizers = cs.CalibratedSizer, bt.sizers.FixedSize
            ours, fixed = side_by_side(*(partial(backtest, frame, strategy, sizer, **mode) for sizer in sizers))
            show(f"{strategy.__name__} with the sizer, {bars:,} bars {mode or ''}", ours, fixed, "FixedSize")


def every_choice(bars):
    frame = market(bars)
    choices = [{"calibrator": kind()} for kind in CALIBRATORS]
    choices += [{"rule": kind(long=1) if kind is cs.TopK else kind()} for kind in RULES]
    for choice in choices:
        sized = partial(backtest, frame, Crossing, cs.CalibratedSizer, choice)
        ours, fixed = side_by_side(sized, partial(backtest, frame, Crossing, bt.sizers.FixedSize), repeats=3)
        show(f"Crossing with the sizer and {next(iter(choice.values())).type}", ours, fixed, "FixedSize")


def pipeline_alone():
    frame = market(5000)
    rows = list(zip(frame.index, frame["close"], frame["logit"], strict=True))
    show("Pipeline.step", seconds(lambda: list(starmap(cs.Pipeline().step, rows))) / len(rows))
    steps = "for i in range({}, {}): p.step(i * 10**9, 100 + i * 7 % 11, i * 5 % 7 - 3.0)"
    before, after = peak_megabytes("p = cs.Pipeline()\n" + steps.format(0, 10_000), steps.format(10_000, 1_000_000))
    print(f"Pipeline.step: peak memory {before} MB after 10,000 bars, {after} MB after a million")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for bars in 2000, 20_000:
            whole_runs(bars, folder)
    sizer_overhead(5000)
    every_choice(3000)
    pipeline_alone()


if __name__ == "__main__":
    main()
