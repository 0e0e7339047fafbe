"""Each calibrator refit on every row, against a loop over its peer."""

from common import peak_megabytes, predictions, seconds, show
from sklearn.calibration import _TemperatureScaling

import calibrated_sizing as cs

WINDOW, PEER_ROWS = 1000, 200


def ours(calibrator, rows):
    logits, outcomes = predictions(rows)
    return seconds(lambda: cs.walk_forward(calibrator, logits, outcomes, delay=1)) / rows


def loop(fit_and_predict):
    x, y = predictions(WINDOW + PEER_ROWS)
    rows = range(WINDOW, len(x))
    return seconds(lambda: [fit_and_predict(x[i - WINDOW : i], y[i - WINDOW : i], x[i : i + 1]) for i in rows]) / len(
        rows
    )


def main():
    # The bare fitting routine: scikit-learn's public CalibratedClassifierCV adds its own overhead to this.
    temperature = loop(lambda x, y, new: _TemperatureScaling().fit(x, y).predict(new))
    for rows in 5000, 1_000_000:
        show(f"temperature, a row of {rows:,}", ours(cs.Temperature(window=WINDOW), rows), temperature, "scikit-learn")
    short, long = (ours(cs.Temperature(window=window), 1_000_000) for window in (250, 5000))
    show("temperature, window 5,000", long, short, "window 250")
    walk = "cs.walk_forward(cs.Temperature(), *predictions({}), delay=1)"
    before, after = peak_megabytes(walk.format(200), walk.format(1_000_000))
    print(f"walk_forward on a million rows, inputs included: {after - before} MB beyond the imports")


if __name__ == "__main__":
    main()
