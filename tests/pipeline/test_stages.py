import numpy as np
import pytest
from markets import market, panel, run, stacked
from sizes import traced

import calibrated_sizing as cs


def test_pooled_symbols_learn_from_each_other():
    frames = {"old": market(300), "new": market(300, 1)[250:]}
    apart, pooled = (run(frames, pooled=choice, calibrators={"t": "temperature"}).decisions for choice in (False, True))
    assert apart.query("symbol == 'new'")["probability"].isna().all()
    assert pooled.query("symbol == 'new'")["probability"].notna().all()


def test_a_pooled_duplicate_is_not_new_evidence():
    frame, settings = market(2500), {"pooled": True, "calibrators": {"t": {"type": "temperature", "window": None}}}
    one, three = (
        run(dict.fromkeys(names, frame), **settings).decisions["uncertainty"].iloc[-1] for names in ("A", "ABC")
    )
    assert three == pytest.approx(one, rel=0.1)


@pytest.mark.parametrize(("fill", "first"), [("next_open", 105), ("close", 104)])
def test_the_delay_follows_from_the_label(fill, first):
    rows = traced(market(), horizon=5, fill=fill)
    assert np.flatnonzero(~np.isnan(rows["probability"]))[0] == first


def test_the_pipeline_calibrates_on_the_tradable_move():
    frame = market()
    rose = frame["open"].shift(-4) > frame["open"].shift(-1)
    expected = cs.walk_forward(cs.Temperature(window=2500 * 3), frame["logit"], rose, delay=4)
    np.testing.assert_array_equal(traced(frame, horizon=3)["probability"], expected)


@pytest.mark.parametrize(("symbols", "pooled", "span"), [(1, None, 200), (10, None, 200), (10, True, 20)])
def test_a_window_spans_the_same_time_for_any_number_of_symbols_unless_pooled_is_given(symbols, pooled, span):
    def last_temperature(flipped):
        frames = panel(symbols, 400, edge=0.5)
        for frame in frames.values():
            frame.loc[frame.index[flipped], "logit"] *= -1
        pipeline = cs.Pipeline(list(frames), calibrator=cs.Temperature(window=200), pooled=pooled)
        return pipeline.update(stacked(frames))["temperature"].iloc[-1]

    oldest = 398 - span  # the last two signals are still open
    assert last_temperature([oldest - 1]) == pytest.approx(last_temperature([]), rel=1e-6)
    assert last_temperature([oldest]) != pytest.approx(last_temperature([]), rel=1e-5)
