"""A portfolio under its track record is sized alike however it is run."""

import numpy as np
import pandas as pd
import pytest
from cerebros import cerebro_for, play
from markets import by_symbol, panel, stacked

import calibrated_sizing as cs

FRAMES = dict(zip("ABC", panel(3, 400, edge=0.15).values(), strict=True))
CONFIG = {
    "prices": FRAMES,
    "signals": FRAMES,
    "label": {"horizon": 3},
    "calibrators": {"t": "temperature"},
    "limits": {"max_weight": 50, "max_gross": 150},
    "engine": "fast",
}
VARIANTS = [{}, {"rebalance": "weekly", "rules": {"kelly": {"prior_sharpe": 1, "hold_drift": True}}}]
COLUMNS = ["probability", "evidence", "record_sharpe", "leverage", "target_weight"]


@pytest.fixture(scope="module", params=VARIANTS, ids=["default", "weekly and informed"])
def case(request):
    config = CONFIG | request.param
    comparison = cs.run(config)
    assert comparison.decisions["target_weight"].abs().max() > 1
    return cs.sizer_settings(config), comparison


def assert_alike(decisions, comparison):
    for column in COLUMNS:
        expected = by_symbol(comparison.decisions, column)
        np.testing.assert_allclose(by_symbol(decisions, column), expected, atol=1e-9, err_msg=column)


def test_a_pipeline_bar_by_bar(case):
    settings, comparison = case
    pipeline = cs.Pipeline(list(FRAMES), **settings)
    assert_alike(pd.concat(pipeline.update(step) for _, step in stacked(FRAMES).groupby("time")), comparison)


def test_a_pipeline_given_one_symbol_at_a_time_takes_about_the_same_leverage(case):
    settings, comparison = case
    pipeline = cs.Pipeline(list(FRAMES), **settings)
    bars = stacked(FRAMES).sort_index(kind="stable")
    weights = np.array([pipeline.step(time, **bar).target_weight for time, bar in bars.iterrows()])[600:]
    expected = by_symbol(comparison.decisions).to_numpy().ravel()[600:]
    assert np.abs(weights).mean() == pytest.approx(np.abs(expected).mean(), rel=0.15)
    assert np.corrcoef(weights, expected)[0, 1] > 0.9


@pytest.mark.parametrize("mode", [{}, {"preload": False}], ids=str)
def test_the_sizer(case, mode):
    settings, comparison = case
    strategy = play(cerebro_for(*FRAMES.values(), **mode), {}, settings)
    assert_alike(strategy.analyzers.decisions.get_analysis(), comparison)


def test_the_strategy(case):
    settings, comparison = case
    cerebro = cerebro_for(*FRAMES.values(), cash=100_000, fees={"commission": 0.0002, "leverage": 1000})
    cerebro.addstrategy(cs.CalibratedStrategy, **settings)
    cerebro.run()
    assert cerebro.broker.getvalue() == pytest.approx(comparison.equity["t/kelly"].iloc[-1], abs=0.005)


def test_a_sweep():
    grid = {"rebalance": ["every_bar", "weekly"], "rules.kelly.prior_sharpe": [0.5, 2], "pooled": [True, False]}
    table = cs.sweep(CONFIG | {"sweep": grid}, jobs=1).table
    assert table["pnl"].nunique() == 8
    for _, row in table.iterrows():
        assert row["pnl"] == cs.run(CONFIG, row[list(grid)].to_dict()).summary["pnl"].item()
