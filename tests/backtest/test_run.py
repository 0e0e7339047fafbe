import empyrical
import numpy as np
import pytest
from markets import FREE, SHARED, market, needs_shared, raw_fixed, run, typed

import calibrated_sizing as cs


def test_fills_and_costs_by_hand():
    frame = typed([[100, 100, 100, 100, 1], [102, 110, 102, 110, np.nan], [120, 120, 90, 90, np.nan]])
    comparison = run(frame, **raw_fixed(0.5), broker={"cash": 10_000, "commission": 0.001, "slippage": 0.01})
    assert comparison.orders["units"].tolist() == [50, -50]
    assert comparison.orders["price"].tolist() == pytest.approx([103.02, 118.8])
    fees = 50 * (103.02 + 118.8) * 0.001
    assert comparison.summary["pnl"].item() == pytest.approx(50 * (118.8 - 103.02) - fees)
    assert comparison.summary["costs"].item() == pytest.approx(fees + 50 * (1.02 + 1.2))


@pytest.mark.parametrize("weight", [1, 4])
def test_the_exposure_asked_for_is_the_exposure_held(weight):
    frame = market(300)
    comparison = run(frame, **raw_fixed(weight), limits={"max_weight": weight})
    held = comparison.orders.set_index("time")["units"].reindex(frame.index).fillna(0).cumsum().shift(-1)
    asked = np.sign(frame["logit"]) * weight * comparison.equity["raw/fixed"] / frame["close"]
    assert (held - asked).abs().max() < 1


def test_filling_at_the_close_compounds_the_moves():
    frame = market(200)
    comparison = run(frame, **raw_fixed(), broker=FREE | {"fill": "close"})
    expected = (1 + np.sign(frame["logit"]) * frame["close"].pct_change().shift(-1)).prod() - 1
    assert comparison.summary["total_return"].item() == pytest.approx(expected)


@needs_shared
def test_the_published_gold_return():
    signals = {"path": SHARED / "forecasts/gold_hourly_predictions.csv", "probability": "probability_up"}
    broker = {"cash": 1e9, "commission": 0, "fill": "close"}
    config = {"prices": SHARED / "forecasts/gold_hourly_prices.csv", "signals": signals, "broker": broker}
    assert cs.run(config | raw_fixed()).summary["total_return"].item() == pytest.approx(-0.073578, abs=1e-6)


def test_runs_start_together_and_limits_are_named():
    comparison = run(market())
    decisions = comparison.decisions
    starts = decisions.dropna(subset="size").groupby("run")["time"].min()
    assert set(starts) == {market().index[101]}
    capped = decisions["limit"] == "max_weight"
    assert (decisions["target_weight"][capped].abs() == 1).all()
    assert comparison.summary.at["raw/kelly", "at_max_weight"] > 0.5


def test_ruin_ends_the_run_and_says_so():
    frame = typed([[price] * 4 + [1] for price in (100, 100, 60, 200, 300)])
    comparison = run(frame, **raw_fixed(3), limits={"max_weight": 3}, broker=FREE)
    assert comparison.equity["raw/fixed"].tolist() == [1e5, 1e5, -2e4, -2e4, -2e4]
    assert comparison.summary[["ruined", "log_growth", "max_drawdown"]].iloc[0].tolist() == [True, -np.inf, 1]
    assert comparison.decisions["target_weight"].tolist() == [3, 3, 0, 0, 0]
    assert any("ruined on 2020-01-08" in note for note in comparison.notes)


def test_a_position_under_one_lot_is_reported():
    comparison = run(market(50), **raw_fixed(), broker={"cash": 10})
    assert any("less than one lot on 50 bars" in note for note in comparison.notes)


def test_no_skill_is_reported_and_barely_traded():
    comparison = run(market(3000, skill=-0.05))
    assert comparison.summary.at["temperature/kelly", "exposure"] < 0.02
    assert any("no skill" in note for note in comparison.notes)


def test_figures_match_empyrical_and_the_gain_splits_exactly():
    comparison = run(market(1500), engine="fast")
    for name, row in comparison.summary.iterrows():
        returns = comparison.returns[name]
        expected = {
            "sharpe": empyrical.sharpe_ratio(returns),
            "volatility": empyrical.annual_volatility(returns),
            "max_drawdown": -empyrical.max_drawdown(returns),
            "log_growth": np.log1p(empyrical.annual_return(returns)),
            "total_return": empyrical.cum_returns_final(returns),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected)
    raw, row = comparison.summary.iloc[0], comparison.summary.iloc[1]
    for figure in "log_growth", "sharpe", "max_drawdown":
        assert row[f"{figure}_diff"] == pytest.approx(row[figure] - raw[figure])
    matched = np.log1p(comparison.returns["raw/kelly"] * row["exposure"] / raw["exposure"]).mean() * 252
    assert (row["bet_less"], row["bet_better"]) == pytest.approx(
        (matched - raw["log_growth"], row["log_growth"] - matched)
    )
    held = market(1500)["close"][row["start"] :]
    np.testing.assert_allclose(comparison.controls["buy and hold"], 1e5 * held / held.iloc[0])


def test_intraday_returns_come_out_daily_for_quantstats():
    comparison = run(market(500, freq="h").tz_localize("UTC"), **raw_fixed())
    daily = comparison.daily_returns["raw/fixed"]
    assert (len(daily), daily.index.tz) == (21, None)
    assert (1 + daily).prod() - 1 == pytest.approx(comparison.summary["total_return"].item())
