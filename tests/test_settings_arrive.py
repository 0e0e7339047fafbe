"""A setting means the same wherever it is given, and reaches the code that needs it."""

import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import market, raw_fixed, run

import calibrated_sizing as cs

FRAME = market(400, skill=0.6)
COSTLY = {
    "prices": FRAME,
    "signals": FRAME,
    "calibrators": {"t": "temperature"},
    "limits": {"max_weight": 50},
    "broker": {"commission": 0.0006, "slippage": 0.0003, "fee_per_unit": 0.01},
    "engine": "fast",
}
MINE = """
import backtrader as bt
import numpy as np

import calibrated_sizing as cs

class Following(bt.Strategy):
    def next(self):
        cs.order_target_weight(self)

class Telling:
    '''Its probability spells out the window that it was given, and then the rows that it was fitted on.'''

    def __init__(self, window=7):
        self.window = window

    def fit(self, logits, outcomes):
        self.rows = len(logits)

    def predict(self, logits):
        return np.full(len(logits), self.window / 1e3 + self.rows / 1e6)

class Constant:
    def __init__(self, model=0.9):
        self.weight = model

    def size(self, signal):
        return self.weight
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def test_each_variant_of_a_users_strategy_gets_its_own_limit(mine):
    frame = market(300, skill=-0.3)
    config = {"prices": frame, "signals": frame, "strategy": f"{mine}:Following"} | raw_fixed(0.8)
    table = cs.sweep(config | {"sweep": {"limits.max_drawdown": [0.03, 0.8]}}, jobs=1).table
    alone = {limit: cs.run(config, {"limits.max_drawdown": limit}).summary["pnl"].item() for limit in (0.03, 0.8)}
    assert table.set_index("limits.max_drawdown")["pnl"].to_dict() == alone
    assert alone[0.8] < -10_000 < -3500 < alone[0.03]


@pytest.fixture(scope="module")
def costly_weights():
    weights = cs.run(COSTLY).decisions["target_weight"]
    assert (weights - cs.run(COSTLY | {"broker": {}}).decisions["target_weight"]).abs().max() > 0.5
    return weights


def test_a_configs_costs_reach_a_pipeline(costly_weights):
    decisions = cs.Pipeline(**cs.sizer_settings(COSTLY)).update(FRAME)
    np.testing.assert_array_equal(decisions["target_weight"], costly_weights)


def test_a_configs_costs_reach_the_sizer(costly_weights):
    decisions = play(FRAME, {}, cs.sizer_settings(COSTLY)).analyzers.decisions.get_analysis()
    np.testing.assert_array_equal(decisions["target_weight"], costly_weights)


def test_a_configs_costs_survive_a_restart(costly_weights, tmp_path):
    pipeline = cs.Pipeline(**cs.sizer_settings(COSTLY))
    pipeline.update(FRAME[:250])
    pipeline.save(tmp_path / "state")
    decisions = cs.Pipeline.load(tmp_path / "state").update(FRAME)
    np.testing.assert_array_equal(decisions["target_weight"], costly_weights[250:])


def test_a_subclass_is_never_loaded_as_its_parent(tmp_path):
    class Cooler(cs.Platt):
        pass

    pipeline = cs.Pipeline(calibrator=Cooler())
    pipeline.update(FRAME[:250])
    pipeline.save(tmp_path / "state")
    with pytest.raises(cs.InputError, match="pass calibrator= again"):
        cs.Pipeline.load(tmp_path / "state")
    with pytest.raises(cs.InputError, match=r"calibrator was .*Cooler"):
        cs.Pipeline.load(tmp_path / "state", calibrator=cs.Platt())
    loaded = cs.Pipeline.load(tmp_path / "state", calibrator=Cooler())
    assert type(loaded.settings.calibrator) is Cooler
    pd.testing.assert_frame_equal(loaded.update(FRAME), pipeline.update(FRAME), check_exact=True)


@pytest.mark.parametrize(("keys", "probability"), [({"window": 120}, 0.120120), ({}, 0.007394)], ids=["given", "left"])
def test_a_users_class_gets_keys_that_we_also_use_and_again_from_the_saved_config(keys, probability, mine, tmp_path):
    FRAME.to_csv(tmp_path / "m.csv")
    calibrator, rule = {"type": f"{mine}:Telling"} | keys, {"type": f"{mine}:Constant", "model": 0.35}
    first = run(tmp_path / "m.csv", calibrators={"c": calibrator}, rules={"r": rule}, engine="fast")
    first.save(tmp_path / "out")
    for comparison in first, cs.run(tmp_path / "out/config.yaml"):
        last = comparison.decisions.iloc[-1]
        assert (last["probability"], last["target_weight"]) == pytest.approx((probability, -0.35), abs=1e-12)


@pytest.mark.parametrize(
    "learn",
    [
        lambda frame: cs.Pipeline().update(frame),
        lambda frame: run(frame, **raw_fixed(), signals={"outcome": "outcome", "resolved_at": "resolved_at"}),
    ],
    ids=["Pipeline", "run"],
)
def test_an_outcome_must_come_after_its_signal(learn):
    frame = FRAME[:9].assign(outcome=1.0, resolved_at=FRAME.index[1:10])
    learn(frame)
    frame.loc["2010-01-06", "resolved_at"] = pd.Timestamp("2010-01-06")
    with pytest.raises(cs.InputError, match=r"resolved_at is 2010-01-06.*, which is not after its signal"):
        learn(frame)
