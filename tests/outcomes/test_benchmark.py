"""Relative outcomes, and the neutral book that goes with them."""

import numpy as np
import pandas as pd
import pytest
from markets import by_symbol, market, panel, stacked
from outputs import LOOSE, compared, each, weights_of

import calibrated_sizing as cs

SCORE, RELATIVE = {"score": "logit"}, {"horizon": 2, "relative": True}
FRAMES = panel(6, 300, edge=0.3)


@pytest.mark.parametrize("horizon", [1, 4])
@pytest.mark.parametrize("fill", ["next_open", "close", "next_close"])
def test_a_relative_move_is_the_symbols_less_the_indexs(fill, horizon):
    frames = {name: market(80, seed) for seed, name in enumerate("ABCD")}
    opens, closes = (pd.DataFrame({name: frames[name][column] for name in frames}) for column in ("open", "close"))
    index = (1 + closes.pct_change().mean(axis=1).fillna(0)).cumprod()
    prices, wait = closes, int(fill != "close")
    if fill == "next_open":
        prices, index = opens, index.shift() * (opens / closes.shift()).mean(axis=1)
    expected = prices.pct_change(horizon).sub(index.pct_change(horizon), axis=0).shift(-horizon - wait)
    labels = cs.label_trades(stacked(frames), horizon=horizon, fill=fill, relative=True)
    np.testing.assert_allclose(labels["move"], expected.unstack(), atol=1e-12)
    np.testing.assert_array_equal(labels["outcome"] == 1, expected.unstack() > 0)


@pytest.mark.parametrize("signals", [SCORE, {"logit": "logit"}], ids=str)
@pytest.mark.parametrize("rule", ["kelly", "forecast", "fixed"])
def test_the_book_is_neutral(rule, signals):
    weights = weights_of(FRAMES, signals, label=RELATIVE, rules={"r": rule})
    np.testing.assert_allclose(weights.sum(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"limits": {"max_net": 1}}, {"limits": {"long_only": True}}, {"rules": {"r": cs.TopK(long=2)}}]
)
def test_it_need_not_be(settings):
    assert weights_of(FRAMES, SCORE, label=RELATIVE, **settings).sum(axis=1).abs().max() > 0.1


def test_what_all_scores_of_a_date_share_does_not_matter():
    shared = np.random.default_rng(0).normal(0, 5, 300)
    shifted = weights_of(each(FRAMES, logit=lambda frame: frame["logit"] + shared), SCORE, label=RELATIVE)
    np.testing.assert_allclose(shifted, weights_of(FRAMES, SCORE, label=RELATIVE), atol=1e-3)


def test_one_symbol_has_no_others():
    with pytest.raises(cs.InputError, match="there is one"):
        compared(FRAMES["S00"], SCORE, label=RELATIVE)


@pytest.mark.parametrize("rule", ["kelly", "forecast", cs.TopK(long=2, short=2)], ids=["kelly", "forecast", "top_k"])
def test_symbols_join_and_leave(rule):
    frames = FRAMES | {"S00": FRAMES["S00"][150:], "S01": FRAMES["S01"][:200]}
    frames["S02"] = frames["S02"].assign(logit=frames["S02"]["logit"][:220])
    settings = {"label": RELATIVE, "rules": {"r": rule}}
    fast, slow = (compared(frames, SCORE, **settings, engine=engine) for engine in ("fast", "backtrader"))
    np.testing.assert_array_equal(fast.equity, slow.equity)
    weights = fast.weights["t/r"]
    for name, held in ("S00", slice(150, 300)), ("S01", slice(0, 215)), ("S02", slice(0, 222)):
        assert weights[name].iloc[held].any(), name
        assert not weights[name].drop(weights.index[held]).any(), name
    np.testing.assert_allclose(weights[215:].sum(axis=1), 0, atol=1e-6)
    live = cs.Pipeline(list(frames), **SCORE, **RELATIVE, **LOOSE, rule=rule).update(stacked(frames))
    np.testing.assert_allclose(by_symbol(live), by_symbol(fast.decisions), atol=1e-9)
