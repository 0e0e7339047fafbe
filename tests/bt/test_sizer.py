from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from cerebros import RAW_FIXED, LiveData, Scripted, Targeting, buy, cerebro_for, play, sell
from markets import market, run, typed

import calibrated_sizing as cs


def flat(*logits, price=100):
    return typed([[price] * 4 + [logit] for logit in logits])


BULLISH, BEARISH = flat(*[1] * 6), flat(*[-1] * 6)


ALL_IN = RAW_FIXED | {"rule": "fixed"}


def test_a_sell_closes_exactly_and_buys_do_not_pile_up():
    assert play(BULLISH, {0: lambda s: (s.buy(), s.buy()), 1: buy, 2: sell, 3: sell}).fills == [50, -50]


def test_reversal_is_an_option():
    frame, script = flat(1, -1, -1, -1), {0: buy, 1: sell}
    assert play(frame, script).fills == [50, -50]
    assert play(frame, script, RAW_FIXED | {"reverse": True}).fills == [50, -100]
    assert play(BULLISH, script, RAW_FIXED | {"reverse": True}).fills == [50, -50]


def test_a_resting_entry_counts_and_a_protective_stop_does_not():
    resting = {0: lambda s: s.buy(exectype=bt.Order.Limit, price=80), 1: buy}
    first, second = play(BULLISH, resting).results
    assert (first.size, second) == (62, None)
    protected = {0: lambda s: (s.buy(), s.sell(exectype=bt.Order.Stop, price=90)), 2: sell}
    strategy = play(BULLISH, protected)
    assert (strategy.results[0][1].size, strategy.fills) == (-50, [50, -50])


def test_sizes_come_from_equity_not_cash():
    strategy = play(
        cerebro_for(BULLISH, BULLISH), {0: buy, 2: lambda s: s.buy("B")}, RAW_FIXED | {"rule": cs.Fixed(weight=0.3)}
    )
    assert strategy.fills == [30, 30]


def test_the_gross_limit_counts_what_is_held_and_pending():
    cerebro = cerebro_for(BULLISH, BEARISH, BULLISH, fees={"leverage": 5})
    script = {0: lambda s: (s.buy("A"), s.sell("B"), s.buy("C"))}
    assert play(cerebro, script, RAW_FIXED | {"max_gross": 1.2}).fills == [-40, 40, 40]


def test_signal_strategy_reverses_without_double_counting():
    class Signal(bt.Indicator):
        lines = ("signal",)

        def __init__(self):
            self.lines.signal = self.data.logit * 1

    cerebro = cerebro_for(flat(1, 1, -1, -1, -1))
    cerebro.add_signal(bt.SIGNAL_LONGSHORT, Signal)
    cerebro.addsizer(cs.CalibratedSizer, **RAW_FIXED)
    assert cerebro.run()[0].position.size == -50


def test_orders_leave_room_for_fees_and_a_gap():
    frame = typed([[100] * 4 + [1], [101.5] * 4 + [1], [101.5] * 4 + [1]])
    strategy = play(frame, {0: buy}, ALL_IN, fees={"commission": 0.01})
    assert (strategy.fills, strategy.statuses) == ([97], {"Completed"})


def test_orders_on_several_feeds_share_the_cash():
    sizing = ALL_IN | {"rule": cs.Fixed(weight=0.8), "max_gross": 2}
    with pytest.warns(cs.SizingWarning, match="cut to the cash"):
        strategy = play(cerebro_for(BULLISH, BULLISH), {0: lambda s: (s.buy("A"), s.buy("B"))}, sizing)
    assert (strategy.fills, strategy.statuses) == ([49, 49], {"Completed"})


def test_a_gap_makes_an_order_smaller():
    with pytest.warns(cs.SizingWarning, match="cut to the cash left after a gap"):
        assert play(typed([[100] * 4 + [1], [150] * 4 + [1], [150] * 4 + [1]]), {0: buy}, ALL_IN).fills == [66]


def test_less_than_a_lot_is_not_silent():
    with pytest.warns(cs.SizingWarning, match="less than a lot"):
        assert play(BULLISH, {0: buy}, cash=50).results == [None]


def test_leverage_does_not_multiply_the_target():
    assert play(BULLISH, cs.order_target_weight, fees={"leverage": 2}).fills == [50]
    sizing = {"calibrator": "none", "rule": cs.Fixed(weight=3), "max_weight": 3}
    assert play(BULLISH, cs.order_target_weight, sizing, fees={"leverage": 4}).fills == [300]


def test_futures_are_sized_by_their_value_and_bounded_by_margin():
    future = {"commission": 2, "margin": 300, "mult": 10}
    assert play(BEARISH, partial(cs.order_target_weight, target=-0.55), fees=future).fills == [-5]
    assert play(BULLISH, {0: buy}, fees=future | {"margin": 3000}).fills == [3]


def test_a_reversal_is_never_rejected():
    strategy = play(flat(-1, 1, 1, 1), cs.order_target_weight, ALL_IN)
    assert strategy.fills[:2] == [-100, 196]
    assert (strategy.statuses, strategy.position.size) == ({"Completed"}, 99)


