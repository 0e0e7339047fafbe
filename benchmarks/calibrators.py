"""Each calibrator refit on every row, against a loop over its peer."""

import numpy as np
from common import peak_megabytes, predictions, seconds, show
from scipy.special import expit
from sklearn.calibration import _SigmoidCalibration, _TemperatureScaling
from sklearn.dummy import DummyClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from venn_abers import VennAbers

import calibrated_sizing as cs

WINDOW, PEER_ROWS = 1000, 200


def ours(calibrator, rows, make=predictions):
    logits, outcomes = make(rows)
    return seconds(lambda: cs.walk_forward(calibrator, logits, outcomes, delay=1)) / rows


def loop(fit_and_predict, make=predictions):
    x, y = make(WINDOW + PEER_ROWS)
    rows = range(WINDOW, len(x))
    return seconds(lambda: [fit_and_predict(x[i - WINDOW : i], y[i - WINDOW : i], x[i : i + 1]) for i in rows]) / len(
        rows
    )


def temperature(x, y, new):
    """The bare fitting routine: scikit-learn's public CalibratedClassifierCV adds its own overhead to this."""
    return _TemperatureScaling().fit(x, y).predict(new)


def platt(x, y, new):
    return _SigmoidCalibration().fit(x, y).predict(new)


def regression(features):
    return lambda x, y, new: LogisticRegression(C=np.inf).fit(features(x), y).predict_proba(features(new))


def isotonic(x, y, new):
    return IsotonicRegression(out_of_bounds="clip").fit(x, y).predict(new)


def venn_abers(x, y, new):
    peer = VennAbers()
    peer.fit(expit(np.c_[-x, x]), y)
    return peer.predict_proba(expit(np.c_[-new, new]))


def three_classes(rows):
    logits = np.random.default_rng(1).normal(0, 2, (rows, 3))
    return logits, (logits / 3 + np.random.default_rng(2).gumbel(size=logits.shape)).argmax(axis=1)


def main():
    scaling = loop(temperature), "scikit-learn"
    peers = {
        cs.Temperature(window=WINDOW): scaling,
        cs.Platt(window=WINDOW): (min(loop(platt), loop(regression(lambda x: x[:, None]))), "scikit-learn"),
        cs.Beta(window=WINDOW): (loop(regression(lambda x: np.logaddexp(0, np.c_[-x, x]))), "scikit-learn"),
        cs.Isotonic(window=WINDOW): (loop(isotonic), "scikit-learn"),
        cs.VennAbers(window=WINDOW): (loop(venn_abers), "venn-abers"),
        cs.BaseRate(window=WINDOW): (
            loop(lambda x, y, new: DummyClassifier().fit(x, y).predict_proba(new)),
            "scikit-learn",
        ),
        cs.Adaptive(): (scaling[0], "scikit-learn temperature"),
    }
    for calibrator, peer in peers.items():
        for rows in 5000, 500_000:
            show(f"{calibrator.type}, a row of {rows:,}", ours(calibrator, rows), *peer)
    softmax = ours(cs.Temperature(window=WINDOW), 500_000, three_classes), loop(temperature, three_classes)
    show("three-class temperature, a row of 500,000", *softmax, "scikit-learn")
    short, long = (ours(cs.Temperature(window=window), 1_000_000) for window in (250, 5000))
    show("temperature, window 5,000", long, short, "window 250")
    walk = "cs.walk_forward(cs.Temperature(), *predictions({}), delay=1)"
    before, after = peak_megabytes(walk.format(200), walk.format(1_000_000))
    print(f"walk_forward on a million rows, inputs included: {after - before} MB beyond the imports")


if __name__ == "__main__":
    main()
