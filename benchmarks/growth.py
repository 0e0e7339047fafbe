"""Each feature at a usual size and at ten times that: how many times the time, and the memory, it then takes."""

import time
import tracemalloc
from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
from common import market, predictions, universe

import calibrated_sizing as cs

WEEKLY_SCORES = {"signals": {"score": "logit"}, "label": {"horizon": 5, "relative": True}, "rebalance": "weekly"}
FEATURES = {
    "the defaults": {},
    "relative scores": WEEKLY_SCORES,
    "top_k": WEEKLY_SCORES | {"rules": {"top": {"type": "top_k", "long": 2, "short": 2}}},
    "two models": {"signals": {"models": {"a": {"logit": "logit"}, "b": {"score": "other"}}}},
    "separate calibrators": {"pooled": False},
    "a trailing stop": {"label": {"trailing_stop": 0.03}},
    "turnover and a group": {
        "limits": {"max_turnover": 0.2, "groups": {"g": {"symbols": ["S0", "S1"], "max_net": 0.1}}}
    },
    "max_volatility": {"limits": {"max_volatility": 0.05}},
    "impact": {"broker": {"impact": 1, "cash": 1e7}, "limits": {"max_participation": 0.05}},
}


def config_for(bars, symbols, settings):
    frame = universe(bars, symbols).assign(volume=1e5)
    frame["other"] = np.random.default_rng(0).normal(size=len(frame))
    signals = {"path": frame} | settings.get("signals", {"logit": "logit"})
    return {"prices": frame, "engine": "fast"} | settings | {"signals": signals}


def run(bars, symbols, settings):
    config = config_for(bars, symbols, settings)
    return lambda: cs.run(config).summary


def report(bars, symbols):
    config = config_for(bars, symbols, {})
    return lambda: cs.run(config).report()


def orders(bars, symbols):
    config = config_for(bars, symbols, {"calibrators": {"t": "temperature"}})
    return partial(cs.orders, config, {}, 1e6, as_of=config["prices"].index.max())


def audit(bars, symbols):
    frame = universe(bars, symbols).reset_index()
    return partial(cs.audit, frame, score="logit", prices=frame)


def staggered(bars, symbols):
    frame = universe(bars // 5, symbols)
    frame.index += pd.to_timedelta(frame["symbol"].str[1:].astype(int).to_numpy() + 1, unit="s")
    return lambda: cs.run({"prices": frame, "signals": frame, "engine": "fast"}).summary


class Rotation(bt.Strategy):
    def next(self):
        for feed in self.datas if len(self) % 5 == 0 else ():
            self.buy(feed) if feed.logit[0] > 0 else self.close(feed)


def sizer(bars, symbols):
    frames = [market(bars // 5, seed=seed) for seed in range(symbols)]

    def work():
        cerebro = bt.Cerebro(stdstats=False)
        for frame in frames:
            cerebro.adddata(cs.SignalData(dataname=frame))
        cerebro.broker.setcash(1e7)
        cerebro.addstrategy(Rotation)
        cerebro.addsizer(cs.CalibratedSizer, calibrator="none", rule="fixed", max_net=0.8)
        cerebro.run()

    return work


def endless_isotonic(rows):
    return partial(cs.walk_forward, cs.Isotonic(window=None), *predictions(rows), delay=1)


def cost(work):
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    tracemalloc.start()
    work()
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, memory])


def compare(what, usual, **larger):
    usual()
    base = cost(usual)
    ratios = {name: cost(work) / base for name, work in larger.items()}
    shown = "".join(f"  {name}: time x{times:<5.1f} memory x{memory:<5.1f}" for name, (times, memory) in ratios.items())
    print(f"{what:<24}{base[0]:6.2f} s{shown}", flush=True)


def main():
    makers = {name: partial(run, settings=settings) for name, settings in FEATURES.items()}
    for name, make in (makers | {one.__name__: one for one in (report, orders, audit, staggered, sizer)}).items():
        compare(name, make(1500, 20), bars=make(15_000, 20), symbols=make(1500, 200))
    compare("isotonic with no window", endless_isotonic(30_000), bars=endless_isotonic(300_000))


if __name__ == "__main__":
    main()
