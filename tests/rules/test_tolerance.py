import cvxpy as cp
import numpy as np
import pytest
from markets import as_bars, market

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.rules.tolerance import Tolerance, constrained_weight, worst_case


@pytest.mark.parametrize("seed", range(8))
def test_risk_constrained_weights_match_cvxpy(seed):
    rng = np.random.default_rng(seed)
    wins, losses = np.abs(rng.standard_t(4, (2, 200))) * 0.1
    p, exponent = rng.uniform(0.56, 0.7), Tolerance(drawdown=rng.uniform(0.1, 0.95), chance=0.1).exponent
    moments = wins.mean(), (wins**2).mean(), losses.mean(), (losses**2).mean()
    chances, returns = map(np.array, worst_case(p, *moments, losses.max()))
    ours, weight = constrained_weight(tuple(chances), tuple(returns), exponent), cp.Variable(nonneg=True)
    growth = cp.log(1 + weight * returns)
    bound = cp.log_sum_exp(np.log(chances) - exponent * growth) <= 0
    cp.Problem(cp.Maximize(1e3 * chances @ growth), [bound]).solve("CLARABEL")
    assert ours == pytest.approx(weight.value, abs=1e-4)
    assert p * np.mean((1 + ours * wins) ** -exponent) + (1 - p) * np.mean((1 - ours * losses) ** -exponent) <= 1


def lowest_equities(rule, paths):
    lowest = []
    for seed in range(paths):
        frame = market(2500, seed, skill=0.2)
        weights = Stream(RunSettings(rule=rule, max_weight=99), ["a"]).decide(as_bars(frame, cost=0))[1][
            "target_weight"
        ]
        lowest.append(np.cumprod(1 + weights * frame["open"].pct_change().shift(-2).fillna(0)).min())
    return np.array(lowest)


def test_the_stated_tolerance_holds_with_an_estimated_edge():
    tolerant = lowest_equities(cs.Kelly(tolerance={"drawdown": 0.3, "chance": 0.1}), 300)
    assert np.mean(tolerant < 0.7) <= 0.1
    # With a known edge, this fraction falls so far with just that chance. The tolerance should be no more timid.
    bound = lowest_equities(cs.Kelly(fraction=2 / (1 + np.log(0.1) / np.log(0.7))), 60)
    assert np.mean(1 - tolerant[:60]) == pytest.approx(np.mean(1 - bound), rel=0.1)
    assert np.mean(lowest_equities(cs.Kelly(fraction=1), 60) < 0.7) > 0.1, "full Kelly should break the tolerance"
    with pytest.raises(cs.InputError, match="either `fraction` or `tolerance`"):
        cs.Kelly(fraction=0.5, tolerance={"drawdown": 0.3, "chance": 0.1})
