import numpy as np
import pandas as pd
import pytest
from markets import FREE, as_bars, market, predictions, raw_fixed, run, typed
from sklearn.linear_model import LogisticRegression

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import Policy
from calibrated_sizing.pipeline.stream import Stream

NONE = np.nan


@pytest.mark.parametrize(
    ("bar", "side", "exit_price"),
    [
        ([100, 104, 99.5, 101], 1, 103),
        ([100, 101, 98, 100], 1, 99),
        ([100, 104, 98, 104], 1, 99),
        ([95, 104, 95, 100], 1, 95),
        ([105, 105, 98, 100], 1, 105),
        ([100, 100.5, 96, 100], -1, 97),
        ([100, 102, 96, 96], -1, 101),
        ([100, 100.5, 99.5, 100], 1, 100.2),
    ],
    ids=["target", "stop", "both", "gap through stop", "gap through target", "short", "short both", "time"],
)
def test_the_run_exits_where_its_label_does(bar, side, exit_price):
    frame = typed([[90] * 4 + [1], [100] * 4 + [NONE], [*bar, NONE], [100.2] * 4 + [NONE]]).assign(side=side)
    label = {"horizon": 2, "take_profit": 0.03, "stop_loss": 0.01}
    comparison = run(frame, **raw_fixed(), label=label, signals={"side": "side"}, broker=FREE)
    assert comparison.orders["price"].iloc[[0, -1]].tolist() == pytest.approx([100, exit_price])
    assert comparison.orders["units"].sum() == pytest.approx(0, abs=1e-9)
    assert comparison.study.observation.ledger.outcomes["move"] == pytest.approx([side * (exit_price / 100 - 1)])


def test_barriers_in_volatility_follow_it():
    frame = market(300)
    label = {"horizon": 50, "take_profit": 2, "stop_loss": 2, "barrier_unit": "volatility"}
    decisions, rows = Stream(Policy(**label), ["a"]).advance(as_bars(frame))
    trades = decisions.observation.ledger.trades
    np.testing.assert_allclose(trades["stop_loss"], 2 * rows["volatility"][trades["row"]])
    assert (np.diff(decisions.observation.ledger.resolved) < 0).any(), "they resolve out of order"


def test_a_trade_signal_is_never_traded_against_its_side_and_defaults_to_platt():
    frame = market(800).assign(side=np.resize([1, -1, 0, 1], 800))
    comparison = run(frame, signals={"side": "side"})
    assert list(comparison.summary.index[:2]) == ["raw/kelly", "platt/kelly"]
    along = comparison.decisions["target_weight"] * np.tile(frame["side"], len(comparison.summary))
    np.testing.assert_array_equal(along, comparison.decisions["target_weight"].abs())
    assert along.any()


def fair_bracket_loss(seed, **settings):
    """Expected log growth lost a trade, in basis points, on a 3:1 bracket that a no-skill model wins 1 in 4."""
    rng, bars = np.random.default_rng(seed), 8000
    closes = 100 * np.cumprod(np.where(rng.random(bars) < 0.25, 1.03, 0.99))
    opens = np.r_[100, closes[:-1]]
    columns = {"open": opens, "high": np.maximum(opens, closes) * 1.0001, "low": np.minimum(opens, closes) * 0.9999}
    frame = pd.DataFrame(columns | {"close": closes, "logit": rng.normal(0, 1, bars), "side": 1}, market(bars).index)
    policy = Policy(signal="trade", take_profit=0.03, stop_loss=0.01, horizon=5, max_weight=100, **settings)
    decisions, _ = Stream(policy, ["a"]).advance(as_bars(frame, cost=0))
    sizes = decisions.sizes["size"][102:]
    return -1e4 * np.mean(0.25 * np.log1p(0.03 * sizes) + 0.75 * np.log1p(-0.01 * sizes))


def test_no_skill_on_a_fair_bracket_loses_almost_nothing():
    assert np.mean([fair_bracket_loss(seed) for seed in range(5)]) < 2
    assert fair_bracket_loss(0, calibrator="temperature") > 20


def test_supplied_outcomes_are_learned_when_they_resolve():
    frame, rng = market(700), np.random.default_rng(0)
    frame["logit"], outcomes = predictions(700, slope=1)
    frame.loc[rng.random(700) < 0.3, "logit"] = NONE
    delays = rng.integers(1, 30, 700)
    frame["won"] = np.where(rng.random(700) < 0.1, NONE, outcomes)
    frame["known"] = pd.bdate_range(frame.index[0], periods=800)[np.arange(700) + delays]
    comparison = run(frame, signals={"outcome": "won", "resolved_at": "known"}, calibrators={"t": "temperature"})
    expected = cs.walk_forward(cs.Temperature(), frame["logit"], frame["won"], delay=delays)
    np.testing.assert_allclose(comparison.decisions["probability"], expected, atol=1e-7)


def test_an_outcome_known_no_later_than_its_signal_is_refused():
    frame = market(200).assign(won=1, known=lambda f: f.index)
    with pytest.raises(cs.InputError, match="not after its signal"):
        run(frame, signals={"outcome": "won", "resolved_at": "known"})


def test_platt_matches_scikit_learn():
    logits, outcomes = predictions(50_000, intercept=-1)
    ours = cs.walk_forward(cs.Platt(window=400), logits, outcomes, delay=1)
    for row in range(400, 50_000, 1999):
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
        fit.fit(logits[row - 400 : row, None], outcomes[row - 400 : row])
        assert ours[row] == pytest.approx(fit.predict_proba([[logits[row]]])[0, 1], abs=1e-6)


def test_platt_gives_the_base_rate_to_a_model_that_is_wrong():
    logits, outcomes = predictions(900, slope=-1, intercept=-1)
    assert cs.Platt().fit(logits, outcomes).predict([-3, 3]) == pytest.approx([outcomes.mean()] * 2)
