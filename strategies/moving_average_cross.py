"""An ordinary strategy that knows nothing of sizing, and the one line that sizes it."""

from pathlib import Path

import backtrader as bt
import pandas as pd

import calibrated_sizing as cs


class MovingAverageCross(bt.Strategy):
    params = (("fast", 10), ("slow", 40))

    def __init__(self):
        self.trend = bt.ind.SMA(period=self.p.fast) - bt.ind.SMA(period=self.p.slow)

    def next(self):
        if self.trend > 0 and not self.position:
            self.buy()
        elif self.trend < 0 and self.position:
            self.sell()


if __name__ == "__main__":
    data = Path(__file__).parents[1] / "data"
    logits = pd.read_csv(data / "nasdaq_logits.csv", index_col="time", parse_dates=True)

    cerebro = bt.Cerebro()
    cerebro.broker.setcash(1_000_000)
    cerebro.broker.setcommission(0.0002)
    cerebro.adddata(cs.SignalData(dataname=cs.read_prices(data / "nasdaq.csv").join(logits)))
    cerebro.addstrategy(MovingAverageCross)
    cerebro.addsizer(cs.CalibratedSizer, horizon=5)
    cerebro.run()
    print(f"Final equity: {cerebro.broker.getvalue():,.0f}")
