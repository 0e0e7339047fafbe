import empyrical
import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import MCS
from markets import FREE, ROOT, market, raw_fixed, run, typed

import calibrated_sizing as cs
from calibrated_sizing.evaluation.bootstrap import Bootstrap
from calibrated_sizing.evaluation.selection import confidence_set, deflated_sharpe, luckiest_sharpe


def null_pair(seed, horizon, bars=1500):
    """Two equally skilled models on one market with clustered, fat-tailed moves."""
    rng = np.random.default_rng(seed)
    mood = np.exp(pd.Series(rng.normal(0, 3, bars + 100)).ewm(span=100).mean().to_numpy()[100:])
    moves = 0.008 * mood * rng.standard_t(5, bars)
    ahead = np.convolve(np.sign(moves), np.ones(horizon), "full")[horizon - 1 :] / horizon**0.5
    calls = np.sign(0.05 * ahead + rng.normal(size=(2, bars)))
    return [np.convolve(one, np.ones(horizon) / horizon, "full")[:bars] * moves for one in calls]


@pytest.mark.parametrize("horizon", [1, 20])
def test_equal_runs_are_rarely_called_different(horizon):
    bootstrap, called = Bootstrap(1500, horizon), []
    for seed in range(400):
        first, second = map(bootstrap.resample, null_pair(seed, horizon))
        tests = bootstrap.difference, bootstrap.difference, bootstrap.skewed_difference
        called.append([not one.low <= 0 <= one.high for one in map(lambda f, a, b: f(a, b), tests, first, second)])
    growth, sharpe, drawdown = np.mean(called, axis=0)
    assert max(growth, sharpe, drawdown) <= 0.08
    assert growth > 0.02


def test_the_gain_is_found_where_there_is_one():
    comparison = cs.run(ROOT / "configs/simulated.yaml", {"engine": "fast"})
    assert (comparison.summary["log_growth_diff_low"][1:] > 0).all()
    assert comparison.verdict.startswith("Calibration raised growth in 2 of 2")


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


def test_the_confidence_set_matches_arch():
    returns = np.random.default_rng(0).normal([0, 0.0002, 0.0006, 0.0008], 0.01, (2500, 4))
    peer = MCS(-np.log1p(returns), 0.05, reps=2000, block_size=50, method="max", bootstrap="circular", seed=0)
    peer.compute()
    bootstrap = Bootstrap(2500, 1)
    ours = confidence_set(np.array([bootstrap.resample(one.copy()).log_growth for one in returns.T]))
    np.testing.assert_allclose(ours, peer.pvalues.sort_index()["Pvalue"], atol=0.06)


def test_the_deflated_sharpe_ratio_of_its_papers_example():
    spread = np.random.default_rng(0).normal(size=100)
    luckiest = luckiest_sharpe(spread / spread.std(ddof=1) * (0.5 / 250) ** 0.5)
    assert deflated_sharpe(2.5 / 250**0.5, luckiest, 1250, -3, 10) == pytest.approx(0.9004, abs=1e-4)


def test_the_verdict_names_what_clouds_the_result():
    costly = {"rules": {"fixed": "fixed"}, "broker": {"commission": 0.003}, "engine": "fast"}
    assert "osts ate the edge of raw/fixed" in run(market(1500), **costly).verdict
    verdict = run(market(1500, skill=-0.02), engine="fast").verdict
    assert "no skill" in verdict
    assert "limits hid the probabilities" in verdict
    assert "too short" in run(market(130)).verdict
    assert "type none beside another" in run(market(300), **raw_fixed()).verdict


def test_ruin_is_the_verdict_and_the_report_still_renders():
    frame = market(400, skill=-0.3)
    frame.iloc[300:, :4] *= 0.5
    frame.loc[frame.index[297:299], "logit"] = 9
    comparison = run(frame, limits={"max_weight": 5}, broker=FREE)
    assert comparison.verdict.startswith("Calibration prevented ruin. raw/kelly lost everything")
    assert not comparison.summary.at["raw/kelly", "in_confidence_set"]
    assert "lost everything" in comparison.report()
    assert "raw/fixed" in run(typed([[1, 1, 1, 1, 1]] * 3), **raw_fixed()).report()


def test_intraday_returns_come_out_daily_for_quantstats():
    comparison = run(market(500, freq="h").tz_localize("UTC"), **raw_fixed())
    daily = comparison.daily_returns["raw/fixed"]
    assert (len(daily), daily.index.tz) == (21, None)
    assert (1 + daily).prod() - 1 == pytest.approx(comparison.summary["total_return"].item())
