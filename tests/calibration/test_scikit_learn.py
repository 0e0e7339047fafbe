"""Calibrators keep the conventions of scikit-learn that a frozen object can, and say so where they cannot."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import calibrated_sizing as cs
from calibrated_sizing.calibration import CALIBRATORS

RNG = np.random.default_rng(0)
X = RNG.normal(0, 2, (600, 1))
Y = (RNG.random(600) < expit(X[:, 0] / 2 + 0.3)).astype(int)


class Shrunk:
    def __init__(self, factor=1.0, window=7):
        self.factor, self.window = factor, window

    def fit(self, logits, outcomes):
        pass

    def predict(self, logits):
        return expit(self.factor * logits / self.window)


EXAMPLES = [
    *(kind(min_history=20) for kind in CALIBRATORS),
    cs.Platt(half_life=50),
    cs.Isotonic(window=None),
    cs.OwnCalibrator(model=Shrunk, factor=0.5),
    cs.OwnCalibrator(model=Shrunk, window=30),
    cs.OwnCalibrator(model=Shrunk(0.5)),
]
every_calibrator = pytest.mark.parametrize("calibrator", EXAMPLES, ids=lambda calibrator: type(calibrator).__name__)


@every_calibrator
def test_a_clone_and_a_copy_from_params_behave_as_the_original(calibrator):
    expected = cs.walk_forward(calibrator, X, Y, delay=1)
    for copy in clone(calibrator), type(calibrator)(**calibrator.get_params()):
        assert copy is not calibrator
        assert type(copy) is type(calibrator)
        assert copy.get_params() == calibrator.get_params()
        np.testing.assert_array_equal(cs.walk_forward(copy, X, Y, delay=1), expected)


def test_params_include_the_defaults():
    assert cs.Platt(window=50).get_params() == {"min_history": 100, "window": 50, "refit_every": 1, "half_life": None}


@every_calibrator
def test_predict_proba_has_a_column_for_each_class(calibrator):
    fitted = calibrator.fit(X, Y)
    wins = calibrator.fit(X[:, 0], Y).predict(X[:, 0])
    assert fitted.classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(fitted.predict(X), wins)
    np.testing.assert_array_equal(fitted.predict_proba(X), np.column_stack([1 - wins, wins]))


def test_platt_is_an_unpenalised_logistic_regression():
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(X, Y)
    ours = cs.Platt().fit(pd.DataFrame(X), pd.DataFrame(Y))
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_many_classes_can_be_scored_by_scikit_learn():
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 3, (500, 4))
    classes = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    fitted, raw = cs.Temperature().fit(logits, classes), cs.Uncalibrated().fit(logits, classes)
    assert fitted.classes_.tolist() == [0, 1, 2, 3]
    assert log_loss(classes, fitted.predict_proba(logits)) < log_loss(classes, raw.predict_proba(logits))


def test_a_missing_logit_has_no_probability_in_either_column():
    assert np.isnan(cs.Platt().fit(X, Y).predict_proba([[np.nan], [1.0]])).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_predicting_from_the_settings_names_the_fix(method):
    calibrator = cs.Platt()
    calibrator.fit(X, Y)
    with pytest.raises(cs.InputError, match=rf"fitted = calibrator.fit\(X, y\), then fitted.{method}\(X\)"):
        getattr(calibrator, method)(X)


def test_set_params_is_refused_rather_than_ignored():
    with pytest.raises(cs.InputError, match=r"make another with Platt\("):
        cs.Platt().set_params(window=50)


def test_scikit_learn_is_not_imported():
    script = (
        "import sys, calibrated_sizing as cs; calibrator = cs.BaseRate(); calibrator.get_params();"
        "calibrator.fit([1], [1]).predict_proba([1]); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
