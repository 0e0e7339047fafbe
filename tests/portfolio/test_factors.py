"""The factor model that stands in for the correlation matrix of many symbols."""

import numpy as np
import pandas as pd
import pytest
from markets import as_bars, panel, stacked

import calibrated_sizing as cs
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.outcomes.symbols import BarRisk
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.portfolio import correlation
from calibrated_sizing.portfolio.correlation import Correlation, correlation_among, decorrelate, learn_step, times
from calibrated_sizing.portfolio.factors import as_matrix, from_products

SYMBOLS = 60


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(correlation, "MOST_IN_FULL", 50)


def learned(shocks):
    model, bars, risks = Correlation(shocks.shape[1]), Bar.zeros(shocks.shape[1]), BarRisk.zeros(shocks.shape[1])
    bars["symbol"] = range(len(bars))
    for risks["shock"] in shocks:
        learn_step(*model.arrays, bars, risks)
    return model


def among(model, count=SYMBOLS):
    return correlation_among(model.state, model.products, np.arange(count))


def sectors(steps, seed=0):
    """Shocks with a market and four sectors, and their true correlation."""
    rng = np.random.default_rng(seed)
    loadings = np.c_[np.full(SYMBOLS, 0.5), 0.5 * np.eye(4)[rng.integers(4, size=SYMBOLS)]]
    return rng.normal(size=(steps, 5)) @ loadings.T + rng.normal(0, 0.5**0.5, (steps, SYMBOLS)), as_matrix(loadings)


def test_it_learns_sectors_and_follows_a_change():
    (first, before), (second, after) = sectors(1000), sectors(1500, 1)
    assert np.abs(as_matrix(among(learned(first))) - before).mean() < 0.04
    assert np.abs(as_matrix(among(learned(np.r_[first, second]))) - after).mean() < 0.04


def test_a_newcomer_starts_as_correlated_as_the_rest_and_then_finds_its_sector():
    shocks, true = sectors(1500)
    shocks[:500, 0] = np.nan
    shocks[300:, 1] = np.nan
    assert as_matrix(among(learned(shocks[:500])))[0, 2:].mean() == pytest.approx(0.3, abs=0.05)
    matrix = as_matrix(among(learned(shocks)))
    assert np.abs(matrix - true)[0, 2:].mean() < 0.05
    assert np.linalg.eigvalsh(matrix).min() >= 0.05


@pytest.mark.parametrize("steps", [0, 5, 20, 300])
@pytest.mark.parametrize("count", [1, 21, 22, SYMBOLS])
def test_its_algebra_is_that_of_the_matrix(steps, count):
    model, values = learned(sectors(steps)[0]), np.random.default_rng(0).normal(size=count)
    matrix = as_matrix(among(model))[:count, :count]
    np.testing.assert_allclose(times(among(model, count), values), matrix @ values, atol=1e-12)
    exact = np.linalg.solve(0.75 * matrix + 0.25 * np.eye(count), values)
    decorrelate(model.state, model.products, np.arange(count), 0.25, values.reshape(1, -1))
    np.testing.assert_allclose(values, exact, atol=1e-9 if count > 21 else 0.1)


@pytest.mark.parametrize("shock", [0.0, 1.0])
def test_symbols_that_never_differ_leave_it_positive_definite(shock):
    assert np.linalg.eigvalsh(as_matrix(among(learned(np.full((100, SYMBOLS), shock))))).min() >= 0.05


def test_a_saved_matrix_becomes_a_model():
    shocks, true = sectors(1000)
    model = learned(shocks)
    model.products = from_products(shocks.T @ shocks / len(shocks))
    assert np.abs(as_matrix(among(model)) - true).mean() < 0.04


def changing_universe():
    frames = panel(SYMBOLS, 330, edge=0.05)
    return {name: frame[i * (i % 3) : 330 - i * (i % 4 == 0)] for i, (name, frame) in enumerate(frames.items())}


def weights(frames, pieces=1, **settings):
    stream, bars = Stream(RunSettings(**settings), list(frames)), as_bars(*frames.values())
    chunks = [bars[np.isin(bars["time"], some)] for some in np.array_split(np.unique(bars["time"]), pieces)]
    return np.concatenate([stream.decide(chunk)[1]["target_weight"] for chunk in chunks]), bars["time"]


@pytest.mark.parametrize(
    "settings", [{}, {"calibrator": "none", "max_volatility": 0.1}, {"max_turnover": 0.1}], ids=str
)
def test_any_split_and_any_future_give_the_same_weights(settings):
    frames = changing_universe()
    whole, stamps = weights(frames, **settings)
    assert np.abs(whole).max() > 0.01
    np.testing.assert_array_equal(weights(frames, 47, **settings)[0], whole)
    late = frames["S01"].index[250]
    changed = {name: frame.mul(np.where(frame.index >= late, 1.03, 1), axis=0) for name, frame in frames.items()}
    early = stamps < np.unique(stamps)[250]
    np.testing.assert_array_equal(weights(changed, **settings)[0][early], whole[early])


def test_the_volatility_limit_counts_the_factors():
    frames = {name: frame.assign(logit=1.0) for name, frame in panel(SYMBOLS, 900).items()}
    held = weights(frames, calibrator="none", rule="fixed", max_gross=9, max_volatility=0.1)[0].reshape(-1, SYMBOLS)
    returns = pd.DataFrame({name: frame["close"] for name, frame in frames.items()}).pct_change().to_numpy()
    assert (held[100:-1] * returns[101:]).sum(axis=1).std() * 365**0.5 == pytest.approx(0.1, rel=0.1)


def test_a_restart_in_the_middle_of_a_batch_changes_nothing(tmp_path):
    frames = panel(SYMBOLS, 300, edge=0.05)
    frame, cut = stacked(frames), 213 * SYMBOLS
    whole, first = cs.Pipeline(list(frames)), cs.Pipeline(list(frames))
    first.update(stacked({name: one[:213] for name, one in frames.items()}))
    first.save(tmp_path / "state")
    rest = cs.Pipeline.load(tmp_path / "state").update(frame)
    np.testing.assert_array_equal(rest["target_weight"], whole.update(frame)["target_weight"][cut:])


def test_memory_grows_only_with_the_number_of_symbols():
    assert Correlation(20_000).products.nbytes < 8e6
