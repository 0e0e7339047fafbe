"""Limits and cash are the account's, whatever the order of calls."""

import logging
from itertools import permutations

import backtrader as bt
import pytest
from cerebros import Scripted, at_prices, buy, cerebro_for, fixed, play, positions, steady
from markets import market

import calibrated_sizing as cs

LEVERED = {"leverage": 10}
STOPS = {
    "no target": lambda s, at: s.buy_bracket(exectype=bt.Order.Market, stopprice=at * 0.9, limitexec=None),
    "trailing": lambda s, at: s.buy_bracket(
        exectype=bt.Order.Market, stopexec=bt.Order.StopTrail, stopargs={"trailpercent": 0.1}, limitexec=None
    ),
    "separate": lambda s, at: (s.buy(), s.sell(exectype=bt.Order.Stop, price=at * 0.9)),
    "separate trailing": lambda s, at: (s.buy(), s.sell(exectype=bt.Order.StopTrail, trailamount=at * 0.1)),
}


@pytest.mark.parametrize("enter", STOPS.values(), ids=STOPS)
def test_max_risk_holds_at_any_stop(enter):
    frame = market(80).assign(logit=1.0)
    strategy = play(frame, {70: lambda s: enter(s, s.data.close[0])}, fixed(1, max_risk=0.02), cash=1e6)
    loss = 0.1 + 0.58 * strategy.analyzers.decisions.get_analysis()["volatility"][70]
    entry, stop = strategy.results[0][:2]
    assert entry.size == -stop.size == pytest.approx(0.02 / loss * 1e6 / frame["close"].iloc[70], abs=2)


@pytest.mark.parametrize(("bar", "expected"), [(0, [50, 50]), (2, [80, 20])])
def test_two_strategies_share_max_gross(bar, expected):
    cerebro = cerebro_for(steady(), steady(), fees=LEVERED)
    cerebro.addstrategy(Scripted, script={0: buy})
    assert positions(play(cerebro, {bar: lambda s: s.buy("B")}, fixed(0.8))) == expected


def test_two_strategies_share_max_weight():
    cerebro = cerebro_for(steady())
    cerebro.addstrategy(Scripted, script=buy)
    assert positions(play(cerebro, buy, fixed(1, max_weight=0.3))) == [30]


def test_a_partly_filled_order_counts_in_full():
    cerebro = cerebro_for(*[steady(12).assign(volume=1000)] * 2, fees=LEVERED)
    cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=10))
    assert positions(play(cerebro, {0: buy, 1: buy, 2: lambda s: s.buy("B")}, fixed(0.8))) == [80, 20]


@pytest.mark.parametrize("names", list(permutations("ABC")), ids="".join)
@pytest.mark.parametrize(("fees", "gross", "each"), [(LEVERED, 0.9, 30), (None, 3, 32)], ids=["limit", "cash"])
def test_a_cut_falls_on_all_alike(names, fees, gross, each):
    cerebro = cerebro_for(*[steady()] * 3, fees=fees)
    strategy = play(cerebro, {0: lambda s: [s.buy(name) for name in names]}, fixed(0.6, max_gross=gross))
    assert (positions(strategy), strategy.statuses) == ([each] * 3, {"Completed"})


@pytest.mark.parametrize("step", [1, -1], ids=["buy first", "sale first"])
def test_a_rotation_gets_the_room_and_cash_of_its_sale(step):
    def rotate(strategy):
        for call, name in [(strategy.buy, "A"), (strategy.close, "B")][::step]:
            call(name)

    strategy = play(cerebro_for(steady(), steady()), {0: lambda s: s.buy("B"), 2: rotate}, fixed(0.9))
    assert strategy.fills == [90, -90, 90]


def test_a_rotation_waits_for_a_sale_that_is_slow_to_fill():
    cerebro = cerebro_for(steady(8), steady(8).iloc[[0, 1, 2, 5, 6, 7]])
    strategy = play(cerebro, {0: lambda s: s.buy("B"), 2: lambda s: (s.buy("A"), s.close("B"))}, fixed(0.9))
    assert (strategy.fills, strategy.statuses) == ([90, -90, 90], {"Completed"})


def test_a_bracket_after_a_close_reverses():
    def reverse(strategy):
        return strategy.close(), strategy.sell_bracket(exectype=bt.Order.Market, stopprice=110, limitprice=90)

    assert play(steady().assign(logit=[1, 1, -1, -1, -1, -1]), {0: buy, 2: reverse}).fills == [50, -50, -50]


