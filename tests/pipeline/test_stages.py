import numpy as np
import pytest
from markets import market, run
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
    expected = cs.walk_forward(cs.Temperature(), frame["logit"], rose, delay=4)
    np.testing.assert_array_equal(traced(frame, horizon=3)["probability"], expected)
