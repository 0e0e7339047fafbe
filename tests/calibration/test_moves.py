"""A score is calibrated to the size of the move."""

import numpy as np
import pytest
from markets import from_closes, panel, stacked
from outputs import LOOSE, compared, each, weights_of
from scipy.stats import norm

import calibrated_sizing as cs
from calibrated_sizing.calibration import CALIBRATORS

SCORE = {"score": "logit"}
FRAMES = panel(3, 500, edge=0.3)


@pytest.mark.parametrize("calibrator", ["temperature", "adaptive", "isotonic"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e5, 0), (0.1, 50), (3, -1e4)])
def test_a_scores_unit_and_offset_do_not_matter(unit, offset, calibrator):
    changed, settings = each(FRAMES, logit=lambda f: unit * f["logit"] + offset), {"calibrators": {"c": calibrator}}
    np.testing.assert_allclose(weights_of(changed, SCORE, **settings), weights_of(FRAMES, SCORE, **settings), atol=1e-4)


def test_the_expected_move_is_that_of_least_squares():
    frame = panel(1, 6000, edge=0.15)["S00"]
    decisions = cs.Pipeline(score="logit", calibrator=cs.Temperature(window=None)).update(frame)
    moves = (frame["close"].pct_change().shift(-1) / decisions["volatility"].to_numpy()).dropna().clip(-3, 3)
    scores = (frame["logit"] - frame["logit"].mean()) / frame["logit"].std()
    slope = np.polyfit(scores[moves.index], moves, 1)[0]
    assert 1 / decisions["temperature"].iloc[-1] == pytest.approx(slope, rel=0.1)
    np.testing.assert_allclose(decisions["probability"][-50:], norm.cdf(slope * scores[-50:]), atol=0.015)


def test_an_edge_only_in_the_size_of_moves_is_found():
    rng = np.random.default_rng(0)
    scores, signs = rng.normal(size=3000), rng.choice([-1, 1], 3000)
    moves = 0.01 * signs * np.abs(rng.normal(size=3000)) * (1 + 0.3 * signs * np.tanh(scores))
    frame = from_closes(100 * np.cumprod(1 + np.roll(moves, 1)), scores)
    as_score, as_logit = (compared(frame, {key: "logit"}).summary.iloc[0] for key in ("score", "logit"))
    assert as_score["sharpe"] > 0.7 * 365**0.5 * np.corrcoef(scores, moves)[0, 1]
    assert as_score["log_growth"] > 3 * abs(as_logit["log_growth"])


@pytest.mark.parametrize("name", [kind().type for kind in CALIBRATORS])
def test_every_calibrator_takes_a_score(name):
    frames = each(FRAMES, logit=lambda frame: 0.003 * frame["logit"])
    decisions = cs.Pipeline(list(frames), score="logit", calibrator=name, **LOOSE).update(stacked(frames))[600:]
    assert decisions["probability"].between(0.01, 0.99).all()
    assert np.isfinite(decisions["target_weight"]).all()
    if name != "base_rate":
        assert decisions["probability"].corr(decisions["logit"]) > 0.85
        assert decisions["target_weight"].corr(decisions["logit"]) > 0.5


def test_the_raw_model_states_its_return():
    frames = each(FRAMES, logit=lambda frame: 0.003 * frame["logit"])
    last = cs.Pipeline(score="logit", calibrator="none", horizon=4).update(frames["S00"])[-50:]
    np.testing.assert_allclose(last["probability"], norm.cdf(last["logit"] / (2 * last["volatility"])), atol=0.002)
