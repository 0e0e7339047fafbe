import numpy as np
import pandas as pd
import pytest
from markets import market

import calibrated_sizing as cs

FRAME = market(320, skill=1)
SETTINGS = {"horizon": 3, "take_profit": 0.02, "stop_loss": 0.02}


def test_a_bar_at_a_time_equals_a_frame_and_seen_bars_are_ignored():
    pipeline, expected = cs.Pipeline(**SETTINGS), cs.Pipeline(**SETTINGS).update(FRAME)
    steps = [pipeline.step(time, **bar) for time, bar in FRAME.iterrows()]
    pd.testing.assert_frame_equal(pd.DataFrame(steps).iloc[:, :4], expected[list(steps[0]._fields[:4])])
    assert pipeline.step(FRAME.index[5], 100, 1.0) is None
    assert pipeline.update(FRAME).empty


def test_outcomes_can_arrive_later_and_out_of_order():
    pipeline = cs.Pipeline(calibrator=cs.Temperature(min_history=2), rule="fixed")
    for day in range(1, 6):
        assert np.isnan(pipeline.step(f"2024-01-0{day}", 100 + day, 1.0, await_outcome=True).probability)
    for day, outcome in (3, 1), (1, 1), (2, 0):
        pipeline.resolve(f"2024-01-0{day}", outcome)
    assert pipeline.step("2024-01-08", 100, 1.0).probability == pytest.approx(2 / 3)
    with pytest.raises(cs.InputError, match="awaits"):
        pipeline.resolve("2024-01-01", 1)


def test_a_pipeline_for_one_symbol_refuses_a_second():
    pipeline = cs.Pipeline()
    assert len(pipeline.update(FRAME[:9].assign(symbol="SPY"))) == 9
    with pytest.raises(cs.InputError, match="given SPY and TLT; list them in symbols="):
        pipeline.step(FRAME.index[9], 90, 1.0, symbol="TLT")
