import numpy as np
import pandas as pd
import pytest
from cerebros import Targeting, buy, cerebro_for, play
from markets import FREE, market, raw_fixed, run, typed

import calibrated_sizing as cs

FRAME = market(300, skill=1)
CONFIG = {
    "prices": FRAME,
    "signals": FRAME,
    "label": {"horizon": 3},
    "broker": {"fill": "next_close"},
    **raw_fixed(0.5),
}


def test_labels_run_from_the_next_close():
    labels = cs.label_trades(FRAME, horizon=3, fill="next_close")
    np.testing.assert_allclose(labels["move"], FRAME["close"].pct_change(3).shift(-4), atol=1e-12)
    assert labels["resolved_at"][:-4].tolist() == FRAME.index[4:].tolist()


def test_barriers_are_checked_at_closes():
    rows = [[100, 100, 100, 100], [90, 120, 80, 100], [100, 120, 80, 101], [101, 120, 80, 105], [105, 105, 105, 105]]
    frame = typed(rows, ("open", "high", "low", "close"))
    first = cs.label_trades(frame, horizon=3, fill="next_close", take_profit=0.02, stop_loss=0.02).iloc[0]
    assert (first["move"], first["resolved_at"]) == (pytest.approx(0.05), frame.index[3])


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_an_order_is_sized_at_one_close_and_filled_at_the_next(engine):
    closes, logits = [100, 104, 110, 90, 95], [1, np.nan, np.nan, np.nan, np.nan]
    frame = typed([[97, 120, 80, close, logit] for close, logit in zip(closes, logits, strict=True)])
    broker = FREE | {"cash": 10_000, "fill": "next_close", "commission": 0.001}
    equity = run(frame, **raw_fixed(0.5), broker=broker, engine=engine).equity["raw/fixed"]
    bought = 10_000 - 0.001 * 50 * 104
    sold = bought + 50 * (110 - 104) - 0.001 * 50 * 110
    np.testing.assert_allclose(equity, [10_000, bought, sold, sold, sold])


@pytest.mark.parametrize("seed", range(8))
def test_the_engines_agree(seed):
    frames = {"A": market(200, seed, 1), "B": market(200, seed + 9, 1, 0.03)[20:150].drop(FRAME.index[50:150:9])}
    settings = {
        "label": {"horizon": 1 + seed % 3} | [{}, {"take_profit": 0.02, "stop_loss": 0.02}][seed % 2],
        "broker": {"fill": "next_close", "slippage": [0, 0, 0.001][seed % 3], "borrow_rate": 0.05},
        "limits": {"max_weight": 3},
        **raw_fixed([0.5, 3][seed // 4]),
    }
    fast, slow = (run(frames, **settings, engine=engine) for engine in ("fast", "backtrader"))
    np.testing.assert_array_equal(fast.equity, slow.equity)
    assert len(fast.orders) == len(slow.orders) > 50


@pytest.mark.parametrize("mode", [{}, {"preload": False}], ids=str)
@pytest.mark.parametrize("way", ["strategy", "sizer"])
def test_a_strategy_equals_the_run(way, mode):
    cerebro = cerebro_for(FRAME, cash=100_000, fees={"commission": 0.0002, "leverage": 5}, **mode)
    if way == "strategy":
        cerebro.addstrategy(cs.CalibratedStrategy, **cs.sizer_settings(CONFIG))
    else:
        cerebro.addstrategy(Targeting)
        cerebro.addsizer(cs.CalibratedSizer, **cs.sizer_settings(CONFIG))
    cerebro.run()
    assert cerebro.broker.getvalue() == pytest.approx(cs.run(CONFIG).equity.iloc[-1, 0], abs=0.005)


def test_a_configs_own_strategy_equals_the_run():
    own = cs.run(CONFIG | {"strategy": "cerebros:Targeting"})
    pd.testing.assert_frame_equal(own.equity, cs.run(CONFIG).equity)


def test_a_plain_buy_fills_at_the_next_close():
    (order,) = play(FRAME.assign(logit=1.0), {50: buy}, cs.sizer_settings(CONFIG)).orders
    assert order.executed.price == FRAME["close"].iloc[51]
