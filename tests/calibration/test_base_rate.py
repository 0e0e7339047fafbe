import numpy as np
from markets import predictions

import calibrated_sizing as cs

LOGITS, OUTCOMES = predictions(3000, intercept=-0.5)


def rolled(calibrator, logits=LOGITS, outcomes=OUTCOMES):
    return cs.walk_forward(calibrator, logits, outcomes, delay=1)


def test_base_rate_by_hand():
    ours = rolled(cs.BaseRate(window=5, min_history=2), [0] * 8, [1, 1, 0, 0, 0, 0, 0, 1])
    np.testing.assert_allclose(ours, [np.nan, np.nan, 3 / 4, 3 / 5, 3 / 6, 3 / 7, 2 / 7, 1 / 7])
