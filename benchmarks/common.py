"""Timing, inputs and the hand-assembled stack that the benchmarks compare against."""

import json
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "data"))

from make_simulated import simulate  # noqa: E402

warnings.simplefilter("ignore", UserWarning)


def seconds(work, repeats=3):
    """The best of several runs, after one to compile and warm up."""
    work()
    return min(once(work) for _ in range(repeats))


def side_by_side(*works, repeats=7):
    """Each one's best time, taking turns so that the machine's moods fall on all alike."""
    return np.min([[once(work) for work in works] for _ in range(repeats)], axis=0)


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def show(what, ours, peer=None, peer_name=""):
    against = f"{peer_name} {duration(peer)}: {peer / ours:,.2f}x" if peer else ""
    print(f"{what:<58}{duration(ours):>10}   {against}", flush=True)


def duration(value):
    unit, size = next((unit, size) for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 0)) if value >= size)
    return f"{value / (size or 1e-9):.3g} {unit}"


def predictions(rows, seed=1):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.2, rows)
    return logits, (rng.random(rows) < expit(logits / 3)).astype(int)


def market(bars, symbol="A", seed=1):
    """A simulated market of any length: minute bars where days would run past the calendar."""
    if bars <= 50_000:
        return simulate(bars, [symbol], seed)[symbol]
    return simulate(bars, [symbol], seed, frequency="min", volatility=0.0005)[symbol]


def universe(bars, symbols):
    return pd.concat(simulate(bars, [f"S{n}" for n in range(symbols)]), names=["symbol"]).reset_index("symbol")


def write_config(folder, frame, **settings):
    frame.to_csv(Path(folder, "market.csv"))
    Path(folder, "config.yaml").write_text(json.dumps({"prices": "market.csv", "signals": "market.csv"} | settings))
    return Path(folder, "config.yaml")


def command(*arguments):
    subprocess.run([sys.executable, "-m", "calibrated_sizing", *map(str, arguments)], check=True, capture_output=True)


def peak_megabytes(setup, work):
    """Peak memory of a new process after `setup`, and after `work` too. Linux only."""
    peak = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1000)"
    code = "\n".join(["from common import *", "import calibrated_sizing as cs", setup, peak, work, peak])
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "benchmarks", text=True).split()
    return int(printed[0]), int(printed[-1])
