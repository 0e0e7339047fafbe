"""The paper books of a neutral run hold the best weights that sum to zero."""

import cvxpy as cp
import numpy as np
import pytest

from calibrated_sizing.portfolio.correlation import Correlation
from calibrated_sizing.portfolio.paper import RIDGE, Paper, aim_together


def aims(symbols, is_joint):
    rng = np.random.default_rng(0)
    papers, correlation = Paper.zeros(symbols), Correlation(symbols)
    papers["volatility"] = 0.01 * rng.lognormal(0, 0.5, symbols)
    papers["strength"] = papers["unit_aim"] = rng.normal(0.5, 1, symbols)
    papers["own"] = papers["own_aim"] = rng.normal(0.5, 1, symbols)
    aim_together(papers, *correlation.arrays[:2], is_joint, True)
    return papers


@pytest.mark.parametrize("is_joint", [True, False])
def test_neutral_aims_match_cvxpy(is_joint):
    papers = aims(12, is_joint)
    shared = (1 - RIDGE) * 0.95 * 0.5 * is_joint  # the prior's correlation
    matrix = shared + (1 - shared) * np.eye(12)
    for alone, together in ("strength", "unit_aim"), ("own", "own_aim"):
        risks = cp.Variable(12)
        growth = papers[alone] @ risks - cp.quad_form(risks, matrix) / 2
        cp.Problem(cp.Maximize(growth), [risks @ (1 / papers["volatility"]) == 0]).solve()
        np.testing.assert_allclose(papers[together], risks.value, atol=1e-4)


def test_a_lone_symbol_is_not_held():
    papers = aims(1, True)
    assert papers[0].unit_aim == papers[0].own_aim == 0
