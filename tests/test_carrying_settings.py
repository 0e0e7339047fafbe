"""Settings keep their meaning on the way from a config, or a file, to the code that uses them."""

import backtrader as bt
import numpy as np
import pytest
from cerebros import play, sell
from markets import market

import calibrated_sizing as cs

FRAME = market(300, skill=1)
CONFIG = {"prices": FRAME, "signals": FRAME, "calibrators": {"raw": "none"}}


class Shrink:
    def __init__(self, window=20):
        self.window = window

    def fit(self, logits, outcomes):
        pass

    def predict(self, logits):
        return np.full(len(logits), 0.5 + 1 / self.window)


def weights(pipeline, frame=FRAME):
    return pipeline.update(frame)["target_weight"].to_numpy()


WRITTEN = {"model": Shrink, "min_history": 100, "refit_every": 1}


def test_a_written_out_default_that_reaches_your_class_is_pointed_out():
    with pytest.warns(cs.SizingWarning, match="is given window=500; for its own default, 20, delete that key"):
        cs.Pipeline(calibrator=WRITTEN | {"window": 500})


def test_an_auto_window_leaves_your_class_its_own():
    decisions = cs.Pipeline(calibrator=WRITTEN | {"window": "auto"}).update(FRAME)
    assert decisions["probability"].iloc[-1] == pytest.approx(0.5 + 1 / 20)


def test_a_state_file_refuses_your_class_built_another_way(tmp_path):
    cs.Pipeline(calibrator=cs.OwnCalibrator(model=Shrink)).save(tmp_path / "state")
    with pytest.raises(cs.InputError, match=r"was given \[\] and is now given \['window'\]"):
        cs.Pipeline.load(tmp_path / "state", calibrator=cs.OwnCalibrator(model=Shrink, window=500))


def test_a_lone_symbol_does_not_take_another_instruments_costs(tmp_path):
    both = {"A": FRAME, "B": FRAME}
    settings = cs.sizer_settings(
        CONFIG | {"prices": both, "signals": both, "instruments": {"B": {"commission": 0.003}}}
    )
    with pytest.warns(cs.SizingWarning, match="none for asset"):
        unnamed = weights(cs.Pipeline(**settings))
    np.testing.assert_array_equal(unnamed, weights(cs.Pipeline(calibrator="none", warm_up=30)))

    named_late = cs.Pipeline(**settings)
    named_late.update(FRAME[:200].assign(symbol="B"))
    named_late.save(tmp_path / "state")
    expected = weights(cs.Pipeline(calibrator="none", warm_up=30, cost=0.003))[200:]
    np.testing.assert_array_equal(weights(cs.Pipeline.load(tmp_path / "state")), expected)


def test_a_configs_fixed_side_reaches_the_sizer_and_the_pipeline():
    config = CONFIG | {"signals": {"path": FRAME, "side": "long"}}
    settings = cs.sizer_settings(config)
    assert play(FRAME, sell, settings).fills == []
    np.testing.assert_array_equal(weights(cs.Pipeline(**settings)), cs.run(config).decisions["target_weight"])


def test_a_configs_margin_does_not_bind_on_your_own_broker():
    def fills(margin):
        settings = cs.sizer_settings(CONFIG | {"broker": {"margin": margin}})
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.adddata(cs.SignalData(dataname=FRAME))
        return play(cerebro, cs.order_target_weight, settings).fills

    assert fills(5000) == fills(0) != []


def test_a_sweeps_folder_opens_without_its_hidden_list(tmp_path):
    config = CONFIG | {"sweep": {"rules.kelly.fraction": [0.1, 0.2]}}
    cs.sweep(config, tmp_path)
    (tmp_path / ".calibrated-sizing.json").unlink()
    (tmp_path / "best.yaml").write_text("mine")
    with pytest.warns(cs.SizingWarning, match="is kept as earlier-"):
        assert "2 of them saved earlier" in repr(cs.sweep(config, tmp_path))
    assert (tmp_path / "earlier-best.yaml").read_text() == "mine"
