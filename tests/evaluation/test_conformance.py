import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

import calibrated_sizing as cs


def test_the_conformance_check_catches_a_rule_that_remembers_other_runs():
    class Counting:
        calls = 0

        def size(self, signal):
            Counting.calls += 1
            return 1 / Counting.calls

    with pytest.raises(AssertionError, match="change the past"):
        cs.check_rule(Counting)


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
