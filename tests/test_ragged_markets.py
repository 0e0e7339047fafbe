"""Cross-sections as they really come: with holes, dividends, growing universes and models that fall silent."""

import numpy as np
import pandas as pd
import pytest
from markets import panel, stacked

import calibrated_sizing as cs

BARS = stacked(panel(8, 700, edge=0.15, persistence=0.0)).rename(columns={"logit": "score"})
WIDE = {"max_weight": 2, "max_gross": 10}


def run(bars, signals=None, **settings):
    config = {"prices": bars, "signals": {"path": bars} | (signals or {"score": "score"}), "engine": "fast"}
    return cs.run(config | {"calibrators": {"t": "temperature"}, "broker": {"cash": 1e8, "commission": 0}} | settings)


@pytest.mark.parametrize("side", [2, 4])
def test_top_k_moves_a_symbol_straight_to_the_other_side(side):
    rule = {"type": "top_k", "long": side, "short": side, "swap": side}
    weights = run(BARS, rules={"k": rule}).weights["t/k"][100:]
    ranks = BARS.pivot(columns="symbol", values="score").rank(axis=1)[100:]
    np.testing.assert_allclose(weights, (1.0 * (ranks > 8 - side) - (ranks <= side)) / (2 * side))


@pytest.mark.parametrize("rebalance", ["weekly", "monthly"])
def test_a_neutral_book_stays_neutral_when_a_symbol_misses_its_rebalance(rebalance):
    bars = BARS[np.random.default_rng(0).random(len(BARS)) > 0.03]
    label = {"relative": True, "horizon": 5}
    weights = run(bars, label=label, rebalance=rebalance, limits=WIDE, rules={"f": "forecast"}).weights["t/f"]
    assert (weights.sum(axis=1).abs() > 1e-6).mean() < 0.01
    assert weights.abs().sum(axis=1).mean() > 0.5


@pytest.mark.parametrize("of", ["close", "adj_close"])
def test_a_predicted_price_is_read_against_the_close_that_it_follows(of):
    paid = np.exp(0.005 * pd.factorize(BARS["symbol"])[0] * (BARS.index.max() - BARS.index).days / 365)
    bars = BARS.assign(
        **{name: BARS[name] * paid for name in ("open", "high", "low", "close")}, adj_close=BARS["close"]
    )
    bars["forecast"] = bars[of] * np.exp(0.001 * bars["score"])
    comparison = run(bars, {"predicted_price": "forecast"})
    np.testing.assert_allclose(comparison.decisions["logit"], 0.001 * run(bars).decisions["logit"], atol=1e-12)
    assert any("were adjusted" in note for note in comparison.notes) == (of == "close")


def test_noise_does_not_inherit_the_size_of_a_model_that_falls_silent():
    last_bars = BARS.index.unique()[-150]
    noise = np.random.default_rng(5).normal(size=len(BARS))
    bars = BARS.assign(good=BARS["score"].where(BARS.index < last_bars), noise=noise)
    comparison = run(bars, {"models": {"a": {"score": "good"}, "b": {"score": "noise"}}}, limits=WIDE)
    gross = comparison.weights["t/kelly"].abs().sum(axis=1)
    assert gross[last_bars:].mean() < 0.25 * gross[:last_bars][-150:].mean()
    assert comparison.cautions == []


def test_each_model_that_looks_wrong_is_named():
    bars = BARS.assign(turned=-BARS["score"], price=BARS["close"])
    cautions = run(bars, {"models": {name: {"score": name} for name in ("turned", "price")}}).cautions
    assert any(caution.startswith("Model turned's scores look reversed") for caution in cautions)
    assert any(caution.startswith("Model price: The signals look like prices") for caution in cautions)


@pytest.mark.parametrize("relative", [False, True])
def test_ranks_by_date_are_pointed_out_unless_the_label_is_relative(relative):
    bars = BARS.assign(score=BARS.groupby("time")["score"].rank().to_numpy())
    assert any("ranks within each date" in one for one in run(bars, label={"relative": relative}).cautions) != relative


def test_an_audit_reads_calls_as_a_run_does():
    calls = np.sign(BARS["score"].round()).astype(int)
    worded = BARS.assign(score=calls.map({1: "Buy", 0: "Hold", -1: "Sell"}).to_numpy())
    audits = [cs.audit(one, score="score", prices=BARS) for one in (worded, BARS.assign(score=calls.to_numpy()))]
    assert audits[0].to_dict() == audits[1].to_dict()


def test_symbols_that_close_at_different_times_have_their_correlation_learned():
    def correlation(bars):
        pipeline = cs.Pipeline(sorted(set(bars["symbol"])))
        pipeline.update(bars)
        return pipeline._stream.weights.allocator.correlation.products

    staggered = BARS.set_axis(BARS.index + pd.to_timedelta(pd.factorize(BARS["symbol"])[0], "min"))
    np.testing.assert_allclose(correlation(staggered), correlation(BARS), atol=0.02)
    assert any("close at different times" in caution for caution in run(staggered).cautions)


def test_a_pipeline_says_when_one_times_symbols_come_one_by_one():
    pipeline = cs.Pipeline(["A", "B"])
    pipeline.step("2024-01-02", 100.0, 1.0, symbol="A")
    with pytest.warns(cs.SizingWarning, match="give their rows to `update` together"):
        pipeline.step("2024-01-02", 100.0, 1.0, symbol="B")
