import subprocess
import sys
import time
from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from cerebros import RAW_FIXED, LiveData, cerebro_for, play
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


def test_stopping_at_every_bar_changes_nothing(tmp_path):
    path, parts = tmp_path / "state", []
    cs.Pipeline(**SETTINGS).save(path)
    for end in range(1, len(FRAME) + 1):
        pipeline = cs.Pipeline.load(path)
        parts.append(pipeline.update(FRAME[max(end - 3, 0) : end]))
        pipeline.save(path)
    pd.testing.assert_frame_equal(
        pd.concat(parts, ignore_index=True), cs.Pipeline(**SETTINGS).update(FRAME), check_exact=True
    )


def ask_for_a_bracket(strategy):
    price = strategy.data.close[0]
    if strategy.data.datetime.date() > FRAME.index[60].date() and strategy.data.datetime.date().day % 3:
        strategy.buy_bracket(exectype=bt.Order.Limit, price=price / 2, stopprice=price * 0.49, limitprice=price * 0.52)


@pytest.mark.parametrize("stop", [30, 200])
@pytest.mark.parametrize(
    ("sizing", "script"), [(SETTINGS, {}), ({"side": "long"}, ask_for_a_bracket)], ids=["label", "bracket"]
)
def test_a_resumed_backtest_decides_as_an_unbroken_one(stop, sizing, script, tmp_path):
    def decisions(frame, **state):
        return play(frame, script, sizing | state).analyzers.decisions.get_analysis()

    parts = [decisions(frame, state=tmp_path / "state") for frame in (FRAME[:stop], FRAME[stop - 9 :])]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), decisions(FRAME), check_exact=True)
    assert parts[1]["probability"].notna().any()


@pytest.mark.parametrize("own_strategy", [True, False])
def test_nothing_is_traded_in_a_backfill_or_on_seen_bars(own_strategy, tmp_path):
    def first_order(feed, **state):
        cerebro = cerebro_for(FRAME[:40], feed=feed)
        if own_strategy:
            play(cerebro, cs.order_target_weight, RAW_FIXED | state)
        else:
            cerebro.addstrategy(cs.CalibratedStrategy, **RAW_FIXED, **state)
            cerebro.run()
        return bt.num2date(cerebro.broker.orders[0].created.dt)

    assert first_order(partial(LiveData, backfill=20)) == FRAME.index[20]
    warmed = cs.Pipeline(**RAW_FIXED)
    warmed.update(FRAME[:30])
    warmed.save(tmp_path / "state")
    assert first_order(LiveData, state=tmp_path / "state") == FRAME.index[30]


def test_outcomes_can_arrive_later_and_out_of_order():
    pipeline = cs.Pipeline(calibrator=cs.Temperature(min_history=2), rule="fixed")
    for day in range(1, 6):
        assert np.isnan(pipeline.step(f"2024-01-0{day}", 100 + day, 1.0, await_outcome=True).probability)
    for day, outcome in (3, 1), (1, 1), (2, 0):
        pipeline.resolve(f"2024-01-0{day}", outcome)
    assert pipeline.step("2024-01-08", 100, 1.0).probability == pytest.approx(2 / 3)
    with pytest.raises(cs.InputError, match="awaits"):
        pipeline.resolve("2024-01-01", 1)


@pytest.mark.parametrize("damage", ["cut", "flipped", "text", "empty", "settings"])
def test_a_bad_file_is_refused_and_left_alone(damage, tmp_path):
    path, pipeline = tmp_path / "state", cs.Pipeline(horizon=2 if damage == "settings" else 1)
    pipeline.update(FRAME)
    pipeline.save(path)
    whole = path.read_bytes()
    middle = whole.index(FRAME["logit"].to_numpy()[200].tobytes())
    flipped = whole[:middle] + b"12345678" + whole[middle + 8 :]
    content = {"cut": whole[:-99], "flipped": flipped, "text": b"notes", "empty": b"", "settings": whole}[damage]
    path.write_bytes(content)
    message = "horizon was 2 and is now 1" if damage == "settings" else "not a whole state file"
    for attempt in (
        partial(cs.Pipeline.load, path, horizon=1),
        partial(play, FRAME, {}, {"state": path}),
        partial(cs.Pipeline().save, path),
    ):
        with pytest.raises(cs.InputError, match=message):
            attempt()
    assert path.read_bytes() == content


SAVING_FOREVER = """
import sys, calibrated_sizing as cs
pipeline = cs.Pipeline.load(sys.argv[1])
print(flush=True)
while True:
    pipeline.save(sys.argv[1])
"""


def test_killing_a_process_as_it_saves_loses_nothing(tmp_path):
    pipeline = cs.Pipeline()
    pipeline.update(FRAME[:300])
    pipeline.save(tmp_path / "state")
    expected = pipeline.update(FRAME)
    for pause in 0.02, 0.05, 0.11:
        with subprocess.Popen(
            [sys.executable, "-c", SAVING_FOREVER, tmp_path / "state"], stdout=subprocess.PIPE
        ) as saver:
            assert saver.stdout.readline()
            time.sleep(pause)
            saver.kill()
        pd.testing.assert_frame_equal(cs.Pipeline.load(tmp_path / "state").update(FRAME), expected)


def test_a_pipeline_for_one_symbol_refuses_a_second():
    pipeline = cs.Pipeline()
    assert len(pipeline.update(FRAME[:9].assign(symbol="SPY"))) == 9
    with pytest.raises(cs.InputError, match="given SPY and TLT; list them in symbols="):
        pipeline.step(FRAME.index[9], 90, 1.0, symbol="TLT")
