import numpy as np
import pytest
from markets import predictions
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit
from sklearn.calibration import _TemperatureScaling

import calibrated_sizing as cs


def scikit_learn(logits, outcomes, new):
    return _TemperatureScaling().fit(logits, outcomes.astype(int)).predict(np.atleast_1d(new))[:, 1]


def test_class_logits_at_temperatures_one_and_two():
    assert cs.Uncalibrated().fit([[1, 3]], [1]).predict([[1, 3]]) == pytest.approx(0.881, abs=5e-4)
    calibration = cs.Temperature().fit([[1, 3]] * 1000, [1] * 731 + [0] * 269)
    assert calibration.temperature == pytest.approx(2, abs=2e-3)
    assert calibration.predict([[1, 3]]) == pytest.approx(0.731)


def test_one_fit_uses_every_row_whatever_the_window():
    logits, outcomes = predictions(3000)
    ours = cs.Temperature(window=100).fit(logits, outcomes).predict(logits[:9])
    assert ours == pytest.approx(scikit_learn(logits, outcomes, logits[:9]), abs=1e-7)


@pytest.mark.parametrize(("window", "delay"), [(250, 1), (1000, 6)])
def test_rolling_fit_matches_scikit_learn_after_a_million_rows(window, delay):
    logits, outcomes = predictions(1_000_000)
    ours = cs.walk_forward(cs.Temperature(window=window), logits, outcomes, delay=delay)
    assert np.isnan(ours).sum() == 99 + delay
    for row in [99 + delay, 200, *range(999_960, 1_000_000)]:
        known = slice(max(row - delay + 1 - window, 0), row - delay + 1)
        assert ours[row] == pytest.approx(scikit_learn(logits[known], outcomes[known], logits[row])[0], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_wild_logits_pass_through_the_window_without_a_trace(seed):
    logits, outcomes = predictions(3000, seed)
    rng = np.random.default_rng(seed)
    logits[rng.integers(0, 3000, 12)] *= 10.0 ** rng.integers(1, 9, 12)
    ours = cs.walk_forward(cs.Temperature(window=200), logits, outcomes, delay=1)
    for row in range(200, 3000, 23):
        margins = (2 * outcomes[row - 200 : row] - 1) * logits[row - 200 : row]
        best = minimize_scalar(
            lambda slope, m=margins: -log_expit(slope * m).sum(), bounds=(0, 5), options={"xatol": 1e-13}
        )
        if abs(logits[row]) < 10:
            assert ours[row] == pytest.approx(expit(best.x * logits[row]), abs=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_logits_does_not_matter(scale):
    logits, outcomes = predictions(2000)
    plain, scaled = (cs.walk_forward(cs.Temperature(), x, outcomes, delay=1) for x in (logits, logits * scale))
    np.testing.assert_allclose(scaled, plain, atol=1e-7)


def test_a_model_that_is_wrong_is_not_reversed():
    logits, outcomes = predictions(2000, slope=-0.5)
    calibration = cs.Temperature().fit(logits, outcomes)
    assert calibration.predict([-5, 5]).tolist() == [0.5, 0.5]
    assert 1e6 < calibration.temperature < np.inf


def test_probabilities_of_zero_and_one_are_accepted():
    logits = cs.to_logit([0, 1, 1, 0, 0.7, 0.2] * 30)
    probabilities = cs.Temperature().fit(logits, [0, 1, 0, 0, 1, 0] * 30).predict([*logits[:2], np.inf])
    assert probabilities[1:] == pytest.approx([1 - probabilities[0]] * 2)
    assert probabilities[1] == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cs.Temperature(window=0), "window: it is 0; use a whole number from 5"),
        (lambda: cs.Temperature(250), "name each setting"),
        (lambda: cs.Temperature(windw=9), "unknown key 'windw'; did you mean 'window'"),
        (lambda: cs.walk_forward(cs.Temperature(), [1], [1], delay=0), "delay is 0"),
        (lambda: cs.Temperature().fit([1, 2], [1]), "2 logits and 1 outcomes"),
        (lambda: cs.Temperature().fit([1, 2], [1, -1]), "outcomes: row 1 is -1"),
        (lambda: cs.Temperature().fit([], []), "nothing to fit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(cs.InputError, match=message):
        call()