def test_a_gap_cuts_all_entries_alike_with_their_legs():
    def enter(strategy):
        return [
            strategy.buy_bracket(one, exectype=bt.Order.Market, stopprice=50, limitprice=200) for one in strategy.datas
        ]

    strategy = play(cerebro_for(*[at_prices(100, 130, 130)] * 2), {0: enter}, fixed(0.5))
    assert [[leg.size for leg in legs] for legs in strategy.results[0]] == [[38, -38, -38]] * 2
    assert positions(strategy) == [38, 38]


def test_entries_tied_by_oco_are_not_added_up():
    def enter(strategy):
        first = strategy.buy(exectype=bt.Order.Limit, price=90)
        others = (bt.Order.Limit, 80), (bt.Order.Stop, 120)
        return [first, *(strategy.buy(exectype=kind, price=price, oco=first) for kind, price in others)]

    strategy = play(at_prices(100, 100, 90, 80, 120), {0: enter}, fixed(0.9))
    assert ([order.size for order in strategy.results[0]], strategy.fills) == ([100, 112, 75], [100])


def test_oco_across_feeds_is_not_added_up():
    def enter(strategy):
        first = strategy.buy("A", exectype=bt.Order.Limit, price=90)
        return first, strategy.buy("B", exectype=bt.Order.Limit, price=90, oco=first)

    strategy = play(cerebro_for(steady(4), at_prices(100, 100, 90, 90)), {0: enter}, fixed(0.9))
    assert ([order.size for order in strategy.results[0]], positions(strategy)) == ([100, 100], [0, 100])


@pytest.mark.parametrize("fund_mode", [True, False])
def test_a_withdrawal_is_not_a_drawdown(fund_mode):
    cerebro = cerebro_for(steady())
    cerebro.broker.set_fundmode(fund_mode)
    script = {1: lambda s: s.broker.add_cash(-4000), 3: buy}
    assert play(cerebro, script, fixed(0.5, max_drawdown=0.2)).fills == [30]


def test_a_loss_is_a_drawdown():
    script = {0: buy, 2: lambda s: s.close(), 4: buy}
    with pytest.warns(cs.SizingWarning, match="max_drawdown has been reached"):
        assert play(at_prices(100, 100, 50, 50, 50, 50), script, fixed(0.5, max_drawdown=0.2)).fills == [50, -50]


def test_an_explicit_target_is_kept_within_the_limits():
    with pytest.warns(cs.SizingWarning, match=r"cut to max_weight.*\(0.4 of 0.9\)"):
        strategy = play(steady(), {0: lambda s: cs.order_target_weight(s, target=0.9)}, fixed(1, max_weight=0.4))
    assert strategy.fills == [40]


@pytest.mark.parametrize("bar", [0, 1])
def test_an_unfilled_order_is_no_hedge(bar):
    def script(strategy):
        if len(strategy) == 1:
            strategy.sell("B", exectype=bt.Order.Limit, price=120)
        if len(strategy) == bar + 1:
            strategy.buy("A")

    assert positions(play(cerebro_for(steady(), steady(logit=-1)), script, fixed(0.5, max_net=0.1))) == [10, 0]


def test_an_unfilled_order_lowers_no_volatility():
    def size(hedge):
        frames = [market(200).assign(logit=logit) for logit in (1.0, -1.0)]
        script = {190: lambda s: (s.buy("A"), hedge(s))}
        return positions(play(cerebro_for(*frames, cash=1e6), script, fixed(0.5, max_volatility=0.03)))[0]

    resting = size(lambda s: s.sell("B", exectype=bt.Order.Limit, price=1e3))
    assert 0 < resting <= size(id) < size(lambda s: s.sell("B"))


def stopped_at(share):
    return lambda s: s.buy_bracket(exectype=bt.Order.Market, stopprice=s.data.close[0] * share, limitexec=None)


ADDITIONS = {
    "bracket": stopped_at(0.98),
    "buy": buy,
    "target": cs.order_target_weight,
    "own stop": lambda s: s.buy() and s.sell(exectype=bt.Order.Stop, price=s.data.close[0] * 0.98),
}


