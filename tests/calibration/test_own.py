import pytest
from markets import market, run

import calibrated_sizing as cs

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
