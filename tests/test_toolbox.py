import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import SHARED, market, needs_shared, predictions, run, typed
from scipy.special import expit, softmax
from sklearn.calibration import _TemperatureScaling
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from venn_abers import VennAbers

import calibrated_sizing as cs

LOGITS, OUTCOMES = predictions(3000, intercept=-0.5)
ROWS = range(400, 3000, 67)


def rolled(calibrator, logits=LOGITS, outcomes=OUTCOMES):
    return cs.walk_forward(calibrator, logits, outcomes, delay=1)


def logistic(features, outcomes, new, **fit):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(features, outcomes, **fit)
    return model.predict_proba([new])[0, 1], model.coef_[0]


@pytest.mark.parametrize("digits", [1, 9], ids=["tied", "distinct"])
def test_isotonic_matches_scikit_learn_short_of_certainty(digits):
    logits = LOGITS.round(digits)
    ours = rolled(cs.Isotonic(window=400), logits)
    for row in ROWS:
        fit = IsotonicRegression(out_of_bounds="clip").fit(logits[row - 400 : row], OUTCOMES[row - 400 : row])
        inner = fit.X_thresholds_[(fit.y_thresholds_ > 0) & (fit.y_thresholds_ < 1)]
        if inner[0] <= logits[row] <= inner[-1]:
            assert ours[row] == pytest.approx(fit.predict([logits[row]])[0])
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


def test_base_rate_by_hand():
    ours = rolled(cs.BaseRate(window=5, min_history=2), [0] * 8, [1, 1, 0, 0, 0, 0, 0, 1])
    np.testing.assert_allclose(ours, [np.nan, np.nan, 3 / 4, 3 / 5, 3 / 6, 3 / 7, 2 / 7, 1 / 7])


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


def test_three_classes_reach_a_position():
    frame = market(500, skill=1).assign(up=lambda f: f["logit"] + 1, flat=0.5, down=1.0)
    moves = frame["open"].pct_change().shift(-2)
    classes = np.sign(moves.where(moves.abs() >= 0.004, 0)) + 1
    settings = {"label": {"flat": 0.004}, "signals": {"logit": ["down", "flat", "up"]}}
    decisions = run(frame, **settings).decisions.set_index("run")
    logits = frame[["down", "flat", "up"]]
    expected = {
        "raw": softmax(logits, axis=1),
        "temperature": cs.walk_forward(cs.Temperature(), logits, classes, delay=2),
    }
    for name, chances in expected.items():
        rows = decisions.loc[f"{name}/kelly"]
        np.testing.assert_allclose(rows["probability"], chances @ [0, 0.5, 1], atol=1e-7)
        assert (rows["target_weight"] * rows["logit"]).min() == 0 < rows["target_weight"].max()
    lines = frame.assign(volume=frame["up"], openinterest=0.5)
    sized = play(lines, {}, {"logit": lambda data: (1, 0.5, data.volume[0]), "classes": 3, "flat": 0.004})
    np.testing.assert_allclose(sized.analyzers.decisions.get_analysis()["probability"], rows["probability"])
    with pytest.raises(cs.InputError, match="need the label's `flat`"):
        run(frame, signals=settings["signals"])


def test_an_ensemble_is_a_weighted_mean_over_the_models_present():
    frame = market(200).assign(other=[np.nan] + [2.0] * 199)
    logits = run(frame, signals={"ensemble": {"logit": 3, "other": 1}}, calibrators={"t": "temperature"}).decisions[
        "logit"
    ]
    np.testing.assert_allclose(logits, [frame["logit"].iloc[0], *(0.75 * frame["logit"][1:] + 0.5)])


OWN = """
import numpy as np

class Binned:
    def __init__(self, prior):
        self.prior = prior

    def fit(self, logits, outcomes):
        halves = outcomes[logits <= 0], outcomes[logits > 0]
        self.rates = [(half.sum() + self.prior) / (len(half) + 2 * self.prior) for half in halves]

    def predict(self, logits):
        return np.where(logits > 0, self.rates[1], self.rates[0])
"""


def test_a_users_calibrator_in_yaml(tmp_path):
    (tmp_path / "mine.py").write_text(OWN)
    settings, frame = {"type": f"{tmp_path}/mine.py:Binned", "prior": 2, "window": 100}, market(200)
    cs.check_calibrator(settings)
    past = frame.assign(rose=frame["open"].pct_change().shift(-2) > 0)[98:198]
    half = past["rose"][(past["logit"] > 0) == (frame["logit"].iloc[-1] > 0)]
    assert run(frame, calibrators={"mine": settings}).decisions["probability"].iloc[-1] == (half.sum() + 2) / (
        len(half) + 4
    )
    with pytest.raises(cs.InputError, match="missing a required argument: 'prior'"):
        run(frame, calibrators={"mine": settings["type"]})


def test_the_conformance_check_catches_a_leak_and_a_bad_range():
    class Hoarder:
        seen = []  # noqa: RUF012

        def fit(self, logits, outcomes):
            self.seen.append(outcomes[-1])

        def predict(self, logits):
            return [np.mean(self.seen)]

    with pytest.raises(AssertionError, match="change the past"):
        cs.check_calibrator(Hoarder)
    Hoarder.predict = lambda self, logits: logits + 9
    with pytest.raises(cs.InputError, match="one probability from 0 to 1"):
        cs.check_calibrator(Hoarder)
    cs.check_calibrator(IsotonicRegression(out_of_bounds="clip"))
