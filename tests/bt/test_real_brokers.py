from functools import partial

import backtrader as bt
import pandas as pd
import pytest
from cerebros import LiveData, at_prices, buy, cerebro_for, fixed, play, sell, steady
from real_brokers import OPENING, AlpacaBroker, CCXTBroker, Gateway, OandaBroker, Remote, ib_cerebro

import calibrated_sizing as cs
from calibrated_sizing.bt.trader import Trader
from calibrated_sizing.bt.venues import Real


def on_ib(gateway, script, symbols="A", weight=0.5, cerebro=None, **sizing):
    sizing = fixed(weight, logit=lambda feed: 1.0) | sizing
    return play(cerebro or ib_cerebro(gateway, symbols), script, sizing)


def bracket(strategy, feed="A"):
    return strategy.buy_bracket(strategy.getdatabyname(feed), exectype=bt.Order.Market, stopprice=90, limitprice=120)


def minutes(count, start):
    frame = steady(count).set_axis(pd.date_range(start, periods=count, freq="min"))
    return bt.feeds.PandasData(dataname=frame, timeframe=bt.TimeFrame.Minutes)


def test_an_order_is_sent_once_in_whole_units_and_is_the_one_that_the_strategy_holds():
    gateway = Gateway(5)
    strategy = on_ib(gateway, {0: buy, 1: buy, 2: sell})
    assert gateway.sent == [("A", "MKT", 50), ("A", "MKT", -50)]
    assert {type(order.m_totalQuantity) for _, order in gateway.placed} == {int}
    first = strategy.results[0]
    assert (first.ref, first.getstatusname(), strategy.fills) == (strategy.orders[0].ref, "Completed", [50, -50])


def test_nothing_is_sent_on_bars_from_backfill_from():
    gateway = Gateway(3)
    cerebro = ib_cerebro(gateway, backfill_from=minutes(30, OPENING - pd.Timedelta(hours=1)))
    strategy = on_ib(gateway, buy, cerebro=cerebro)
    assert (len(strategy), gateway.sent) == (33, [("A", "MKT", 50)])
    assert bt.num2date(gateway.placed[0][1].created.dt) == OPENING


@pytest.mark.parametrize("enter", [buy, cs.order_target_weight])
def test_an_entry_queued_with_message_399_is_not_sent_again(enter):
    gateway = Gateway(8)
    gateway.queues = True
    with pytest.warns(cs.SizingWarning, match="may only be queued"):
        on_ib(gateway, enter)
    assert gateway.sent == [("A", "MKT", 50)]


@pytest.mark.parametrize("leave", [sell, lambda s: s.close(), partial(cs.order_target_weight, target=0)])
def test_nor_is_an_exit(leave):
    def script(strategy):
        gateway.queues = 2 < len(strategy) < 7
        return buy(strategy) if len(strategy) == 1 else strategy.position and len(strategy) > 2 and leave(strategy)

    gateway = Gateway(9)
    on_ib(gateway, script, logit=lambda feed: 1.0 if len(feed) < 3 else -1.0)
    assert (gateway.sent, gateway.held["A"]) == ([("A", "MKT", 50), ("A", "MKT", -50)], 0)


def test_a_brackets_legs_share_its_cut_and_name_their_parent():
    gateway = Gateway(2)
    on_ib(gateway, {0: lambda s: (bracket(s), bracket(s, "B"))}, "AB", weight=0.8)
    assert gateway.sent == [(name, *leg) for name in "AB" for leg in (("MKT", 50), ("STP", -50), ("LMT", -50))]
    links = [(order.m_parentId, order.m_transmit) for _, order in gateway.placed[:3]]
    assert links == [(0, False), (1, False), (1, True)]


@pytest.mark.parametrize(("logit", "bar", "cancelled"), [(-1.0, 1, []), (1.0, 0, []), (1.0, 1, [1, 2, 3])])
def test_a_bracket_can_be_cancelled_whether_declined_unsent_or_sent(logit, bar, cancelled):
    def script(strategy):
        if len(strategy) == 1:
            strategy.legs = strategy.buy_bracket(price=95, stopprice=90, limitprice=120)
        for leg in strategy.legs if len(strategy) == bar + 1 else ():
            strategy.cancel(leg)

    gateway = Gateway(3)
    strategy = on_ib(gateway, script, logit=lambda feed: logit)
    assert (gateway.cancelled, len(gateway.placed)) == (cancelled, len(cancelled))
    assert (len(strategy.orders), strategy.statuses) == (3, {"Canceled"})


def test_the_legs_of_a_closed_position_are_cancelled():
    gateway = Gateway(7)
    on_ib(gateway, {0: bracket, 2: lambda s: s.close()})
    assert (gateway.cancelled, gateway.held["A"]) == ([2, 3], 0)


