import numpy as np
import pytest
from cerebros import buy, play
from markets import market, typed
from scipy.special import expit
from sizes import traced

import calibrated_sizing as cs

CAPPED = """
class Capped:
    def __init__(self, cap):
        self.cap = cap

    def size(self, signal):
        return min(2 * signal.probability - 1, self.cap)
"""


def test_fitted_rules_see_only_resolved_signals_on_their_own_side():
    class Spy:
        def fit(self, probabilities, returns):
            self.last = probabilities[-1] + returns[-1]

        def size(self, signal):
            return self.last

    frame = market(120)
    rows = traced(frame, calibrator="none", rule=cs.OwnRule(model=Spy, refit_every=1), horizon=3)
    resolved = frame.iloc[-5]
    payoff = np.sign(resolved["logit"]) * (frame["open"].iloc[-1] / frame["open"].iloc[-4] - 1)
    assert abs(rows["size"][-1]) == pytest.approx(expit(abs(resolved["logit"])) + payoff)
    cs.check_rule(Spy)


def test_a_users_rule_in_yaml_and_in_the_sizer(tmp_path):
    (tmp_path / "my_rules.py").write_text(CAPPED)
    frame = typed([[100] * 4 + [logit] for logit in cs.to_logit([0.9, 0.45, 0.5])])
    frame.to_csv(tmp_path / "p.csv")
    rules = "{mine: {type: 'my_rules.py:Capped', cap: 0.2}}"
    text = f"{{prices: p.csv, signals: p.csv, calibrators: {{raw: none}}, rules: {rules}}}"
    (tmp_path / "c.yaml").write_text(text)
    comparison = cs.run(tmp_path / "c.yaml")
    assert comparison.decisions["target_weight"].tolist() == pytest.approx([0.2, -0.1, 0])
    assert play(frame, {0: buy}, {"calibrator": "none", "rule": comparison.config.rules["mine"]}).fills == [20]
    with pytest.raises(cs.InputError, match="size gave -1"):
        cs.run(tmp_path / "c.yaml", {"rules.mine.cap": -1})