def test_fractional_lots_leave_no_dust():
    frame = flat(1, 1, 1, 1, price=43_210.7)
    strategy = play(frame, {0: buy, 1: sell}, RAW_FIXED | {"lot_size": {"A": 0.001}})
    assert (strategy.fills, strategy.position.size) == ([0.115, -0.115], 0)
    assert play(frame, {0: buy}, RAW_FIXED | {"lot_size": 0.001, "min_order": 0.2}).fills == []


def test_a_stale_or_unstarted_feed_does_not_stack_orders():
    cerebro = cerebro_for(BULLISH, BULLISH.iloc[[2, 5]])
    assert play(cerebro, lambda s: s.buy("B")).fills == [50]


def test_no_bet_does_not_crash_brackets_and_is_notified():
    def manual(s):
        entry = s.buy(transmit=False)
        return entry, s.sell(exectype=bt.Order.Stop, price=95, size=entry.size, parent=entry)

    strategy = play(BEARISH, {0: lambda s: s.buy_bracket(price=100, stopprice=95, limitprice=110), 1: manual})
    assert [order.ref for order in strategy.orders] == [order.ref for legs in strategy.results for order in legs]
    assert (len(strategy.orders), strategy.statuses) == (5, {"Canceled"})


def bracket(strategy, target, stop):
    price = strategy.data.close[0]
    prices = {"stopprice": price * (1 - stop), "limitprice": price * (1 + target)}
    return strategy.buy_bracket(exectype=bt.Order.Market, **prices)


def test_a_wide_bracket_is_sized_for_its_own_risk():
    frame, sizing = market(400).assign(logit=0.3), {"calibrator": "none", "max_weight": 50}
    setup = {"cash": 1e7, "fees": {"leverage": 100}}
    plain = play(frame, {300: buy}, sizing, **setup)
    legs = play(frame, {300: partial(bracket, target=0.06, stop=0.02)}, sizing, **setup).results[0]
    row = plain.analyzers.decisions.get_analysis().iloc[300]
    share = row["risk"] ** 2 / (0.06 * (0.02 + 0.58 * row["volatility"]))
    assert [abs(leg.size) for leg in legs] == pytest.approx([plain.fills[0] * share] * 3, rel=1e-3)


def test_a_target_out_of_reach_sizes_like_none():
    frame, sizing = market(400).assign(logit=0.3), {"calibrator": "none"}
    far = play(frame, {300: partial(bracket, target=9, stop=0.02)}, sizing)
    assert far.fills[0] == play(frame, {300: buy}, sizing).fills[0]


def test_with_trade_signals_the_bracket_sets_the_odds():
    frame = market(3000, skill=0, volatility=0.004).assign(logit=cs.to_logit(0.45)[0])
    sizing = {"calibrator": "none", "side": "long", "max_weight": 50}
    sizes = {}
    for target in 0.01, 0.03:
        script = {2900: partial(bracket, target=target, stop=0.01)}
        strategy = play(frame, script, sizing, cash=1e7, fees={"leverage": 100})
        sizes[target], row = strategy.results[0][0].size, strategy.analyzers.decisions.get_analysis().iloc[2900]
    assert sizes[0.01] == 0 < sizes[0.03]
    assert row["win"] == pytest.approx(0.03, rel=0.05)
    assert 0.01 < row["loss"] < 0.011, "gaps through the stop make the mean loss exceed it"


def test_orders_supply_the_side_of_trade_signals():
    frame = market(1500, skill=1.5)
    sides, frame["logit"] = np.sign(frame["logit"]).tolist(), frame["logit"].abs()
    asked = play(frame, lambda s: s.getsizing(isbuy=sides[len(s) - 1] > 0), {"signal": "trade"})
    given = play(frame.assign(side=sides), {}, {})
    ours, expected = (one.analyzers.decisions.get_analysis()["probability"] for one in (asked, given))
    pd.testing.assert_series_equal(ours, expected)
    assert sum(asked.results) > 0


MODES = {
    "next": {"runonce": False},
    "no preload": {"preload": False},
    "read ahead": {"preload": False, "feed": cs.SignalData},
    "exactbars": {"exactbars": 1},
    "exactbars -1": {"exactbars": -1},
    "live": {"feed": LiveData},
    "quicknotify": {"quicknotify": True},
}


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_it_learns_unasked_and_alike_in_every_mode(mode):
    frame = market(400, skill=1).assign(logit=lambda f: f["logit"].where(f.index != f.index[350], 0.2))
    strategy = play(frame, {350: buy}, {"max_weight": 9}, cash=1e6, fees={"commission": 0.0002, "leverage": 9}, **mode)
    expected = run(frame, calibrators={"t": "temperature"}, limits={"max_weight": 9}).decisions.drop(columns="run")
    pd.testing.assert_frame_equal(
        strategy.analyzers.decisions.get_analysis().drop(columns="symbol"), expected.drop(columns="symbol")
    )
    assert strategy.fills == [int(expected["target_weight"][350] * 1e6 / frame["close"].iloc[350])]


