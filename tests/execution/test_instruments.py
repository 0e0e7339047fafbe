import numpy as np
import pandas as pd
import pytest
from markets import FREE, SHARED, market, needs_shared, raw_fixed, real_markets, run, typed, with_logits

import calibrated_sizing as cs

LEVEL = typed([[100] * 4 + [1]] * 5)


def worst_miss_in_lots(comparison, frames, multipliers=None, lots=None):
    """How far any position, once its order has filled, is from the units that its target asked for."""
    misses = []
    for (name, symbol), rows in comparison.decisions.groupby(["run", "symbol"]):
        rows, orders = rows.set_index("time"), comparison.orders.query("run == @name and symbol == @symbol")
        held = orders.groupby("time")["units"].sum().reindex(rows.index).fillna(0).cumsum().shift(-1)
        unit_value = frames[symbol]["close"] * (multipliers or {}).get(symbol, 1)
        asked = rows["target_weight"] * comparison.equity[name][rows.index] / unit_value
        misses.append((held - asked).abs().max() / (lots or {}).get(symbol, 1))
    assert len(comparison.orders) > 50
    assert not any(one.execution.rejected for one in comparison.runs.values())
    return max(misses)


def test_symbols_with_their_own_calendars():
    frames = {"A": market(400), "B": market(400, 1, freq="D", start="2010-07-01"), "C": market(500, 2)[::3]}
    frames["B"] = frames["B"].reindex(frames["B"].index[frames["B"].index <= frames["A"].index[-1]])
    frames["C"] = frames["C"][: frames["A"].index[-1]]
    comparison = run(frames, **raw_fixed())
    assert worst_miss_in_lots(comparison, frames) < 1
    weights = comparison.decisions.pivot(index="time", columns="symbol", values="target_weight").ffill()
    assert weights.abs().sum(axis=1).max() <= 1 + 1e-9
    assert weights.abs().iloc[-1].tolist() == pytest.approx([1 / 3] * 3)


def test_a_symbol_that_stops_is_closed_and_frees_its_share():
    comparison = run({"A": market(100), "B": market(100, 1)[:50]}, **raw_fixed())
    assert comparison.orders.query("symbol == 'B'")["units"].sum() == 0
    assert comparison.orders["reason"].value_counts()["delisted"] == 1
    assert abs(comparison.decisions["target_weight"].iloc[-1]) == 1


def test_futures_by_hand():
    frame = typed([[50] * 4 + [-1], [50, 50, 48, 48, np.nan], [47] * 4 + [np.nan]])
    contract = {"CL": {"multiplier": 1000, "margin": 20_000, "commission": 0, "fee_per_unit": 2.5}}
    comparison = run({"CL": frame}, **raw_fixed(4), limits={"max_weight": 4}, instruments=contract)
    assert comparison.orders["units"].tolist() == [-5, 5]
    assert comparison.decisions[["target_weight", "limit"]].iloc[0].tolist() == [pytest.approx(-2.5), "margin"]
    assert comparison.summary["pnl"].item() == 5 * 1000 * 3 - 25


def test_lots_and_minimum_orders():
    frame = market(200)
    orders = run(frame, **raw_fixed(), broker={"lot_size": 0.01, "min_order": 30}).orders["units"]
    np.testing.assert_allclose(orders * 100, (orders * 100).round())
    assert orders.abs().min() >= 30


@pytest.mark.parametrize(("logit", "rate", "charged_on"), [(1, "financing_rate", 2), (-1, "borrow_rate", 3)])
def test_financing_by_hand(logit, rate, charged_on):
    broker = FREE | {rate: 0.365, "fill": "close"}
    equity = run(LEVEL.assign(logit=logit), **raw_fixed(3), limits={"max_weight": 3}, broker=broker).equity
    assert equity["raw/fixed"].pct_change().tolist()[1:] == pytest.approx([-0.001 * charged_on] * 4)


@needs_shared
def test_four_real_markets_fill_as_asked():
    frames, contract = real_markets(), {"WTI": {"multiplier": 1000, "margin": 5000}}
    comparison = run(frames, calibrators={"t": "temperature"}, instruments=contract, broker={"cash": 1e6})
    assert worst_miss_in_lots(comparison, frames, {"WTI": 1000}) < 1
    with pytest.raises(cs.InputError, match="2020-04-20"):
        run(with_logits(cs.read_prices(SHARED / "prices/wti_crude_futures_daily.csv"), 0))


@needs_shared
def test_hourly_currency_fills_as_asked():
    frames = {"EUR": with_logits(cs.read_prices(SHARED / "prices/eurusd_hourly.csv"), 0)}
    broker = {"lot_size": 1000, "commission": 0.00002}
    comparison = run(frames, calibrators={"t": "temperature"}, broker=broker)
    assert worst_miss_in_lots(comparison, frames, lots={"EUR": 1000}) < 1
    assert comparison.backtester.per_year == pytest.approx(24 * 260, rel=0.02)
    assert isinstance(comparison.equity.index, pd.DatetimeIndex)
