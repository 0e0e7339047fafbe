"""What holds for every calibrator."""

import numpy as np
import pytest
from markets import predictions

import calibrated_sizing as cs
from calibrated_sizing.outcomes.overlap import OUTCOME, Overlap

CALIBRATORS = [kind(window=200) for kind in (cs.Temperature, cs.Platt, cs.Beta, cs.Isotonic, cs.VennAbers, cs.BaseRate)]
CALIBRATORS += [cs.Adaptive(), cs.Platt(half_life=50), cs.Temperature(window=None)]
LOGITS, OUTCOMES = predictions(700)
DEGENERATE = {
    "one class": (LOGITS, np.ones(700)),
    "one class and one sign": (np.abs(LOGITS), np.ones(700)),
    "separable": (LOGITS, LOGITS > 0),
    "separable but for ties": (np.sign(LOGITS.round()), np.where(LOGITS.round() == 0, OUTCOMES, LOGITS > 0)),
    "constant": (np.full(700, 2.0), OUTCOMES),
    "zero": (np.zeros(700), OUTCOMES),
    "no skill": (LOGITS, OUTCOMES[::-1]),
}


@pytest.mark.parametrize("calibrator", CALIBRATORS, ids=lambda one: one.type)
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_windows_give_a_finite_answer_short_of_certainty(calibrator, name):
    logits, outcomes = DEGENERATE[name]
    probabilities = cs.walk_forward(calibrator, logits, outcomes, delay=1)[100:]
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert np.minimum(probabilities, 1 - probabilities).mean() > 5e-4
    if name in ("constant", "zero", "no skill"):
        assert np.abs(probabilities - 0.5).mean() < 0.08


@pytest.mark.parametrize("calibrator", CALIBRATORS, ids=lambda one: one.type)
def test_an_outcome_is_first_used_exactly_after_its_delay(calibrator):
    changed = OUTCOMES.copy()
    changed[400:] = 1 - changed[400:]
    before, after = (cs.walk_forward(calibrator, LOGITS, y, delay=7) for y in (OUTCOMES, changed))
    np.testing.assert_array_equal(before[:407], after[:407])
    assert (before[407:420] != after[407:420]).any()


@pytest.mark.parametrize(("horizon", "lowest", "highest"), [(1, 1, 1.6), (10, 5.5, 9)])
def test_overlap_is_measured_from_the_outcomes(horizon, lowest, highest):
    steps = np.random.default_rng(0).normal(size=20_000)
    outcomes = np.zeros(20_000, OUTCOME)
    outcomes["outcome"] = np.convolve(steps, np.ones(horizon), "same") > 0
    outcomes["logit"], outcomes["overlapping"] = np.random.default_rng(1).normal(size=20_000), 9
    Overlap(10).measure(outcomes)
    assert lowest <= outcomes["level_overlap"][-1] <= highest
    assert outcomes["slope_overlap"][-1] < 1.6, "fresh logits make fresh evidence about the slope"
    assert outcomes["slope_overlap"][20] > 3, "until it is measured, overlap is assumed"
