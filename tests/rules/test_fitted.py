import numpy as np
import pytest
from scipy.special import expit

import calibrated_sizing as cs
from calibrated_sizing.calibration.forecast import Forecast


def fitted(rule, confidences, returns, new):
    forecasts = Forecast.zeros(len(new))
    forecasts["confidence"] = new
    return rule.start(1).weigh(
        forecasts, np.zeros(len(new)), np.c_[confidences, returns], np.full(len(new), len(returns))
    )


def test_rank_rules_by_hand():
    past, new = [0.99, 0.3, *np.linspace(0.55, 0.73, 10), 0.5], [0.45, 0.52, 0.64, 0.9]
    assert fitted(cs.Linear(window=10), past, np.zeros(13), new) == pytest.approx([0, 0, 0.5, 1])
    assert fitted(cs.Ecdf(), past, np.zeros(13), new) == pytest.approx([0, 0, 5 / 11, 10 / 11])


@pytest.mark.parametrize(
    ("rule", "curve"), [(cs.OptimalLinear(), lambda z: z.clip(0, 1)), (cs.OptimalSigmoid(), expit)]
)
def test_optimal_rules_match_a_brute_force_search(rule, curve):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.5, 0.9, 1000)
    returns = rng.normal(1.5 * (p - 0.62), 1)

    def sharpe(sizes):
        return np.mean(sizes * returns) / (np.std(sizes * returns) + 1e-12)

    best = max(sharpe(curve(a * (p - middle))) for a in np.geomspace(1, 30, 40) for middle in np.linspace(0.3, 0.9, 60))
    assert sharpe(fitted(rule, p, returns, p)) > 0.995 * best > sharpe(np.ones(1000))
    assert not fitted(rule, p, -np.abs(returns), p).any()
