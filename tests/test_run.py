import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markets import FREE, ROOT, SHARED, market, needs_shared, raw_fixed, run, typed

import calibrated_sizing as cs


def command(*arguments, cwd=ROOT):
    line = [sys.executable, "-m", "calibrated_sizing", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, cwd=cwd, check=False)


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


def test_the_quickstart_command(tmp_path):
    done = command("run", "configs/quickstart.yaml", "--out", tmp_path, "--set", "rules.kelly.fraction=0.1")
    assert done.returncode == 0, done.stderr
    assert "temperature/kelly" in done.stdout
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    again = cs.run(tmp_path / "config.yaml")
    assert again.config.rules["kelly"].fraction == 0.1
    assert again.summary["pnl"].to_dict() == pytest.approx(summary["pnl"].to_dict())
    assert {"equity.csv", "decisions.csv", "orders.csv"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("broker.comission=0", "broker: unknown key 'comission'; did you mean 'commission'?"),
        ("rules.kelly.type=kely", "unknown type 'kely'; did you mean 'kelly'?"),
        ("calibrators.temperature.window=-3", "calibrators.temperature.window is -3"),
        ("prices=nowhere.csv", "nowhere.csv"),
    ],
)
def test_a_mistake_exits_with_status_two(setting, message, tmp_path):
    done = command("run", "configs/quickstart.yaml", "--out", tmp_path / "out", "--set", setting)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert not (tmp_path / "out").exists()


def test_help_loads_nothing_heavy():
    code = "import sys, calibrated_sizing.cli; print({'numba', 'pandas', 'backtrader'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