def tied(strategy, first_price=80):
    first = strategy.buy(exectype=bt.Order.Limit, price=first_price)
    return first, strategy.buy(exectype=bt.Order.Stop, price=125, oco=first)


def test_entries_tied_by_oco_each_get_their_size_in_one_group():
    gateway = Gateway(2)
    on_ib(gateway, {0: tied}, weight=1)
    assert gateway.sent == [("A", "LMT", 125), ("A", "STP", 80)]
    assert len({order.m_ocaGroup for _, order in gateway.placed}) == 1


def test_an_order_tied_to_one_that_was_never_sent_still_goes():
    gateway = Gateway(2)
    on_ib(gateway, {0: lambda s: s.cancel(tied(s)[0])})
    assert gateway.sent == [("A", "STP", 40)]


def test_a_rotation_sends_the_sale_first():
    gateway = Gateway(4)
    on_ib(gateway, {0: lambda s: s.buy("B"), 2: lambda s: (s.buy("A"), s.close("B"))}, "AB", weight=1)
    assert gateway.sent == [("B", "MKT", 100), ("B", "MKT", -100), ("A", "MKT", 100)]


@pytest.mark.parametrize("extra", ["benchmark", "timeframe"])
def test_a_benchmark_or_a_second_timeframe_is_left_alone(extra):
    gateway = Gateway(12)
    cerebro = ib_cerebro(gateway)
    if extra == "benchmark":
        cerebro.adddata(minutes(12, OPENING), name="index")
    else:
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Minutes, compression=5, name="slow")
    strategy = on_ib(gateway, buy, cerebro=cerebro)
    assert gateway.sent == [("A", "MKT", 50)]
    assert set(strategy.analyzers.decisions.get_analysis()["symbol"]) == {"A"}


def cost_sized_for(strategy):
    decisions, _, end = strategy.getsizer().calls.trader.pipeline.step()
    return decisions.observation.log.bars["cost"][end - 1]


def test_costs_are_never_taken_as_zero():
    def cost(commission=0.0, **sizing):
        cerebro = ib_cerebro(gateway := Gateway(2))
        cerebro.broker.setcommission(commission)
        return cost_sized_for(on_ib(gateway, {}, cerebro=cerebro, **sizing))

    with pytest.warns(cs.SizingWarning, match="reports no costs"):
        assert cost() == 0.0002
    assert (cost(cost=0.003), cost(commission=0.001)) == (0.003, 0.001)


def test_an_error_from_the_broker_ends_neither_the_run_nor_sends_a_brackets_legs():
    gateway = Gateway(4)
    gateway.error = OSError("broken pipe")
    with pytest.warns(cs.SizingWarning, match="broken pipe"):
        strategy = on_ib(gateway, {0: bracket})
    assert (len(strategy), gateway.sent) == (4, [])
    assert sorted(order.getstatusname() for order in strategy.orders) == ["Canceled", "Canceled", "Rejected"]


@pytest.mark.parametrize(
    ("symbols", "limits", "sent"), [("A", {"max_weight": 0.5}, []), ("AB", {"max_weight": 3, "max_gross": 3}, ["A"])]
)
def test_the_guard_stops_an_order_that_faulty_sizing_made_too_large(symbols, limits, sent, monkeypatch):
    monkeypatch.setattr(Trader, "units_to", lambda *_: 200.0)
    monkeypatch.setattr(Trader, "needs_cutting", lambda _: False)
    gateway = Gateway(2)
    with pytest.warns(cs.SizingWarning, match=f"refused, as it could pass {list(limits)[-1]}"):
        on_ib(gateway, {0: lambda s: [s.buy(name) for name in symbols]}, symbols, **limits)
    assert [symbol for symbol, _ in gateway.placed] == sent


def test_the_guard_stops_an_exit_that_would_open_a_position(monkeypatch):
    monkeypatch.setattr(Real, "_room", lambda *_: 1e9)
    gateway = Gateway(4)
    with pytest.warns(cs.SizingWarning, match="refused, as it could pass zero"):
        on_ib(gateway, {0: buy, 2: lambda s: (s.close(), s.close())})
    assert gateway.held["A"] == 0


def test_the_guard_stops_an_order_on_a_stale_price():
    gateway = Gateway(10)
    script = {0: lambda s: gateway.silent.add("B"), 8: lambda s: (s.buy("A"), s.buy("B"))}
    with pytest.warns(cs.SizingWarning, match="B .* refused, as its last price is stale"):
        on_ib(gateway, script, "AB")
    assert gateway.sent == [("A", "MKT", 50)]


@pytest.mark.parametrize("leave", [sell, lambda s: s.close()])
def test_on_unknown_equity_only_an_exit_is_sent(leave):
    gateway = Gateway(7)
    script = {0: buy, 1: lambda s: setattr(gateway, "equity", 0.0), 2: lambda s: s.buy(size=1), 3: leave, 5: buy}
    with pytest.warns(cs.SizingWarning) as caught:
        on_ib(gateway, script)
    assert gateway.sent == [("A", "MKT", 50), ("A", "MKT", -50)]
    assert sum("the equity is not known" in str(one.message) for one in caught) == 2


