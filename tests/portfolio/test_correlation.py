import numpy as np
import pytest

from calibrated_sizing.portfolio.correlation import CorrelationState, correlation_among, decorrelate
from calibrated_sizing.portfolio.paper import RIDGE

STATE = CorrelationState.one(average=0.3, steps=800)


@pytest.mark.parametrize("factors", [0, 1, 6])
@pytest.mark.parametrize("symbols", [2, 30, 300])
def test_decorrelate_matches_a_direct_solve(symbols, factors):
    rng = np.random.default_rng(symbols)
    returns = rng.normal(size=(symbols, 400)) + rng.normal(1, 1, (symbols, factors)) @ rng.normal(size=(factors, 400))
    products, chosen = np.cov(returns), rng.permutation(symbols)[: max(symbols * 2 // 3, 2)]
    correlation, rows = correlation_among(STATE, products, chosen), rng.normal(0.5, 1, (3, len(chosen)))
    expected = np.linalg.solve((1 - RIDGE) * correlation + RIDGE * np.eye(len(chosen)), rows.T).T
    decorrelate(STATE, products, chosen, RIDGE, rows)
    assert (np.linalg.norm(rows - expected, axis=1) < 0.02 * np.linalg.norm(expected, axis=1)).all()


def test_decorrelate_takes_zeros_and_duplicates():
    rows = np.array([[0.0, 0], [1, -1]])
    decorrelate(STATE, np.ones((2, 2)), np.arange(2), RIDGE, rows)
    between = (1 - RIDGE) * correlation_among(STATE, np.ones((2, 2)), np.arange(2))[0, 1]
    np.testing.assert_allclose(rows, np.array([[0, 0], [1, -1]]) / (1 - between))