@pytest.mark.parametrize("add", ADDITIONS.values(), ids=ADDITIONS)
def test_scaling_in_keeps_to_max_risk(add):
    frame = market(80, volatility=0.001).assign(logit=1.0)
    strategy = play(frame, {70: stopped_at(0.8), 72: add}, fixed(1, max_risk=0.01), cash=1e6)
    first, added = strategy.fills[0], strategy.position.size - strategy.fills[0]
    assert added >= 0
    assert (0.2 * first + 0.02 * added) * frame["close"].iloc[70] == pytest.approx(1e4, rel=0.02)


@pytest.mark.parametrize(
    ("side", "kind", "price"), [(-1, "Limit", 80), (1, "Stop", 80), (1, "Limit", 125), (-1, "Stop", 125)]
)
def test_an_order_priced_through_the_market_is_sized_at_the_market(side, kind, price):
    script = {0: lambda s: (s.buy if side > 0 else s.sell)(exectype=getattr(bt.Order, kind), price=price)}
    assert play(steady(logit=side), script).fills == [50 * side]


@pytest.mark.parametrize("calls", list(permutations([buy, lambda s: s.broker.add_cash(-5000)])))
def test_a_withdrawal_counts_for_the_entries_of_its_bar(calls):
    assert play(steady(), {0: lambda s: [call(s) for call in calls]}).fills == [25]


def test_a_rotation_is_the_same_by_close_or_sell_and_logs_no_false_cut(caplog):
    def fills(leave):
        script = {0: buy, 2: lambda s: (s.buy("B"), getattr(s, leave)("A"))}
        return play(cerebro_for(steady(), steady(), cash=1e6), script, fixed(1)).fills

    caplog.set_level(logging.INFO, "calibrated_sizing")
    assert fills("close") == fills("sell")
    assert not any("max_gross" in message for message in caplog.messages)


def test_closing_one_leg_of_a_hedge_is_said_to_pass_max_net():
    script = {0: lambda s: (s.buy("A"), s.sell("B")), 2: lambda s: s.close("B")}
    with pytest.warns(cs.SizingWarning, match=r"past max_net.*net weight is 0.5"):
        play(cerebro_for(steady(), steady(logit=-1)), script, fixed(0.5, max_net=0.1))


def test_an_own_size_is_said_to_pass_max_weight():
    with pytest.warns(cs.SizingWarning, match="past max_weight"):
        play(steady(), {0: lambda s: s.order_target_percent(target=0.9)}, fixed(0.5, max_weight=0.5))


def test_max_participation_drops_the_rest_of_an_entry_and_lets_an_exit_past():
    frame, script = market(80).assign(logit=1.0, volume=1000.0), {70: buy, 71: buy, 75: lambda s: s.sell()}
    with pytest.warns(cs.SizingWarning) as caught:
        assert play(frame, script, fixed(0.5, max_participation=0.01)).fills == [10, 10, -20]
    said = " ".join(str(one.message) for one in caught)
    assert "the rest is dropped" in said
    assert "past max_participation" in said


def test_an_entry_is_cut_when_the_exit_that_made_its_room_is_cancelled():
    cerebro = cerebro_for(steady(12).assign(volume=1e6), steady(12).assign(volume=1e6), fees={"leverage": 9})
    cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=30))
    script = {0: buy, 4: lambda s: (s.close("A"), s.buy("B")), 5: lambda s: s.cancel(s.results[-1][0])}
    with pytest.warns(cs.SizingWarning, match="cut to what max_gross leaves"):
        assert positions(play(cerebro, script, fixed(0.9))) == [60, 40]


def test_an_entry_waits_for_a_reversal_on_a_feed_that_has_no_bar():
    cerebro = cerebro_for(steady(8).drop(steady(8).index[3:5]), steady(8), fees={"leverage": 9})
    held = []

    def script(strategy):
        held.append(sum(map(abs, positions(strategy))))
        if len(held) == 1:
            cs.order_target_weight(strategy, "A", 0.9)
        if len(held) == 3:
            cs.order_target_weight(strategy, "A", -0.2), cs.order_target_weight(strategy, "B", 0.8)

    assert positions(play(cerebro, script, fixed(1))) == [-20, 80]
    assert max(held) == 100


def test_a_stop_placed_after_its_entry_bounds_the_entries_to_come():
    def protect(strategy):
        return strategy.sell(exectype=bt.Order.Stop, price=90)

    frame = market(60, volatility=1e-5).assign(logit=1.0)
    script = {40: buy, 41: protect, 43: lambda s: s.close(), 45: buy, 46: protect}
    with pytest.warns(cs.SizingWarning, match=r"too far away for max_risk.*it risks (4\.9|5\.0)") as said:
        first, _, second = play(frame, script, fixed(0.5, max_risk=0.01), cash=1e6).fills
    assert (first, second) == pytest.approx((5000, 1000), rel=0.005)
    assert not any("2 orders" in str(one.message) for one in said)


