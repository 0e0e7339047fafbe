import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import MCS

from calibrated_sizing.evaluation.bootstrap import Bootstrap
from calibrated_sizing.evaluation.selection import (
    choose_walking_forward,
    confidence_set,
    deflated_sharpe,
    luckiest_sharpe,
    overfitting_probability,
)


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


def test_overfitting_is_even_odds_on_noise_and_nil_on_a_true_winner():
    noise = np.random.default_rng(0).normal(size=(60, 40, 8))
    assert np.mean([overfitting_probability(one) for one in noise]) == pytest.approx(0.5, abs=0.08)
    noise[0, 7] += 3
    assert overfitting_probability(noise[0]) == 0


def test_the_walk_forward_choice_uses_only_earlier_periods():
    assert choose_walking_forward(np.array([[1, 0, 0, 0], [0, 0, 5, 0.0]]), 1).tolist() == [0, 0, 1]
