"""A model scored bar by bar, in a strategy that is stopped and then carries on from a state file."""

import tempfile
from pathlib import Path

import backtrader as bt

import calibrated_sizing as cs


class LiveModel(bt.Strategy):
    def score(self, data):
        """Your model goes here: return a logit, (down, up) class logits, or None for no signal."""
        return 10 * (data.close[0] / data.close[-60] - 1) if len(data) > 60 else None

    def next(self):
        cs.order_target_weight(self)


def trade(prices, state):
    cerebro = bt.Cerebro(preload=False)
    cerebro.broker.setcash(1_000_000)
    cerebro.adddata(cs.SignalData(dataname=prices), name="NASDAQ")
    cerebro.addstrategy(LiveModel)
    cerebro.addsizer(cs.CalibratedSizer, logit="score", horizon=5, max_weight=0.8, lot_size=0, state=state)
    cerebro.addanalyzer(cs.DecisionAnalyzer, _name="decisions")
    return cerebro.run()[0].analyzers.decisions.get_analysis()


if __name__ == "__main__":
    prices = cs.read_prices(Path(__file__).parents[1] / "data/nasdaq.csv")
    with tempfile.TemporaryDirectory() as folder:
        trade(prices[:-3], Path(folder, "state.npz"))
        # After the restart, bars already seen only warm the model: they are neither learned nor traded.
        print(trade(prices[-100:], Path(folder, "state.npz"))[["time", "probability", "target_weight"]])
