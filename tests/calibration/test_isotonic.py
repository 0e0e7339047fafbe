import numpy as np
import pytest
from markets import predictions, typed
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from venn_abers import VennAbers

import calibrated_sizing as cs

LOGITS, OUTCOMES = predictions(3000, intercept=-0.5)
ROWS = range(400, 3000, 67)


def rolled(calibrator, logits=LOGITS, outcomes=OUTCOMES):
    return cs.walk_forward(calibrator, logits, outcomes, delay=1)


@pytest.mark.parametrize("digits", [1, 9], ids=["tied", "distinct"])
def test_isotonic_matches_scikit_learn_short_of_certainty(digits):
    logits = LOGITS.round(digits)
    ours, checked = rolled(cs.Isotonic(window=400), logits), 0
    for row in ROWS:
        fit = IsotonicRegression(out_of_bounds="clip").fit(logits[row - 400 : row], OUTCOMES[row - 400 : row])
        inner = fit.X_thresholds_[(fit.y_thresholds_ > 0) & (fit.y_thresholds_ < 1)]
        if inner[0] <= logits[row] <= inner[-1]:
            checked += 1
            assert ours[row] == pytest.approx(fit.predict([logits[row]])[0])
    assert checked > 30
    curve = cs.Isotonic().fit(logits, OUTCOMES).predict(np.linspace(-9, 9, 999))
    assert 0 < curve[0] < curve[-1] < 1
    assert np.diff(curve).min() > -1e-12


@pytest.mark.filterwarnings("ignore:All-NaN slice")
def test_venn_abers_matches_its_package():
    ours, both = rolled(cs.VennAbers(window=400)), expit(np.c_[-LOGITS, LOGITS])
    for row in ROWS:
        peer = VennAbers()
        peer.fit(both[row - 400 : row], OUTCOMES[row - 400 : row])
        assert ours[row] == pytest.approx(peer.predict_proba(both[row : row + 1])[0][0, 1])


def test_the_venn_abers_interval_feeds_the_uncertainty():
    pipeline = cs.Pipeline(calibrator=cs.VennAbers(min_history=3), fill="close")
    last = pipeline.update(typed([[1, 1], [1.1, 1], [1.2, 1], [1.1, 1]], ["close", "logit"])).iloc[-1]
    # Two wins in three, and the new signal as a loss or a win: 2/4 and 3/4.
    assert last[["probability", "uncertainty"]].tolist() == pytest.approx([0.6, np.hypot(0.125, (0.24 / 4) ** 0.5)])


@pytest.mark.parametrize("digits", [1, 9], ids=["tied", "distinct"])
@pytest.mark.parametrize(("window", "every"), [(400, 7), (400, 150), (100, 150), (None, 40)])
def test_rows_merged_in_batches_give_the_fit_to_their_window(window, every, digits):
    logits = LOGITS.round(digits)
    ours = rolled(cs.Isotonic(window=window, refit_every=every), logits)
    for row in ROWS:
        end = row - (row - 100) % every
        rows = slice(max(end - (window or end), 0), end)
        assert ours[row] == pytest.approx(cs.Isotonic().fit(logits[rows], OUTCOMES[rows]).predict([logits[row]])[0])
