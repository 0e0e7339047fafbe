"""Learning from the trade that a strategy really makes."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from cerebros import at_prices, buy, fixed, play, sell
from markets import from_closes, market, run, typed

import calibrated_sizing as cs


@pytest.mark.parametrize(
    ("side", "closes", "move", "bar"),
    [
        (1, [100, 110, 120, 115, 100, 100], 0.08, 4),  # 10% under 120
        (1, [100, 95, 80, 80, 80, 80], -0.1, 2),
        (-1, [100, 90, 80, 85, 100, 100], 0.12, 4),  # 10% over 80
    ],
)
def test_a_trailing_stop_follows_the_best_close(side, closes, move, bar):
    frame = from_closes(np.array(closes, float), 1.0).assign(side=side)
    first = cs.label_trades(frame, trailing_stop=0.1).iloc[0]
    assert (first["move"], first["resolved_at"]) == (pytest.approx(move), frame.index[bar])


def test_a_gap_through_a_trailing_stop_exits_at_the_open():
    frame = typed([[100, 101, 99, 100, 1], [100, 121, 99, 120, 1], [103, 104, 102, 103, 1]])
    assert cs.label_trades(frame, trailing_stop=0.1)["move"].iloc[0] == pytest.approx(0.03)


@pytest.mark.parametrize("side", [1, -1])
def test_the_label_exits_where_backtraders_stoptrail_does(side):
    def enter(strategy):
        if not strategy.position:
            first, second = (strategy.buy, strategy.sell)[::side]
            return len(strategy) - 1, first(size=1), second(size=1, exectype=bt.Order.StopTrail, trailpercent=0.02)
        return None

    frame = market(300).assign(side=side)
    frame["open"] = frame["close"].shift().fillna(100)  # backtrader starts the stop from the close, not the fill
    frame["high"], frame["low"] = frame[["open", "high"]].max(axis=1), frame[["open", "low"]].min(axis=1)
    labels = cs.label_trades(frame, trailing_stop=0.02)
    trades = [one for one in play(frame, enter).results if one and one[2].executed.size]
    assert len(trades) > 15
    for bar, entry, stop in trades:
        assert labels["move"].iloc[bar] == pytest.approx(side * (stop.executed.price / entry.executed.price - 1))
        assert labels["resolved_at"].iloc[bar] == bt.num2date(stop.executed.dt)


def test_a_trailing_stop_is_the_same_label_from_yaml_a_pipeline_and_the_sizer(tmp_path):
    frame = market(300, skill=1)
    frame.to_csv(tmp_path / "bars.csv")
    config = "prices: bars.csv\nsignals: bars.csv\nlabel: {trailing_stop: 0.01}\ncalibrators: {p: platt}\n"
    (tmp_path / "run.yaml").write_text(config)
    expected = cs.run(tmp_path / "run.yaml").decisions["probability"]
    settings = {"trailing_stop": 0.01, "calibrator": "platt"}
    np.testing.assert_allclose(cs.Pipeline(**settings).update(frame)["probability"], expected)
    np.testing.assert_allclose(play(frame, {}, settings).analyzers.decisions.get_analysis()["probability"], expected)
    assert expected.notna().sum() > 100
    assert not np.allclose(run(frame, calibrators={"p": "platt"}).decisions["probability"][-50:], expected[-50:])


def test_a_trailing_bracket_is_the_label():
    def enter(strategy):
        stop = {"stopexec": bt.Order.StopTrail, "stopargs": {"trailpercent": 0.01}, "limitexec": None}
        return strategy.buy_bracket(exectype=bt.Order.Market, **stop)

    frame, sizing = market(300, skill=1), {"side": "long"}
    learned, stated = (
        play(frame, script, sizing | label).analyzers.decisions.get_analysis().iloc[-1][["probability", "win", "loss"]]
        for script, label in (({280: enter}, {}), ({}, {"trailing_stop": 0.01}))
    )
    pd.testing.assert_series_equal(learned, stated)
    assert learned.notna().all()


def test_own_exits_learns_from_closed_trades_which_it_opens_small_until_it_knows():
    # Each trade falls on its first bar, and three in four then end with a gain.
    prices = [price for trade in range(60) for price in (100, 100, 99, 103 if trade % 4 else 98, 100)]
    script = {bar: {0: buy, 2: sell}.get(bar % 5) for bar in range(300)}
    sizing = {"own_exits": True, "calibrator": {"type": "base_rate", "min_history": 20}, "rule": "fixed", "warm_up": 20}
    strategy = play(at_prices(*prices), script, sizing, cash=1e5)
    entries = strategy.fills[::2]
    assert (entries[:19], len(entries)) == ([1] * 19, 60)
    assert entries[-1] > 100
    learned = strategy.analyzers.decisions.get_analysis()["probability"].dropna()
    assert learned.iloc[-1] == pytest.approx(0.75, abs=0.03)


def test_own_exits_learns_nothing_from_an_entry_that_never_filled():
    def miss(strategy):
        strategy.missed = strategy.buy(exectype=bt.Order.Limit, price=50)

    script = {0: miss, 1: lambda s: s.cancel(s.missed), 3: buy, 5: sell}
    strategy = play(at_prices(*[100] * 6, 110, 110, 110), script, fixed(0.5, own_exits=True))
    tracker = strategy.getsizer().calls.trader.pipeline.stream.outcomes.tracker
    assert (tracker.resolved_counts.sum(), len(strategy.fills)) == (1, 2)


def test_own_exits_is_for_the_sizer():
    cerebro = bt.Cerebro()
    cerebro.adddata(cs.SignalData(dataname=market(9)))
    cerebro.addstrategy(cs.CalibratedStrategy, own_exits=True)
    with pytest.raises(cs.InputError, match="own_exits is for the sizer"):
        cerebro.run()


def _weights_with_a_bracket(target, first_bar, **settings):
    def enter(strategy):
        if len(strategy) >= first_bar:
            price = strategy.data.close[0]
            far = {"limitprice": price * (1 + target)} if target else {"limitexec": None}
            for order in strategy.buy_bracket(exectype=bt.Order.Market, stopprice=price * 0.99, **far)[:1]:
                strategy.cancel(order)

    sizing = {"side": "long", "horizon": 5, "max_weight": 99} | settings
    return play(market(700, skill=1), enter, sizing, cash=1e6).analyzers.decisions.get_analysis().iloc[-50:]


def test_a_brackets_track_record_is_the_same_rescored_as_bar_by_bar():
    early, late = (_weights_with_a_bracket(0.05, first_bar) for first_bar in (1, 600))
    assert late["record_sharpe"].to_numpy() == pytest.approx(early["record_sharpe"].to_numpy(), abs=0.02)
    assert late["record_sharpe"].min() > 1


def test_a_target_out_of_reach_sizes_much_like_none():
    none, far = (_weights_with_a_bracket(target, 600)["target_weight"].mean() for target in (None, 1e4))
    assert far == pytest.approx(none, rel=0.2)
    assert none > 0


def test_a_record_of_single_bars_never_levers_a_bracket_past_its_own_size():
    decisions = _weights_with_a_bracket(0.05, 600)
    assert (decisions["aim"] > decisions["size"]).any()
    assert (decisions["target_weight"] <= decisions["size"]).all()
