"""Turnover and groups are constraints of the joint solve, and hold for every rule."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cerebros import cerebro_for, play
from markets import as_bars, market, run

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.portfolio.joint import TURNOVER, Total, Unknown, solve
from calibrated_sizing.portfolio.limits import LIMITS
from calibrated_sizing.rules import RULES

NAMES = list("ABCDE")
FRAMES = {name: market(400, seed, skill=1, volatility=0.01 * (1 + seed / 2)) for seed, name in enumerate(NAMES)}
GROUPS = {"left": {"symbols": list("ABC"), "max_net": 0.1}, "right": {"symbols": list("CD"), "max_gross": 0.25}}
BOTH = {"max_turnover": 0.2, "groups": GROUPS}
HEDGED = {"groups": {"pair": {"symbols": ["A", "B"], "max_net": 0.1}}}
EVERY_RULE = [cs.Kelly(joint=False), *(kind(long=2) if kind is cs.TopK else kind() for kind in RULES)]
EXACT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def against_cvxpy(seed):
    """Our weights and cvxpy's. A third of the problems start outside the limits, so turnover may have to give way."""
    rng = np.random.default_rng(seed)
    n, most, allowed = rng.choice([1, 2, 5, 20, 60]), rng.choice([0.1, 0.3, 10]), rng.choice([0.02, 0.2, 1, 100])
    loadings = rng.normal(size=(n, 3)) + np.array([rng.uniform(0, 3), 0, 0])
    loadings *= np.sqrt(rng.uniform(0.1, 0.95, (n, 1)) / (loadings**2).sum(axis=1, keepdims=True))
    matrix = loadings @ loadings.T
    np.fill_diagonal(matrix, 1)
    inside = np.vstack([np.ones(n, bool), rng.random((rng.integers(5), n)) < 0.4])
    gross, net = rng.choice([0.3, 1, 4, np.inf], len(inside)), rng.choice([0, 0.1, 0.5, np.inf], len(inside))
    risk, aim = 0.01 * rng.lognormal(0, 0.5, n), rng.normal(0.1, 0.4, n)
    band = rng.choice([0, 0.05]) * rng.random(n)
    held = rng.normal(0, 0.5 / n, n) * (rng.random(n) < 0.7)
    weight = cp.Variable(n)
    limits = [cp.abs(weight) <= most]
    limits += [row @ cp.abs(weight) <= top for row, top in zip(inside, gross, strict=True) if top < np.inf]
    limits += [cp.abs(row @ weight) <= top for row, top in zip(inside, net, strict=True) if top < np.inf]
    if seed % 3:
        cp.Problem(cp.Minimize(cp.sum_squares(weight - held)), limits).solve(**EXACT)
        held = weight.value
    side = np.sign(aim)
    lowest, highest = np.clip(np.sort([side * most, 0 * held, held], axis=0)[[0, 2]], -most, most)

    unknowns, totals = Unknown.zeros(n), Total.zeros(2 * len(inside) + 1)
    unknowns["symbol"], unknowns["side"], unknowns["risk"] = range(n), side, risk
    for name, values in {"wanted": aim, "held": held, "band": band, "lowest": lowest, "highest": highest}.items():
        unknowns[name] = values * risk
    totals["lowest"], totals["highest"][TURNOVER] = -np.inf, allowed
    totals["highest"][1::2], totals["highest"][2::2], totals["lowest"][2::2] = gross, net, -net
    members = np.where(inside.T, np.arange(len(inside)), -1).copy()
    solve(loadings if n > 3 and seed % 2 else matrix, unknowns, totals, members)

    limits += [weight >= lowest, weight <= highest]
    least = cp.Problem(cp.Minimize(cp.norm1(weight - held)), limits).solve(**EXACT)
    added = cp.pos(cp.multiply(side, weight) - np.maximum(side * held, 0))
    loss = cp.quad_form(cp.multiply(risk, weight), matrix) / 2 - (aim * risk**2) @ weight + (band * risk**2) @ added
    limits.append(cp.norm1(weight - held) <= max(allowed, least + 1e-9))
    cp.Problem(cp.Minimize(1e4 * loss), limits).solve(**EXACT)
    return unknowns["x"] / risk, weight.value


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(60))
def test_the_solve_matches_cvxpy(seed):
    np.testing.assert_allclose(*against_cvxpy(seed), atol=1e-4)


