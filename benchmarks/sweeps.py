"""Sweeps as whole processes, reports included."""

import tempfile
from functools import partial

import backtrader as bt
import numpy as np
from backtests import PandasSignals, backtest
from common import command, market, once, peak_megabytes, seconds, show, write_config


class Precomputed(bt.Strategy):
    """Stock backtrader at its best: the weights cost it nothing, and it only has to trade them."""

    def next(self):
        self.order_target_percent(target=max(min(self.data.logit[0] / 2, 0.9), -0.9))


def grid(folder, bars, windows, fractions):
    values = {
        "calibrators.temperature.window": np.linspace(100, 2000, windows, dtype=int).tolist(),
        "rules.kelly.fraction": np.linspace(0.02, 1, fractions).tolist(),
    }
    return write_config(folder, market(bars), calibrators={"temperature": "temperature"}, sweep=values)


def timed(config, *options):
    with tempfile.TemporaryDirectory() as out:
        return once(partial(command, "sweep", config, "--out", out, *options))


def main():
    with tempfile.TemporaryDirectory() as folder:
        one_run = seconds(partial(backtest, market(5000), Precomputed, feed=PandasSignals))
        config = grid(folder, 5000, 40, 50)
        show(
            "sweep, 2,000 variants over 5,000 bars", min(timed(config) for _ in range(3)), 2000 * one_run, "backtrader"
        )
        config = grid(folder, 20_000, 100, 250)
        show(
            "sweep, 25,000 variants over 20,000 bars, two workers",
            timed(config, "--jobs", 2),
            timed(config, "--jobs", 1),
            "one",
        )
        for bars, windows in (5000, 4), (5000, 40), (50_000, 40):
            peak = peak_megabytes("", f"cs.sweep({str(grid(folder, bars, windows, 50))!r}, jobs=1)")[1]
            print(f"sweep, {windows * 50:,} variants over {bars:,} bars: peak memory {peak} MB")


if __name__ == "__main__":
    main()
