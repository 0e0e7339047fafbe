"""Whole backtests, against what people assemble by hand."""

import tempfile
from pathlib import Path

import backtrader as bt
import numpy as np
from common import market, once, seconds, show
from sklearn.calibration import _TemperatureScaling

import calibrated_sizing as cs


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


def backtest(feed, strategy, sizer=None, **mode):
    cerebro = bt.Cerebro(**mode)
    cerebro.adddata(feed)
    cerebro.broker.setcash(1e6)
    cerebro.broker.setcommission(0.0002, leverage=4)
    cerebro.addstrategy(strategy)
    if sizer:
        cerebro.addsizer(sizer)
    cerebro.run()


def whole_runs(bars, folder):
    frame, path = market(bars), Path(folder, "market.csv")
    frame.to_csv(path)
    by_hand = once(lambda: backtest(PandasSignals(dataname=frame), HandAssembled))
    config = {"prices": path, "signals": path, "calibrators": {"t": "temperature"}}
    show(f"cs.run in backtrader, {bars:,} bars", seconds(lambda: cs.run(config).summary), by_hand, "by hand")
    for mode in {}, {"preload": False}:
        ours = seconds(lambda m=mode: backtest(cs.SignalData(dataname=frame), cs.CalibratedStrategy, **m))
        show(f"CalibratedStrategy, {bars:,} bars {mode or ''}", ours, by_hand, "by hand")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for bars in 2000, 20_000:
            whole_runs(bars, folder)


if __name__ == "__main__":
    main()
