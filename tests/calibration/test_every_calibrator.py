"""What holds for every calibrator."""

import numpy as np
import pytest
from markets import predictions

import calibrated_sizing as cs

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
