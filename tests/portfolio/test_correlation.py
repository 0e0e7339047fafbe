import numpy as np
import pytest

from calibrated_sizing.portfolio.correlation import decorrelated
from calibrated_sizing.portfolio.paper import RIDGE


@pytest.mark.parametrize("factors", [0, 1, 6])
@pytest.mark.parametrize("symbols", [2, 30, 300])
def test_decorrelated_matches_a_direct_solve(symbols, factors):
    rng = np.random.default_rng(symbols)
    returns = rng.normal(size=(symbols, 400)) + rng.normal(1, 1, (symbols, factors)) @ rng.normal(size=(factors, 400))
    correlation, values = np.corrcoef(returns), rng.normal(0.5, 1, symbols)
    expected = np.linalg.solve((1 - RIDGE) * correlation + RIDGE * np.eye(symbols), values)
    assert np.linalg.norm(decorrelated(correlation, RIDGE, values) - expected) < 0.02 * np.linalg.norm(expected)


def test_decorrelated_takes_zeros_and_duplicates():
    assert not decorrelated(np.eye(3), RIDGE, np.zeros(3)).any()
    np.testing.assert_allclose(decorrelated(np.ones((2, 2)), RIDGE, np.array([1.0, -1])), [1 / RIDGE, -1 / RIDGE])