def test_a_function_or_an_indicator_can_give_the_logit():
    frame = market(300, skill=1)
    scored = play(frame.rename(columns={"logit": "volume"}), {}, {"logit": lambda data: (0, data.volume[0])})
    expected = play(frame, {}, {}).analyzers.decisions.get_analysis()
    pd.testing.assert_frame_equal(scored.analyzers.decisions.get_analysis(), expected)

    class Scoring(bt.Strategy):
        def __init__(self):
            self.score = bt.ind.SMA(self.data.logit, period=1)
            self.sizer = cs.CalibratedSizer(logit="score")

    cerebro = cerebro_for(frame)
    cerebro.addstrategy(Scoring)
    cerebro.addanalyzer(cs.DecisionAnalyzer, _name="decisions")
    pd.testing.assert_frame_equal(cerebro.run()[0].analyzers.decisions.get_analysis(), expected)


def test_a_sizer_set_in_start_works():
    class Late(Scripted):
        def start(self):
            self.setsizer(cs.CalibratedSizer(**RAW_FIXED))

    cerebro = cerebro_for(BULLISH)
    cerebro.addstrategy(Late, script={1: buy})
    assert cerebro.run()[0].fills == [50]


def test_cheating_on_open_does_not_see_the_close():
    class AtOpen(Scripted):
        def next_open(self):
            if len(self.data) == 2:
                self.buy()

    cerebro = cerebro_for(typed([[100] * 4 + [1], [50, 50, 25, 25, -1], [25] * 4 + [-1]]), cheat_on_open=True)
    cerebro.addstrategy(AtOpen, script={})
    cerebro.addsizer(cs.CalibratedSizer, **RAW_FIXED)
    assert cerebro.run()[0].fills == [100]


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_optimised_runs_share_no_state(processes):
    cerebro = cerebro_for(market(300, skill=1), maxcpus=processes)
    cerebro.optstrategy(Targeting, repeat=range(3))
    cerebro.addsizer(cs.CalibratedSizer, calibrator=cs.Temperature(window=200))
    cerebro.addanalyzer(cs.DecisionAnalyzer, _name="decisions")
    first, *rest = (one.analyzers.decisions.get_analysis() for (one,) in cerebro.run())
    assert first["target_weight"].any()
    assert all(first.equals(other) for other in rest)


def resampled():
    cerebro = bt.Cerebro()
    cerebro.resampledata(cs.SignalData(dataname=market(50)), timeframe=bt.TimeFrame.Weeks)
    return cerebro


def with_broker(**settings):
    cerebro = cerebro_for(BULLISH)
    cerebro.broker = bt.brokers.BackBroker(**settings)
    return cerebro


@pytest.mark.parametrize(
    ("make", "sizing", "message"),
    [
        (lambda: cerebro_for(BULLISH, feed=bt.feeds.PandasData), {}, "A has no 'logit' line"),
        (lambda: cerebro_for(BULLISH.drop(columns="logit")), {}, "no 'logit' line or column"),
        (lambda: cerebro_for(BULLISH.assign(logit=np.nan)), {}, "NaN on every bar"),
        (lambda: cerebro_for(BULLISH.assign(logit=np.nan), preload=False), {}, "NaN on every bar"),
        (resampled, {}, "resampling or replaying a feed loses"),
        (lambda: cerebro_for(BULLISH.assign(open=np.nan)), {}, "open is nan on 2020-01-06"),
        (lambda: cerebro_for(BULLISH), {"horizn": 2}, "did you mean 'horizon'"),
        (lambda: cerebro_for(BULLISH), {"fill": "close"}, "set_coc"),
        (lambda: cerebro_for(BULLISH, fees={"mult": 5}), {}, "mult=5 on a stock"),
        (lambda: cerebro_for(BULLISH, fees={"margin": 5, "automargin": 0.1}), {}, "automargin"),
        (lambda: with_broker(shortcash=False), {}, "shortcash"),
        (lambda: with_broker(coc=True, slip_perc=0.01, slip_open=True), {}, "clips slippage"),
    ],
)
def test_what_cannot_be_sized_is_refused_by_name(make, sizing, message):
    with pytest.raises(cs.InputError, match=message):
        play(make(), {}, sizing)


@pytest.mark.parametrize("mode", [{}, {"runonce": False}], ids=str)
def test_the_indicator_shows_the_decisions(mode):
    cerebro = cerebro_for(market(300, skill=1), **mode)
    cerebro.addindicator(cs.CalibratedIndicator)
    strategy = play(cerebro, {}, {})
    decisions, (temperature, indicator) = strategy.analyzers.decisions.get_analysis(), strategy.getindicators()
    np.testing.assert_array_equal(indicator.probability.array, decisions["probability"])
    np.testing.assert_array_equal(indicator.weight.array, decisions["target_weight"])
    np.testing.assert_allclose(temperature.temperature.array, decisions["temperature"])
