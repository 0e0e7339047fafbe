import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import panel, raw_fixed, run

import calibrated_sizing as cs

DAYS = panel(1, 300)["S00"].index
HAS_SIGNAL = np.arange(300) % 9 % 5 == 0
FRAMES = {name: f.assign(logit=f["logit"].where(HAS_SIGNAL)) for name, f in panel(2, 300, edge=0.4).items()}
ALLOWED = {
    "every_bar": DAYS,
    1: DAYS,
    4: DAYS[::4],
    "signals": DAYS[HAS_SIGNAL],
    "weekly": DAYS[DAYS.day_of_week == 0],
    "monthly": DAYS[(DAYS.day == 1) | (np.arange(300) == 0)],
}


@pytest.mark.parametrize("rebalance", ALLOWED)
def test_orders_are_sent_only_on_the_schedules_bars_and_alike_on_both_engines(rebalance):
    settings = {"rebalance": rebalance, "label": {"horizon": 8}, "broker": {"lot_size": 0}}
    settings |= {"rules": {"kelly": {}, "fixed": {"weight": 0.3}}}
    fast, slow = (run(FRAMES, **settings, engine=engine) for engine in ("fast", "backtrader"))
    np.testing.assert_array_equal(fast.equity, slow.equity)
    assert set(fast.decisions.query("rebalance")["time"]) == set(ALLOWED[rebalance])
    for comparison in fast, slow:
        assert comparison.orders["run"].nunique() == len(comparison.summary)
        for _, orders in comparison.orders.groupby("run"):
            sent = set(orders["time"] - pd.Timedelta(days=1))
            assert sent <= set(ALLOWED[rebalance])
            assert len(sent) > len(ALLOWED[rebalance]) / 8


def test_a_symbol_that_misses_the_periods_first_bar_trades_on_its_own_first():
    frames = FRAMES | {"S01": FRAMES["S01"][DAYS.day_of_week != 0]}
    decisions = run(frames, **raw_fixed(0.3), rebalance="weekly", engine="fast").decisions.query("rebalance")
    assert set(zip(decisions["symbol"], decisions["time"].dt.day_of_week, strict=True)) == {("S00", 0), ("S01", 1)}


def test_the_helper_keeps_to_the_schedule():
    sizing = {"calibrator": "none", "rule": cs.Fixed(weight=0.3), "rebalance": "weekly", "lot_size": 0}
    strategy = play(panel(1, 60)["S00"], cs.order_target_weight, sizing)
    assert np.flatnonzero(list(map(len, strategy.results))).tolist() == list(range(0, 60, 7))


@pytest.mark.parametrize(("given", "message"), [("weeky", "did you mean 'weekly'"), (0, "from 1"), (2.5, "whole")])
def test_a_bad_schedule_is_refused(given, message):
    with pytest.raises(cs.InputError, match=message):
        cs.Pipeline(rebalance=given)