def decide(frames=FRAMES, standalone=False, pieces=1, **settings):
    stream, bars = Stream(RunSettings(**settings), list(frames), standalone), as_bars(*frames.values())
    chunks = [bars[np.isin(bars["time"], times)] for times in np.array_split(np.unique(bars["time"]), pieces)]
    rows = pd.concat(pd.DataFrame(stream.decide(chunk)[1]) for chunk in chunks)
    weights = rows.pivot(index="time", columns="symbol", values="target_weight").ffill().fillna(0).to_numpy()
    return weights, {LIMITS[code] for code in rows["limit"]}


def turnover(weights):
    return np.abs(np.diff(weights, axis=0, prepend=0)).sum(axis=1)


def check(weights):
    assert np.abs(weights).max() > 0.01
    assert turnover(weights).max() <= 0.2 + 1e-7
    assert np.abs(weights[:, :3].sum(axis=1)).max() <= 0.1 + 1e-7
    assert np.abs(weights[:, 2:4]).sum(axis=1).max() <= 0.25 + 1e-7


@pytest.mark.parametrize("calibrator", ["none", "temperature"])
@pytest.mark.parametrize("rule", EVERY_RULE, ids=lambda rule: rule.type)
def test_they_hold_for_every_rule(rule, calibrator):
    weights, _ = decide(rule=rule, calibrator=calibrator, **BOTH)
    check(weights)
    assert np.abs(weights).sum(axis=1).max() <= 1 + 1e-9


@pytest.mark.parametrize("rule", ["kelly", "fixed"])
def test_the_weights_on_offer_to_a_strategy_keep_to_turnover_and_leave_groups_to_its_orders(rule):
    weights, _ = decide(standalone=True, rule=rule, **BOTH)
    alone, _ = decide(standalone=True, rule=rule, max_turnover=BOTH["max_turnover"])
    np.testing.assert_allclose(weights, alone, atol=1e-6)
    assert 0 < np.abs(np.diff(weights, axis=0)).sum(axis=1).max() <= BOTH["max_turnover"] + 1e-7


@pytest.mark.parametrize("rule", ["kelly", "fixed"])
@pytest.mark.parametrize("calibrator", ["none", "temperature"])
@pytest.mark.parametrize(
    "more",
    [{"rebalance": "weekly"}, {"relative": True}, {"long_only": True}, {"max_volatility": 0.08}, {"max_weight": 0.15}],
    ids=str,
)
def test_they_hold_beside_other_settings_in_any_split(more, calibrator, rule):
    settings = {"rule": rule, "calibrator": calibrator} | BOTH | more
    weights, _ = decide(**settings)
    check(weights)
    np.testing.assert_array_equal(decide(pieces=37, **settings)[0], weights)


@pytest.mark.parametrize("rule", ["kelly", "fixed"])
def test_symbols_that_close_at_different_times_share_the_turnover(rule):
    frames = FRAMES | {name: FRAMES[name].shift(freq="6h") for name in "BD"}
    weights, _ = decide(frames, rule=rule, calibrator="none", **BOTH)
    check(weights)
    assert turnover(weights)[2:].reshape(-1, 2).sum(axis=1).max() == pytest.approx(0.2)


@pytest.mark.parametrize("rule", ["kelly", "fixed"])
def test_limits_that_never_bind_change_nothing(rule):
    loose = {"max_turnover": 99, "groups": {"all": {"symbols": NAMES, "max_net": 99}}}
    np.testing.assert_allclose(decide(rule=rule, **loose)[0], decide(rule=rule)[0], atol=1e-4)


