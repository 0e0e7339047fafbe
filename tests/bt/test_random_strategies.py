"""Seeded random strategies, on markets whose prices barely move, so that any excess is the sizer's."""

import backtrader as bt
import numpy as np
import pytest
from cerebros import LiveData, Timed, cerebro_for, fixed, play, positions, steady
from markets import market
from real_brokers import Remote

import calibrated_sizing as cs

BARS, FEEDS, VOLATILITY = 40, 3, 0.0005
PRICES_MOVED = 1.02


def act(strategy, feed, choice, side, draw):
    price, near = feed.close[0], side * VOLATILITY * (0.5 + 2 * draw)
    enter, leave = (strategy.buy, strategy.sell)[::side]
    if choice == 0:
        enter(feed)
    elif choice == 1:
        enter(feed, portion=0.2 + 0.8 * draw)
    elif choice == 2:
        strategy.close(feed)
    elif choice == 3:
        cs.order_target_weight(strategy, feed, None if draw < 0.5 else side * draw)
    elif choice == 4:
        bracket = strategy.buy_bracket if side > 0 else strategy.sell_bracket
        kind = bt.Order.Market if draw < 0.6 else bt.Order.Limit
        bracket(feed, price=price, exectype=kind, stopprice=price * (1 - 2 * near), limitprice=price * (1 + 2 * near))
    elif choice == 5:
        first = enter(feed, exectype=bt.Order.Limit, price=price * (1 - near))
        strategy.resting[feed] = first, enter(feed, exectype=bt.Order.Stop, price=price * (1 + near), oco=first)
    elif choice == 6 and enter(feed):
        leave(feed, exectype=bt.Order.StopTrail, trailpercent=abs(near))
    elif choice == 7:
        for order in filter(None, strategy.resting.pop(feed, ())):
            strategy.cancel(order)


class Random(Timed):
    params = (("seed", 0), ("shuffle", 0))

    def start(self):
        self.plan, self.sequence = (np.random.default_rng(seed) for seed in (self.p.seed, self.p.shuffle))
        self.resting, self.weights = {}, []

    def act(self):
        plans = [(int(self.plan.integers(12)), int(self.plan.choice([1, -1])), self.plan.random()) for _ in self.datas]
        for number in self.sequence.permutation(FEEDS):
            act(self, self.datas[number], *plans[number])

    def next(self):
        self.weights.append([self.getposition(one).size * one.close[0] / self.broker.getvalue() for one in self.datas])
        super().next()


def play_at_random(seed, shuffle):
    rng = np.random.default_rng(seed)
    frames = [market(BARS, FEEDS * seed + one, volatility=VOLATILITY).assign(volume=1e6) for one in range(FEEDS)]
    is_real = seed % 5 == 4
    fees = {"leverage": rng.choice([1, 10]), "commission": rng.choice([0, 1e-5])}
    cerebro = cerebro_for(*frames, cash=1e5, fees=fees, feed=LiveData if is_real else cs.SignalData)
    if is_real:
        cerebro.broker = Remote()
    elif rng.random() < 0.4:
        cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=150))
    limits = {"max_weight": rng.choice([0.3, 0.6]), "max_gross": rng.choice([0.6, 1.0])}
    for number in range(rng.integers(1, 3)):
        timer = rng.choice([None, "plain", "cheating"])
        cerebro.addstrategy(Random, seed=[seed, number], shuffle=shuffle, timer=timer)
    cerebro.addsizer(cs.CalibratedSizer, **fixed(0.5, reverse=bool(rng.integers(2)), **limits))
    return cerebro.run(), limits


def fills(strategies):
    orders = [(number, order) for number, one in enumerate(strategies) for order in one.orders]
    return sorted(
        (at, one.data._name, bit.dt, bit.size, bit.price) for at, one in orders for bit in one.executed.exbits
    )


@pytest.mark.parametrize(
    "seed", [*range(12), 24, 26, 27, 35, 77, 99, 124, 130, 165, 181, 248, 298, 451, 815, 853, 896, 928, 2045]
)
def test_no_limit_is_passed_and_the_order_of_calls_changes_no_fill(seed):
    strategies, limits = play_at_random(seed, shuffle=0)
    weights = np.abs(strategies[0].weights)
    assert 0.1 < weights.max() <= limits["max_weight"] * PRICES_MOVED
    assert weights.sum(axis=1).max() <= limits["max_gross"] * PRICES_MOVED
    assert not any(one.statuses & {"Margin", "Rejected"} for one in strategies)
    assert fills(strategies) == fills(play_at_random(seed, shuffle=1)[0])


@pytest.mark.parametrize("limit", ["max_gross", "max_net"])
@pytest.mark.parametrize("is_group", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_totals_hold_through_holidays_and_repeated_calls(seed, is_group, limit):
    rng, totals = np.random.default_rng(seed), []

    def script(strategy):
        totals.append(sum(positions(strategy)))
        for _ in range(rng.integers(5) * (len(totals) > 1)):
            (strategy.buy if rng.random() < 0.6 else strategy.close)(strategy.datas[rng.integers(FEEDS)])

    frames = [steady(20).assign(volume=1e6)[np.r_[True, rng.random(19) > 0.25]] for _ in range(FEEDS)]
    cerebro = cerebro_for(*frames, fees={"leverage": 10})
    if seed % 2:
        cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=25))
    limits = {"groups": {"all": {"symbols": ["A", "B", "C"], limit: 0.6}}} if is_group else {limit: 0.6}
    play(cerebro, script, fixed(0.5, **{"max_gross": 3} | limits))
    assert 25 <= max(totals) <= 60
