from functools import partial

import backtrader as bt
import pandas as pd
import pytest
from cerebros import RAW_FIXED, LiveData, cerebro_for, play
from markets import market

import calibrated_sizing as cs

FRAME = market(320, skill=1)
SETTINGS = {"horizon": 3, "take_profit": 0.02, "stop_loss": 0.02}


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
