"""Fills are the one piece of logic written twice. These hold the two together."""

import numpy as np
import pandas as pd
import pytest
from markets import ROOT, SHARED, eventful, market, needs_shared, panel, real_markets, run, with_friction, with_logits

import calibrated_sizing as cs


def assert_same(make):
    slow, fast = make("backtrader"), make("fast")
    np.testing.assert_array_equal(fast.equity, slow.equity)
    np.testing.assert_allclose(fast.decisions["target_weight"], slow.decisions["target_weight"], atol=1e-9)
    orders = (one.orders.sort_values(["run", "time", "symbol", "reason"], ignore_index=True) for one in (fast, slow))
    pd.testing.assert_frame_equal(*orders, rtol=1e-6, atol=1e-6)
    return fast


@pytest.mark.parametrize("seed", range(60))
def test_random_markets_and_settings(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    frames, instruments = {}, {}
    for number, name in enumerate("ABC"[: pick(1, 2, 3)]):
        frame = market(220, seed + 100 * number, pick(0, 0.5), pick(0.005, 0.02, 0.06), freq=pick("B", "D"))
        frames[name] = frame[rng.random(220) < pick(1, 0.9)][pick(0, 30) : pick(220, 150)]
        future = {"multiplier": 50, "margin": pick(300, 3000), "fee_per_unit": 1.5, "lot_size": 1}
        instruments[name] = pick({}, future, {"lot_size": 0}, {"lot_size": 0.01, "min_order": 5}, {"lot_size": 100})
    barriers = pick({}, {}, {"take_profit": 0.02, "stop_loss": 0.02}, {"stop_loss": 1, "barrier_unit": "volatility"})
    settings = {
        "label": {"horizon": pick(1, 2, 7)} | barriers,
        "calibrators": {"raw": "none"},
        "rules": {"rule": pick("kelly", "confidence", {"type": "fixed", "weight": pick(1, 12)})},
        "limits": {
            "max_weight": pick(1, 3, 12),
            "max_drawdown": pick(None, None, 0.3),
            "long_only": pick(False, False, True),
        },
        "broker": {
            "fill": pick("next_open", "close"),
            "commission": pick(0, 0.001),
            "slippage": pick(0, 0.0005),
            "borrow_rate": pick(0, 0.05),
            "financing_rate": pick(0, 0.08),
        },
        "instruments": instruments,
    }
    assert len(assert_same(lambda engine: run(frames, **settings, engine=engine)).orders)


@pytest.mark.parametrize("seed", range(30))
def test_halts_impact_participation_and_carry(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    frames = {name: with_friction(market(260, seed + n, 1), seed + n) for n, name in enumerate("ABC"[: pick(1, 3, 3)])}
    future = {"multiplier": 5, "margin": 200, "impact": 2}
    settings = {
        "label": {"horizon": pick(1, 4)} | pick({}, {}, {"take_profit": 0.02, "stop_loss": 0.02}),
        "calibrators": {"c": pick("none", "temperature")},
        "rules": {"rule": pick("fixed", "kelly", {"type": "kelly", "prior_sharpe": 2})},
        "rebalance": pick("every_bar", "weekly"),
        "limits": {"max_weight": pick(1, 2), "max_participation": pick(None, 0.05), "max_drawdown": pick(None, 0.2)},
        "broker": {
            "fill": ("next_open", "close", "next_close")[seed % 3],
            "impact": pick(0, 1, 1),
            "cash_rate": pick(0, 0.04),
            "financing_rate": pick(0, 0.07),
            "min_fee": pick(0, 3),
            "min_order_value": pick(0, 500),
            "lot_size": pick(0, 1),
        },
        "instruments": {"A": pick({}, future, {"max_weight": 0.3, "slippage": 0.0005, "borrow_rate": 0.1})},
    }
    comparison = assert_same(lambda engine: run(frames, **settings, engine=engine))
    fills = comparison.orders.query("reason != 'delisted'")
    assert len(fills) or (settings["calibrators"]["c"], settings["rules"]["rule"]) != ("none", "fixed")
    assert all(frames[one.symbol].at[one.time, "volume"] > 0 for one in fills.itertuples())


@pytest.mark.parametrize("seed", range(10))
def test_a_track_record_through_events_and_on_a_schedule(seed):
    frames = eventful(panel(3, 330, seed, edge=0.3), 200)
    frames["S01"], frames["S02"] = frames["S01"].drop(frames["S01"].index[40::11]), frames["S02"][20:280]
    settings = {
        "rebalance": ["every_bar", "signals", "weekly", "monthly", 3][seed % 5],
        "label": {"horizon": 3} | [{}, {}, {"take_profit": 0.02, "stop_loss": 0.02}][seed % 3],
        "calibrators": {"t": "temperature"},
        "rules": {"plain": "kelly", "informed": cs.Kelly(prior_sharpe=1, hold_drift=True)},
        "limits": {"max_drawdown": [None, None, None, 0.1][seed % 4]},
        "broker": {"fill": ["next_open", "close"][seed % 2]},
    }
    assert assert_same(lambda engine: run(frames, **settings, engine=engine)).orders["run"].nunique() == 2


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs(path):
    # Many symbols or runs are slow in backtrader.
    years = {"quickstart": 1998, "all_rules": 2006, "cross_section": 1998, "simulated": 1995}
    shorter = {"prices.end": f"{years[path.stem]}-12-31"} if path.stem in years else {}
    fast = assert_same(lambda engine: cs.run(path, shorter | {"engine": engine}))
    assert len(fast.orders)
    assert any("ran in backtrader" in note for note in fast.notes) == (fast.config.strategy is not None)


@needs_shared
def test_real_prices():
    broker = {"cash": 1e6, "slippage": 0.0001, "borrow_rate": 0.02, "financing_rate": 0.05}
    settings = {"calibrators": {"a": "adaptive"}, "broker": broker, "limits": {"max_weight": 1, "max_gross": 2}}
    frames, contract = real_markets(), {"WTI": {"multiplier": 1000, "margin": 5000}}
    assert_same(lambda engine: run(frames, **settings, instruments=contract, engine=engine))
    hourly = with_logits(cs.read_prices(SHARED / "prices/eurusd_hourly.csv"), 0)
    settings["broker"] |= {"commission": 0.00002, "slippage": 0, "lot_size": 1000}
    assert_same(lambda engine: run(hourly, **settings, engine=engine))
