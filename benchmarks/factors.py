"""The full correlation matrix against the factor model, on simulated markets with a small planted edge.

Its arguments, if any, are the number of bars, the number of seeds, and each number of symbols to try.
"""

import sys
import time
import warnings

import numpy as np
from scipy.signal import lfilter

from calibrated_sizing.data.bars import build_bars
from calibrated_sizing.data.clock import DAY
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.portfolio import correlation

INDUSTRIES, STYLES, PERSISTENCE, COST, YEAR = 40, 5, 0.95, 0.0001, 252
SETTINGS = {"fill": "close", "relative": True, "horizon": 5, "max_weight": 1, "max_gross": 20}


def market(bars, symbols, seed):
    """Scores, and the expected and actual returns that follow them. Scores lean on the factors, as real ones do."""
    rng = np.random.default_rng(seed)
    industries = np.eye(INDUSTRIES)[rng.zipf(1.2, symbols) % INDUSTRIES]
    loadings = np.c_[rng.normal(0.5, 0.12, symbols), rng.normal(0, 0.12, (symbols, STYLES)), 0.35 * industries]

    def draw():
        return rng.normal(size=(bars, loadings.shape[1])) @ loadings.T + 0.75 * rng.normal(size=(bars, symbols))

    scores = lfilter([(1 - PERSISTENCE**2) ** 0.5], [1, -PERSISTENCE], draw(), axis=0)
    volatility = 0.015 * rng.lognormal(0, 0.3, symbols)
    expected = 0.19 / symbols**0.5 * scores * volatility  # a Sharpe ratio of about 3, if all were known
    return scores, expected, expected + draw() * volatility


def weigh(scores, returns, **settings):
    """The weights, and the seconds that `WeightStage.weigh` took over them."""
    count, symbols = scores.shape
    names = [f"S{number}" for number in range(symbols)]
    stream = Stream(RunSettings(**SETTINGS | settings), names)
    closes = 100 * np.cumprod(1 + np.roll(returns, 1, axis=0), axis=0)
    days = np.busday_offset("2010-01-04", np.arange(count)).astype(np.int64)
    weights, took = [], 0.0
    for rows in np.array_split(np.arange(count), max(count // 50, 1)):
        columns = {"time": np.repeat(days[rows] * DAY, symbols), "symbol": np.tile(np.arange(symbols), len(rows))}
        bars = build_bars(columns | {"close": closes[rows].ravel(), "score": scores[rows].ravel(), "cost": COST}, names)
        observation = stream.outcomes.observe(bars)
        forecasts = stream.forecasts.forecast(observation)
        start = time.perf_counter()
        weights.append(stream.weights.weigh(observation, forecasts).targets["weight"].reshape(-1, symbols).copy())
        took += time.perf_counter() - start
    return np.vstack(weights), took


def judge(scores, expected, returns):
    """Yearly growth and Sharpe ratio after costs, and seconds. The mean is the expected one, which has less noise."""
    weights, took = weigh(scores, returns)
    mean = (weights * expected).sum(axis=1).mean() - COST * np.abs(np.diff(weights, axis=0)).sum(axis=1).mean()
    variance = (weights * returns).sum(axis=1).var()
    return YEAR * (mean - variance / 2), mean * (YEAR / variance) ** 0.5, took


def main(bars=1260, seeds=4, *sizes):
    warnings.simplefilter("ignore")
    judge(*market(300, 50, 0))
    for symbols in sizes or (100, 200, 500, 1000):
        for name, correlation.MOST_IN_FULL in ("matrix", symbols), ("factors", 0):
            growth, sharpe, took = np.mean([judge(*market(bars, symbols, seed)) for seed in range(seeds)], axis=0)
            print(
                f"{symbols:>5} symbols, {name:<8} growth {growth:6.1%}  Sharpe {sharpe:.2f}  {took:.2f} s", flush=True
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
