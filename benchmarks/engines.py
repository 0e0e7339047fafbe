"""The fast engine against vectorbt, and large runs as whole commands."""

import tempfile
import time
from pathlib import Path

import numpy as np
import vectorbt as vbt
from common import ROOT, market, once, peak_megabytes, show, side_by_side, universe, write_config

import calibrated_sizing as cs


def replay(frame, name):
    """Both trade the same target weights at the close, with fees, and give equity at every bar."""
    broker = {"fill": "close", "lot_size": 0, "commission": 0.0002}
    settings = {
        "calibrators": {"raw": "none"},
        "rules": {"c": "confidence"},
        "limits": {"max_weight": 0.9, "max_gross": 0.9},
    }
    comparison = cs.run({"prices": frame, "signals": frame, "broker": broker, "engine": "fast"} | settings)
    backtester = comparison.backtester
    (decisions,) = backtester.decisions(comparison.runs["raw/c"])
    closes, weights = (
        values.reshape(len(backtester.times), -1).copy()
        for values in (backtester.market.bars["close"], decisions.targets["weight"])
    )
    options = {"size_type": "targetpercent", "fees": 0.0002, "init_cash": 1e5, "cash_sharing": True, "call_seq": "auto"}

    def peer():
        return vbt.Portfolio.from_orders(closes, weights, **options).value()

    def ours():
        return backtester.execute(comparison.run_settings["raw/c"], iter([decisions]), "fast")

    assert np.isclose(np.asarray(peer())[1000], ours().equity[1000], rtol=0.01)
    show(f"replay, {name}", *side_by_side(ours, peer), "vectorbt")


def statistics_and_report():
    def parts():
        made = []
        return once(lambda: made.append(cs.run(ROOT / "configs/nasdaq.yaml"))), once(made[0].report)

    backtests, report = np.min([parts() for _ in range(4)], axis=0)
    show("the NASDAQ example: statistics and report", report, backtests, "its backtests")


def large(frame, name):
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(folder, frame, engine="fast", broker={"commission": 0.00001}, limits={"max_weight": 0.5})
        line = f"import sys; sys.argv[1:] = ['run', {str(config)!r}, '--out', {folder + '/out'!r}]"
        peak = []
        took = once(
            lambda: peak.extend(
                peak_megabytes(line, "from calibrated_sizing.cli import app; app(standalone_mode=False)")
            )
        )
        show(f"run --engine fast, {name}, three runs and all files", took)
        print(f"  peak memory {peak[1]} MB; report {Path(folder, 'out/report.html').stat().st_size / 1e6:.1f} MB")


def many_symbols(symbols):
    """From a CSV file to the summary, equity and weights, with a signal on every bar."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"broker": {"cash": 1e8, "commission": 0.00001}, "limits": {"max_weight": 0.01}}
        config = write_config(folder, universe(2520, symbols), engine="fast", **settings)
        for calibrators in {"adaptive": "adaptive"}, {"raw": "none", "adaptive": "adaptive"}:
            work = (
                f"made = cs.run({str(config)!r}, {{'calibrators': {calibrators!r}}}); "
                "made.summary, made.equity, made.weights['adaptive/kelly']"
            )
            start = time.perf_counter()
            _, peak = peak_megabytes("", work)
            show(f"{symbols:,} symbols over ten years, {' and '.join(calibrators)}", time.perf_counter() - start)
            print(f"  peak memory {peak} MB")


def main():
    replay(market(5000), "5,000 bars")
    replay(market(1_000_000), "a million bars")
    replay(universe(2520, 100), "100 symbols over ten years")
    statistics_and_report()
    large(market(100_000), "100,000 bars")
    large(market(1_000_000), "a million bars")
    large(universe(2520, 500), "500 symbols over ten years")
    many_symbols(3000)


if __name__ == "__main__":
    main()
