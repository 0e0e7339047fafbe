"""Writes the simulated markets: a real edge, and a model that is too sure of it."""

from pathlib import Path

import numpy as np
import pandas as pd


def simulate(bars, symbols, seed=0, frequency="B", volatility=0.012, skill=0.15, overconfidence=8):
    """A frame for each symbol. Row t's logit is about the move from open t+1 to open t+2.

    `skill` is the standard deviation of the true logit.
    """
    rng = np.random.default_rng(seed)
    mood = np.exp(pd.Series(rng.normal(0, 3, bars + 200)).ewm(span=100).mean().to_numpy()[200:])
    market_move, market_edge = rng.normal(size=(2, bars))
    frames = {}
    for symbol in symbols:
        # A normal shift of 0.627 standard deviations moves the log odds of a rise by about 1.
        edge = skill * (market_edge + rng.normal(size=bars)) / 2**0.5
        noise = (market_move + rng.normal(size=bars)) / 2**0.5
        opens = 100 * np.cumprod(np.r_[1, 1, 1 + volatility * mood * (0.627 * edge + noise)])
        first, last = opens[:bars], opens[1 : bars + 1] * (1 + rng.normal(0, 0.1 * volatility, bars))
        wicks = 1 + np.abs(rng.normal(0, 0.3 * volatility * mood, (2, bars)))
        columns = {"open": first, "high": np.maximum(first, last) * wicks[0], "low": np.minimum(first, last) / wicks[1]}
        columns |= {"close": last, "logit": overconfidence * edge}
        frames[symbol] = pd.DataFrame(
            columns, pd.date_range("1985-01-01", periods=bars, freq=frequency, name="time")
        ).round(3)
    return frames


if __name__ == "__main__":
    simulate(10_000, ["SIM"], skill=0.1, overconfidence=16)["SIM"].to_csv(Path(__file__).with_name("simulated.csv"))
    stocks = pd.concat(simulate(1500, ["ALFA", "BRAVO", "CHARLIE", "DELTA", "ECHO"]), names=["symbol"])
    stocks.swaplevel().sort_index().to_csv(Path(__file__).with_name("simulated_stocks.csv"))
