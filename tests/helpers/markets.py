"""Small simulated markets, and ways to run them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import calibrated_sizing as cs
from calibrated_sizing.data.bars import PRICES, build_bars, interleave
from calibrated_sizing.data.clock import to_microseconds

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored"
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the third-party data is absent")

FREE = {"commission": 0, "slippage": 0, "lot_size": 0}


def predictions(rows, seed=0, slope=0.4, intercept=0.0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.5, rows)
    return logits, (rng.random(rows) < expit(slope * logits + intercept)).astype(float)


def market(bars=600, seed=0, skill=0.4, volatility=0.01, start="2010-01-04", freq="B"):
    """Row t's logit is about the move from open t+1 to open t+2."""
    logits, outcomes = predictions(bars, seed, skill)
    rng = np.random.default_rng([seed, 1])
    moves = (2 * outcomes - 1) * np.abs(rng.normal(0, volatility, bars))
    opens = 100 * np.cumprod(np.r_[1, 1, 1 + moves])
    first, last = opens[:bars], opens[1 : bars + 1] * (1 + rng.normal(0, volatility / 5, bars))
    wicks = 1 + np.abs(rng.normal(0, volatility / 3, (2, bars)))
    high, low = np.maximum(first, last) * wicks[0], np.minimum(first, last) / wicks[1]
    columns = {"open": first, "high": high, "low": low, "close": last, "logit": logits}
    return pd.DataFrame(columns, pd.date_range(start, periods=bars, freq=freq, name="time"))


def typed(rows, columns=("open", "high", "low", "close", "logit")):
    return pd.DataFrame(rows, pd.bdate_range("2020-01-06", periods=len(rows), name="time"), columns, dtype=float)


def as_bars(*frames, cost=0.0002):
    by_symbol = []
    for number, frame in enumerate(frames):
        columns = {name: frame[name] for name in (*PRICES, "side") if name in frame}
        columns |= {"score": frame["logit"], "time": to_microseconds(frame.index), "symbol": number, "cost": cost}
        by_symbol.append(build_bars(columns, range(len(frames))))
    return interleave([bars["time"] for bars in by_symbol], by_symbol)


def run(frames, **settings):
    """`frames` is one frame of prices and signals, or a mapping of symbols to such frames."""
    signals = settings.pop("signals", {})
    if isinstance(frames, dict):
        sources = {name: {"path": frame} | signals for name, frame in frames.items()}
        return cs.run({"prices": frames, "signals": sources} | settings)
    return cs.run({"prices": frames, "signals": {"path": frames} | signals} | settings)


def raw_fixed(weight=1.0):
    return {"calibrators": {"raw": "none"}, "rules": {"fixed": {"type": "fixed", "weight": weight}}}


def with_logits(frame, seed):
    noise, _ = predictions(len(frame), seed)
    return frame.assign(logit=noise + 0.3 * np.sign(frame["open"].pct_change().shift(-2).fillna(0)))


def real_markets():
    names = {"SPY": "spy_daily", "TLT": "tlt_daily", "GLD": "gld_daily", "WTI": "wti_crude_futures_daily"}
    frames = {name: cs.read_prices(SHARED / f"prices/{file}.csv", end="2019-12-31") for name, file in names.items()}
    return {name: with_logits(frame, seed) for seed, (name, frame) in enumerate(frames.items())}