def _with_holiday():
    return steady(8).drop(steady(8).index[3:5])


@pytest.mark.parametrize("limit", [{"max_net": 0.4}, {"groups": {"both": {"symbols": ["A", "B"], "max_gross": 0.4}}}])
@pytest.mark.parametrize("cancels", [False, True])
def test_a_rotation_keeps_to_every_total_while_its_exit_is_slow(limit, cancels):
    held = []

    def script(strategy):
        held.append(sum(positions(strategy)))
        calls = {1: buy, 3: lambda s: (s.close("A"), s.buy("B")), 4: lambda s: cancels and s.cancel(s.results[2][0])}
        return calls.get(len(held), len)(strategy)

    strategy = play(cerebro_for(_with_holiday(), steady(8)), script, fixed(0.4, **limit))
    assert max(held) == 40
    assert positions(strategy) == ([40, 0] if cancels else [0, 40])


def test_a_waiting_entry_is_cut_to_the_cash_if_its_exit_is_cancelled():
    script = {0: buy, 2: lambda s: (s.close("A"), s.buy("B")), 3: lambda s: s.cancel(s.results[-1][0])}
    assert positions(play(cerebro_for(_with_holiday(), steady(8)), script, fixed(0.9))) == [90, 9]


def test_one_leg_of_a_hedge_that_fills_alone_is_said_to_pass_max_net():
    cerebro = cerebro_for(steady(8), _with_holiday().assign(logit=-1.0))
    with pytest.warns(cs.SizingWarning, match="filled before the order that hedges it .*0.5"):
        play(cerebro, {2: lambda s: (s.buy("A"), s.sell("B"))}, fixed(0.5, max_net=0.1))


@pytest.mark.parametrize(
    ("enter", "units"),
    [
        (cs.order_target_weight, 1000),
        (lambda s: (s.buy(), s.sell(exectype=bt.Order.Stop, price=97.5)), 4000),
        (lambda s: (s.buy(), s.close(exectype=bt.Order.Stop, price=97.5)), 4000),
    ],
)
def test_a_late_stop_bounds_only_entries_that_bring_none(enter, units):
    script = {40: buy, 41: lambda s: s.sell(exectype=bt.Order.Stop, price=90), 43: lambda s: s.close(), 45: enter}
    frame = market(60, volatility=1e-5).assign(logit=1.0)
    assert play(frame, script, fixed(0.5, max_risk=0.01), cash=1e6).fills[-1] == pytest.approx(units, rel=0.02)


def test_a_given_peak_counts_as_a_drawdown():
    assert play(steady(), {0: buy}, fixed(0.5, max_drawdown=0.2, peak=20_000)).fills == []
    with pytest.raises(cs.InputError, match="peak is -1"):
        play(steady(), {0: buy}, fixed(0.5, peak=-1))


@pytest.mark.parametrize("limit", ["max_net", "max_gross"])
@pytest.mark.parametrize("first", ["close", "sell"])
def test_a_second_exit_makes_no_more_room_and_takes_none(first, limit):
    script = {0: buy, 2: lambda s: (getattr(s, first)("A"), s.close("A"), s.buy("B"), s.buy("C"))}
    strategy = play(cerebro_for(steady(), steady(), steady()), script, fixed(0.5, **{limit: 0.6}))
    assert positions(strategy) == [0, 30, 30]


def test_an_entry_goes_on_waiting_for_an_exit_that_is_sent_again():
    script = {0: buy, 2: lambda s: (s.close("A"), s.buy("B")), 3: lambda s: (s.cancel(s.results[-1][0]), s.close("A"))}
    strategy = play(cerebro_for(_with_holiday(), steady(8)), script, fixed(0.8))
    assert strategy.fills == [80, -80, 80]
    assert strategy.orders[-1].executed.dt == strategy.orders[-2].executed.dt


def test_an_entry_takes_the_room_that_there_is_once_an_exit_has_stalled():
    script = {0: buy, 2: lambda s: (s.close("A"), s.buy("B"))}
    with pytest.warns(cs.SizingWarning, match="B .* was cut to the cash"):
        assert positions(play(cerebro_for(steady(3), steady(20)), script, fixed(0.8))) == [80, 19]
