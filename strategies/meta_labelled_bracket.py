"""A primary model picks the side, a second says how likely that trade is to pay, and a bracket exits."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

import calibrated_sizing as cs


class Bracket(bt.Strategy):
    params = (("take_profit", 0.02), ("stop_loss", 0.01))

    def next(self):
        side, price = self.data.side[0], self.data.close[0]
        if not self.position and side in (1, -1):
            place = self.buy_bracket if side > 0 else self.sell_bracket
            stop, target = price * (1 - side * self.p.stop_loss), price * (1 + side * self.p.take_profit)
            place(exectype=bt.Order.Market, stopprice=stop, limitprice=target)


if __name__ == "__main__":
    frame = pd.read_csv(Path(__file__).parents[1] / "data/simulated.csv", index_col="time", parse_dates=True)
    frame = frame.assign(side=np.sign(frame["logit"]), logit=frame["logit"].abs())

    cerebro = bt.Cerebro()
    cerebro.broker.setcash(1_000_000)
    cerebro.broker.setcommission(0.0001, leverage=2)
    cerebro.adddata(cs.SignalData(dataname=frame))
    cerebro.addstrategy(Bracket)
    cerebro.addsizer(cs.CalibratedSizer)
    cerebro.run()
    print(f"Final equity, on a simulated market: {cerebro.broker.getvalue():,.0f}")