def remote(kind, *frames, backfill=0):
    cerebro = cerebro_for(*frames, feed=partial(LiveData, backfill=backfill))
    cerebro.broker = kind()
    return cerebro


@pytest.mark.parametrize("kind", [CCXTBroker, OandaBroker, AlpacaBroker])
@pytest.mark.parametrize("own_strategy", [True, False])
def test_equity_counts_what_is_held(kind, own_strategy):
    cerebro = remote(kind, at_prices(100, 100, 100, 100, 125, 125, 125), backfill=2)
    if own_strategy:
        play(cerebro, cs.order_target_weight, fixed(0.5))
    else:
        cerebro.addstrategy(cs.CalibratedStrategy, **fixed(0.5))
        cerebro.run()
    assert [order.size for order in cerebro.broker.placed] == [50, -5]  # half of 11,250 is 45 units


def test_equity_can_be_stated():
    assert play(remote(Remote, steady()), {0: buy}, fixed(0.5, equity=lambda broker: 4000)).fills == [20]
    with pytest.raises(cs.InputError, match="equity is 4000; give a function"):
        play(remote(Remote, steady()), {}, fixed(0.5, equity=4000))


def test_a_stop_that_ccxt_reports_as_a_market_order_does_not_count_as_an_exit():
    script = {0: lambda s: (s.buy(), s.sell(exectype=bt.Order.Stop, price=90)), 2: buy}
    strategy = play(remote(CCXTBroker, steady()), script, fixed(0.5))
    assert [order.size for order in strategy.broker.placed] == [50, -50]


def test_negative_starting_cash_does_not_turn_a_fee_into_a_gain():
    cerebro = remote(AlpacaBroker, steady())
    cerebro.broker.setcommission(0.05, commtype=bt.CommInfoBase.COMM_FIXED, stocklike=True)
    assert cost_sized_for(play(cerebro, {})) == 0.0005


@pytest.mark.parametrize("kind", [Remote, CCXTBroker, OandaBroker])
@pytest.mark.parametrize("bar", [1, 2], ids=["with a fill", "alone"])
def test_a_withdrawal_from_a_real_account_is_no_drawdown(kind, bar):
    def withdraw(strategy):
        strategy.broker.cash -= 4000

    cerebro = cerebro_for(steady(8), steady(8), feed=LiveData)
    cerebro.broker = kind()
    script = {0: buy, 5: lambda s: s.buy("B")}
    script[bar - 1] = (lambda s: (s.buy(), withdraw(s))) if bar == 1 else withdraw
    with pytest.warns(cs.SizingWarning, match="-4,000.00; max_drawdown takes that for a withdrawal"):
        assert play(cerebro, script, fixed(0.3, max_drawdown=0.2)).fills == [30, 18]


def test_a_loss_that_a_real_broker_settles_late_is_a_drawdown():
    class Late(Remote):
        """As on futures: its cash is its value, and both are two bars behind."""

        def getvalue(self, datas=None):
            return 10_000 + sum(held.size * (feed.close[-2] - 100) for feed, held in self.positions.items() if held)

        getcash = getvalue

    cerebro = cerebro_for(at_prices(*[100] * 4, *[50] * 6), steady(10), feed=LiveData)
    cerebro.broker = Late()
    with pytest.warns(cs.SizingWarning, match="max_drawdown has been reached"):
        assert play(cerebro, {2: buy, 8: lambda s: s.buy("B")}, fixed(0.5, max_drawdown=0.2)).fills == [50]


def test_a_purchase_of_coins_is_cut_to_the_cash():
    cerebro = cerebro_for(steady(), feed=LiveData)
    cerebro.broker = CCXTBroker()
    assert play(cerebro, {0: buy}, fixed(1)).fills == [98]


def test_a_fill_far_from_both_closes_is_no_withdrawal():
    frame = steady(8)
    frame.iloc[3, [frame.columns.get_loc(name) for name in ("open", "low")]] = 50
    cerebro = cerebro_for(frame, feed=LiveData)
    cerebro.broker = Remote()
    assert play(cerebro, {0: buy, 2: lambda s: s.close(), 5: buy}, fixed(0.5, max_drawdown=0.2)).fills == [50, -50]


def test_old_prices_of_a_backfill_set_no_peak():
    cerebro = cerebro_for()
    cerebro.adddata(feed := LiveData(dataname=at_prices(400, 400, 100, 100, 100, 100), backfill=2), name="A")
    cerebro.broker = CCXTBroker()
    cerebro.broker.getposition(feed).update(25, 100)
    assert play(cerebro, {3: buy}, fixed(0.5, max_drawdown=0.2)).fills == [37]
