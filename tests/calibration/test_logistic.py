import numpy as np
import pandas as pd
import pytest
from markets import SHARED, needs_shared, predictions
from scipy.special import expit
from sklearn.calibration import _TemperatureScaling
from sklearn.linear_model import LogisticRegression

import calibrated_sizing as cs

LOGITS, OUTCOMES = predictions(3000, intercept=-0.5)
ROWS = range(400, 3000, 67)


def test_platt_matches_scikit_learn():
    logits, outcomes = predictions(50_000, intercept=-1)
    ours = cs.walk_forward(cs.Platt(window=400), logits, outcomes, delay=1)
    for row in range(400, 50_000, 1999):
        fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
        fit.fit(logits[row - 400 : row, None], outcomes[row - 400 : row])
        assert ours[row] == pytest.approx(fit.predict_proba([[logits[row]]])[0, 1], abs=1e-6)


def test_platt_gives_the_base_rate_to_a_model_that_is_wrong():
    logits, outcomes = predictions(900, slope=-1, intercept=-1)
    assert cs.Platt().fit(logits, outcomes).predict([-3, 3]) == pytest.approx([outcomes.mean()] * 2)


def rolled(calibrator, logits=LOGITS, outcomes=OUTCOMES):
    return cs.walk_forward(calibrator, logits, outcomes, delay=1)


def logistic(features, outcomes, new, **fit):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(features, outcomes, **fit)
    return model.predict_proba([new])[0, 1], model.coef_[0]


def test_beta_matches_a_regression_on_its_features():
    ours, features, checked = rolled(cs.Beta(window=400)), np.log(expit(np.c_[LOGITS, -LOGITS])) * [1, -1], 0
    for row in ROWS:
        expected, slopes = logistic(features[row - 400 : row], OUTCOMES[row - 400 : row], features[row])
        if slopes.min() > 0:
            checked += 1
            assert ours[row] == pytest.approx(expected, abs=1e-6)
    assert checked > 20


def test_forgetting_and_expanding_windows_match_scikit_learn():
    fading, growing = rolled(cs.Platt(half_life=80)), rolled(cs.Platt(window=None))
    for row in ROWS:
        known = LOGITS[:row, None], OUTCOMES[:row], [LOGITS[row]]
        assert fading[row] == pytest.approx(
            logistic(*known, sample_weight=0.5 ** (np.arange(row)[::-1] / 80))[0], abs=1e-6
        )
        assert growing[row] == pytest.approx(logistic(*known)[0], abs=1e-6)


@pytest.mark.parametrize("kind", [cs.Temperature, cs.Isotonic])
def test_a_fit_is_kept_until_the_next_is_due(kind):
    expected = kind().fit(LOGITS[900:1100], OUTCOMES[900:1100]).predict(LOGITS[1100:1150])
    np.testing.assert_allclose(rolled(kind(window=200, refit_every=50))[1100:1150], expected, atol=1e-7)
    cs.check_calibrator(kind(window=50, refit_every=11))


def assert_matches_multiclass(logits, classes):
    ours = rolled(cs.Temperature(window=400), logits, classes)
    for row in range(400, len(logits), 131):
        peer = _TemperatureScaling().fit(logits[row - 400 : row], classes[row - 400 : row])
        assert ours[row] == pytest.approx(peer.predict(logits[row : row + 1])[0], abs=1e-6)


@pytest.mark.parametrize("count", [3, 6])
def test_softmax_temperature_matches_scikit_learn(count):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (6000, count))
    assert_matches_multiclass(logits, (logits / 3 + rng.gumbel(size=logits.shape)).argmax(axis=1))
    assert 0.7 < cs.Temperature().fit(logits[:99], logits[:99].argmax(axis=1)).predict(logits).max(axis=1).mean() < 1


@needs_shared
def test_softmax_temperature_on_football_odds():
    odds = pd.read_csv(SHARED / "forecasts/premier_league_odds.csv").dropna(subset="B365H")
    assert_matches_multiclass(
        -np.log(odds[["B365A", "B365D", "B365H"]].to_numpy()), odds["FTR"].map("ADH".index).to_numpy()
    )