def test_one_symbol_is_wound_up_and_down():
    frame = market(9).assign(logit=[1.0] * 4 + [-1.0] + [np.nan] * 4)
    rule = {"type": "fixed", "weight": 1}
    weights, limits = decide({"A": frame}, rule=rule, calibrator="none", max_turnover=0.3)
    assert weights[:, 0] == pytest.approx([0.3, 0.6, 0.9, 1, 0.7, 0.4, 0.1, 0, 0])
    assert "max_turnover" in limits


def test_a_position_without_a_signal_is_not_kept_as_a_hedge():
    frame = market(700).assign(logit=0.3)
    hedge = frame.assign(logit=np.where(np.arange(700) < 400, -0.3, np.nan))
    weights, _ = decide({"A": frame, "B": hedge}, calibrator="none", max_turnover=0.01)
    assert weights[399, 1] < -0.1
    assert weights[-1, 1] == pytest.approx(0, abs=1e-8)


def test_a_hard_limit_wins_over_turnover():
    frames = {"A": market(200).assign(logit=1.0), "B": market(200, 1)[:100].assign(logit=-1.0)}
    weights, limits = decide(frames, rule={"type": "fixed", "weight": 0.5}, calibrator="none", **BOTH | HEDGED)
    assert weights[99] == pytest.approx([0.5, -0.5])
    assert weights[-1, 0] == pytest.approx(0.1)
    assert turnover(weights)[100:].max() == pytest.approx(0.4)
    assert "group_net" in limits


def test_the_future_changes_nothing():
    changed = {name: pd.concat([frame[:300], market(400, 9)[300:]]) for name, frame in FRAMES.items()}
    np.testing.assert_array_equal(decide(changed, **BOTH)[0][:300], decide(**BOTH)[0][:300])


def test_the_engines_agree():
    settings = {"calibrators": {"t": "temperature"}, "rules": {"kelly": {}, "fixed": {}}, "limits": BOTH}
    fast, slow = (run(FRAMES, **settings, engine=engine) for engine in ("fast", "backtrader"))
    pd.testing.assert_frame_equal(fast.equity, slow.equity)
    assert (fast.summary["at_max_turnover"] > 0).all()


def test_a_restart_goes_on_from_the_last_weights(tmp_path):
    frame = pd.concat(FRAMES, names=["symbol"]).reset_index("symbol").sort_index(kind="stable")
    whole, first = (cs.Pipeline(NAMES, **BOTH) for _ in range(2))
    first.update(frame[:1500])
    first.save(tmp_path / "state")
    rest = cs.Pipeline.load(tmp_path / "state").update(frame)
    np.testing.assert_array_equal(rest["target_weight"], whole.update(frame)["target_weight"][1500:])


def test_the_sizer_offers_what_turnover_and_a_group_leave():
    frame = market(30).assign(logit=1.0)
    sizing = {"calibrator": "none", "rule": {"type": "fixed", "weight": 0.5}}

    def weights(**limits):
        cerebro = cerebro_for(frame, frame, cash=1e6)
        fills = play(cerebro, {20: lambda s: (s.buy("A"), s.buy("B"))}, sizing | limits).fills
        return np.array(fills) * frame["close"].iloc[20] / 1e6

    assert weights(max_turnover=0.01) == pytest.approx([0.1, 0.1], abs=0.011)
    assert weights(**HEDGED) == pytest.approx([0.05, 0.05], abs=0.003)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"symbols": ["JPN"], "max_net": 0.1}, "groups.banks has the unknown symbol 'JPN'; did you mean 'JPM'"),
        ({"symbols": ["JPM"]}, "add max_net or max_gross"),
        ({"symbols": "JPM", "max_net": 0.1}, "give a list"),
        ({"symbols": ["JPM"], "max_nett": 0.1}, "did you mean 'max_net'"),
    ],
)
def test_a_faulty_group_is_explained(group, message):
    with pytest.raises(cs.InputError, match=message):
        run({"JPM": market(200), "BAC": market(200, 1)}, limits={"groups": {"banks": group}}, engine="fast")
