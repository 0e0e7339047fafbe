import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cerebros import buy, play
from markets import FREE, as_bars, market, raw_fixed, run, typed
from scipy.special import expit
from scipy.stats import norm
from test_kelly import sized, traced

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import Policy
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.rules.base import SIZE
from calibrated_sizing.rules.tolerance import Tolerance, constrained_weight, worst_case


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (cs.Fixed(weight=0.4), 0.4),
        (cs.Confidence(weight=2), 1.6),
        (cs.DePrado(), 2 * norm.cdf(0.3 / 0.4) - 1),
        (cs.VolatilityTarget(target=0.1), 0.4),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_formulas_by_hand(rule, expected):
    assert [sized(rule, p, volatility=0.25)["size"] for p in (0.8, 0.2, 0.5)] == pytest.approx([expected, -expected, 0])
    assert [sized(rule, p, volatility=0.25, side=-1)["size"] for p in (0.8, 0.2)] == pytest.approx([-expected, 0])


def fitted(rule, confidences, returns, new):
    sizes = np.zeros(len(new), SIZE)
    sizes["confidence"] = new
    return rule.start().advance(None, None, sizes, np.c_[confidences, returns], np.full(len(new), len(returns)))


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


def test_fitted_rules_see_only_resolved_signals_on_their_own_side():
    class Spy:
        def fit(self, probabilities, returns):
            self.last = probabilities[-1] + returns[-1]

        def size(self, signal):
            return self.last

    frame = market(120)
    rows = traced(frame, calibrator="none", rule=cs.OwnRule(model=Spy, refit_every=1), horizon=3)
    resolved = frame.iloc[-5]
    payoff = np.sign(resolved["logit"]) * (frame["open"].iloc[-1] / frame["open"].iloc[-4] - 1)
    assert abs(rows["size"][-1]) == pytest.approx(expit(abs(resolved["logit"])) + payoff)
    cs.check_rule(Spy)


CAPPED = """
class Capped:
    def __init__(self, cap):
        self.cap = cap

    def size(self, signal):
        return min(2 * signal.probability - 1, self.cap)
"""


def test_a_users_rule_in_yaml_and_in_the_sizer(tmp_path):
    (tmp_path / "my_rules.py").write_text(CAPPED)
    frame = typed([[100] * 4 + [logit] for logit in cs.to_logit([0.9, 0.45, 0.5])])
    frame.to_csv(tmp_path / "p.csv")
    rules = "{mine: {type: 'my_rules.py:Capped', cap: 0.2}}"
    text = f"{{prices: p.csv, signals: p.csv, calibrators: {{raw: none}}, rules: {rules}}}"
    (tmp_path / "c.yaml").write_text(text)
    comparison = cs.run(tmp_path / "c.yaml")
    assert comparison.decisions["target_weight"].tolist() == pytest.approx([0.2, -0.1, 0])
    assert play(frame, {0: buy}, {"calibrator": "none", "rule": comparison.config.rules["mine"]}).fills == [20]
    with pytest.raises(cs.InputError, match="size gave -1"):
        cs.run(tmp_path / "c.yaml", {"rules.mine.cap": -1})


def test_the_conformance_check_catches_a_rule_that_remembers_other_runs():
    class Counting:
        calls = 0

        def size(self, signal):
            Counting.calls += 1
            return 1 / Counting.calls

    with pytest.raises(AssertionError, match="change the past"):
        cs.check_rule(Counting)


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
        weights = Stream(Policy(rule=rule, max_weight=99), ["a"]).advance(as_bars(frame, cost=0))[1]["target_weight"]
        lowest.append(np.cumprod(1 + weights * frame["open"].pct_change().shift(-2).fillna(0)).min())
    return np.array(lowest)


def test_the_stated_tolerance_holds_with_an_estimated_edge():
    tolerant = lowest_equities(cs.Kelly(tolerance={"drawdown": 0.3, "chance": 0.1}), 300)
    assert 0.005 < np.mean(tolerant < 0.7) <= 0.1
    assert np.mean(lowest_equities(cs.Kelly(fraction=1), 60) < 0.7) > 0.2
    with pytest.raises(cs.InputError, match="either `fraction` or `tolerance`"):
        cs.Kelly(fraction=0.5, tolerance={"drawdown": 0.3, "chance": 0.1})


def test_the_volatility_cap():
    comparison = run(market(2000), **raw_fixed(5), limits={"max_weight": 5, "max_volatility": 0.1})
    assert comparison.summary["volatility"].item() == pytest.approx(0.1, rel=0.08)
    assert comparison.summary["at_max_volatility"].item() == 1


def test_the_drawdown_throttle_in_every_interface():
    frame, limits = typed([[price] * 4 + [1] for price in (100, 100, 85, 85)]), {"max_drawdown": 0.2}
    assert run(frame, **raw_fixed(), limits=limits, broker=FREE).decisions["target_weight"].tolist() == pytest.approx(
        [1, 1, 0.5, 0.5]
    )
    sizing = {"calibrator": "none", "rule": "fixed"} | limits
    assert play(frame, cs.order_target_weight, sizing, fees={"leverage": 2}).fills == [100, -50]
    pipeline = cs.Pipeline(**sizing)
    steps = [pipeline.step(time, 100, 1.0, equity=equity) for time, equity in frame["close"].items()]
    assert (steps[-1].target_weight, steps[-1].limit) == (pytest.approx(0.5), "max_drawdown")


def test_the_cap_on_equity_at_risk():
    rows = pd.DataFrame(traced(market(), calibrator="none", rule="fixed", max_risk=0.005, stop_loss=0.02))[10:]
    np.testing.assert_allclose(rows["target_weight"].abs() * (0.02 + 0.58 * rows["volatility"]), 0.005)
