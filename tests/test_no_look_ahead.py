"""Changing the future changes no past decision, and streaming equals batch, for every kind of run."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from cerebros import Timed, cerebro_for, play
from markets import as_bars, eventful, market, run, stacked, with_friction
from outputs import FORMS, in_every_form, label_for

import calibrated_sizing as cs
from calibrated_sizing import calibration, rules
from calibrated_sizing.outcomes.events import NEW_VERSION
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.rules.base import BookRule

CALIBRATORS = [kind().type for kind in calibration.CALIBRATORS]
RULES = [kind(long=1) if kind is rules.TopK else kind() for kind in rules.RULES]
RULES += [rules.Kelly(tolerance={"drawdown": 0.3, "chance": 0.1})]
LIMITS = {"max_weight": 2, "max_gross": 3, "max_net": 2, "max_volatility": 0.3, "max_risk": 0.03}
EVERY_CALIBRATOR = {"calibrators": {name: name for name in CALIBRATORS}, "label": {"horizon": 3}}
EVERY_RULE = {"calibrators": {"t": "temperature"}, "rules": dict(enumerate(RULES)), "broker": {"fill": "close"}}
BARRIERS = {"label": {"horizon": 8, "take_profit": 0.02, "stop_loss": 0.01}, "limits": LIMITS | {"max_drawdown": 0.1}}
KELLYS = [{"type": "kelly"} | keys for keys in ({}, {"prior_sharpe": 1}, {"hold_drift": True})]
SCHEDULES = ["every_bar", "signals", "weekly", "monthly", 3]
CASES = [(one, None) for one in (EVERY_CALIBRATOR, EVERY_RULE, BARRIERS, {"pooled": True}, {"pooled": False})]
# With events at bar 240, a misprint is the first changed bar; at 239 the last unchanged one; at 255 a new scale is new.
CASES += [
    ({"rebalance": rebalance, "rules": dict(enumerate(KELLYS)), "engine": "fast"}, at)
    for rebalance, at in zip(SCHEDULES, (239, 255, 240, 200, 280), strict=True)
]


@pytest.mark.parametrize(("settings", "events_at"), CASES, ids=range(len(CASES)))
def test_changing_the_future_changes_no_past_decision(settings, events_at):
    frames = {"A": market(330, skill=1), "B": market(330, 1, skill=1)[20:].drop(market(330).index[50::17])}
    if events_at:
        frames = eventful(frames, events_at)
    cut = frames["A"].index[260]
    changed = {name: pd.concat([frame[frame.index < cut], market(400, 2)[cut:]]) for name, frame in frames.items()}
    changed["B"] = changed["B"][changed["B"].index < cut]
    assert_the_past_is_alike(frames, changed, cut, settings)


def test_no_past_decision_knows_of_a_coming_locked_limit():
    frame = market(330, skill=1).assign(funding=1e-3)
    locked, cut = frame.copy(), frame.index[260]
    locked.iloc[260, :4] = 1.2 * frame["close"].iloc[259]
    settings = {"label": {"horizon": 8, "take_profit": 0.1, "stop_loss": 0.1}, "engine": "fast"}
    assert_the_past_is_alike({"A": frame}, {"A": locked}, cut, settings)


@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_no_past_decision_knows_whether_a_silent_symbol_returns(fill):
    frames = {name: with_friction(market(330, seed, skill=1), seed) for seed, name in enumerate("ABC")}
    frames["A"] = frames["A"].reindex(market(330).index).ffill()
    cut, silent = frames["A"].index[260], frames["A"].index[225]
    frames["B"] = frames["B"].query("time < @silent or time > @cut")
    changed = {
        "A": frames["A"],
        "B": frames["B"][:silent],
        "C": pd.concat([frames["C"].query("time < @cut"), market(400)[cut:]]),
    }
    settings = {"broker": {"fill": fill, "impact": 1, "cash_rate": 0.03}, "limits": {"max_participation": 0.1}}
    assert_the_past_is_alike(frames, changed, cut, settings | {"engine": "fast"})


FILLS = ["next_open", "close", "next_close"]
BOOKS = [rules.Kelly(prior_sharpe=1), rules.ScaledForecast(), rules.TopK(long=1, short=1)]


def changing_universe(seed):
    a, b, c = (market(330, seed + number, skill=1) for number in range(3))
    return in_every_form({"A": a, "B": b[20:].drop(b.index[50::17]), "C": c, "D": market(200, seed + 3, skill=1)})


@pytest.mark.parametrize("relative", [False, True], ids=["outright", "relative"])
@pytest.mark.parametrize("form", FORMS)
def test_changing_the_future_changes_no_past_decision_in_any_form(form, relative):
    frames, later = changing_universe(0), changing_universe(7)
    cut = frames["A"].index[260]
    changed = {name: pd.concat([one[one.index < cut], later[name][cut:]]) for name, one in frames.items()}
    changed["B"] = changed["B"][changed["B"].index < cut]
    settings = {
        "signals": FORMS[form],
        "label": label_for(form) | {"relative": relative},
        "calibrators": {"raw": "none", "t": "temperature"},
        "rules": dict(enumerate(BOOKS)),
        "broker": {"fill": FILLS[(list(FORMS).index(form) + relative) % 3]},
        "engine": "fast",
    }
    assert_the_past_is_alike(frames, changed, cut, settings)


@pytest.mark.parametrize("form", ["predicted_price", "models"])
def test_later_predictions_do_not_decide_whether_past_ones_are_adjusted(form):
    frames = {name: one.assign(adj_close=0.8 * one["close"]) for name, one in changing_universe(0).items()}
    cut = frames["A"].index[260]
    later = in_every_form({"A": market(900, 9)})["A"][cut:]
    later = later.assign(adj_close=0.8 * later["close"], target=0.8 * later["target"])  # long enough to outvote
    changed = frames | {"A": pd.concat([frames["A"][:260], later])}
    assert_the_past_is_alike(frames, changed, cut, {"signals": FORMS[form], "engine": "fast"})


def assert_the_past_is_alike(frames, changed, cut, settings):
    before, after = (run(one, **settings) for one in (frames, changed))
    first, second = (one.decisions.query("time < @cut", local_dict={"cut": cut}) for one in (before, after))
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True), check_exact=True)
    pd.testing.assert_frame_equal(before.equity[:260], after.equity[:260], check_exact=True)
    assert (first.groupby("run")["target_weight"].std() > 0).mean() > 0.8


@pytest.mark.parametrize(
    "sizing",
    [LIMITS, {"signal": "trade"}, {"rebalance": "weekly", "rule": KELLYS[1] | KELLYS[2]}],
    ids=["read ahead", "brackets", "informed"],
)
def test_changing_the_future_changes_no_past_order_of_the_sizer(sizing):
    def enter_or_leave(strategy):
        for feed in strategy.datas:
            if not strategy.getposition(feed):
                prices = {"stopprice": feed.close[0] * 0.99, "limitprice": feed.close[0] * 1.01}
                strategy.buy_bracket(feed, exectype=bt.Order.Market, **prices)

    def orders(frames):
        cerebro = cerebro_for(*frames, cash=1e6, fees={"leverage": 9})
        return [(order.created.dt, order.size) for order in play(cerebro, enter_or_leave, sizing).orders if order.size]

    frames = [market(400, seed, skill=1) for seed in (0, 1)]
    cut, later = bt.date2num(frames[0].index[300]), market(400, 2)[300:]
    before, after = orders(frames), orders([pd.concat([frame[:300], later]) for frame in frames])
    past = sorted(order for order in before if order[0] < cut)
    assert past == sorted(order for order in after if order[0] < cut)
    assert len(past) > 30
    assert before != after


@pytest.mark.parametrize("timer", ["plain", "cheating"])
@pytest.mark.parametrize("logit", ["logit", "score"])
@pytest.mark.parametrize(
    "mode",
    [{}, {"preload": False}, {"preload": False, "feed": cs.SignalData}],
    ids=["preloaded", "streamed", "read ahead"],
)
def test_changing_the_future_changes_no_order_from_a_timer(timer, logit, mode):
    class Scoring(Timed):
        def __init__(self):
            super().__init__()
            self.score = bt.ind.SMA(self.data.logit, period=1)

    def sizes(frame):
        cerebro = cerebro_for(frame, cash=1e6, fees={"leverage": 9}, **mode)
        cerebro.broker.set_coo(timer == "cheating")
        cerebro.addstrategy(Scoring, timer=timer, script=lambda s: [one.size for one in cs.order_target_weight(s)])
        cerebro.addsizer(cs.CalibratedSizer, logit=logit, calibrator="none", rule="fixed", max_drawdown=0.9)
        return cerebro.run()[0].results

    # A cheating timer fires at bar 30's open, so the rest of that bar is its future too.
    frame, first = market(40, skill=1), 30 if timer == "cheating" else 31
    changed = pd.concat([frame[:first], market(40, 2)[first:].assign(logit=-frame["logit"])])
    changed.loc[frame.index[30], "open"] = frame["open"].iloc[30]
    before, after = sizes(frame), sizes(changed)
    assert before[:31] == after[:31]
    assert before[30]
    assert before[31] != after[31]


@pytest.mark.parametrize("seed", range(33))
def test_any_split_into_chunks_gives_the_same_decisions(seed):
    rng = np.random.default_rng(seed)
    rule = RULES[seed % len(RULES)]
    barriers = {} if isinstance(rule, BookRule) else {"take_profit": 0.02, "stop_loss": 0.02}
    settings = RunSettings(
        calibrator=CALIBRATORS[seed % len(CALIBRATORS)],
        rule=rule,
        horizon=int(rng.integers(1, 7)),
        fill=str(rng.choice(["next_open", "close"])),
        pooled=bool(rng.integers(2)),
        **[{}, LIMITS, barriers][seed % 3],
    )
    frames = [market(700, seed, 1), market(700, seed + 1, 1)[100:], market(700, seed + 2, 1)[:500]][
        : rng.integers(1, 4)
    ]
    bars, names = as_bars(*(frame[rng.random(len(frame)) < 0.95] for frame in frames)), "abc"[: len(frames)]
    bars["score"][rng.random(len(bars)) < 0.2] = np.nan
    whole = assert_any_split_is_alike(settings, names, bars, rng)
    assert whole["target_weight"].any() or settings.calibrator.type == "base_rate"


@pytest.mark.parametrize("seed", range(15))
def test_any_split_gives_the_same_track_record_through_events_and_on_a_schedule(seed):
    rng = np.random.default_rng(seed)
    settings = RunSettings(
        calibrator=["temperature", "adaptive"][seed % 2],
        rule=KELLYS[seed % 3],
        rebalance=SCHEDULES[seed % 5],
        horizon=int(rng.integers(1, 7)),
        fill=str(rng.choice(["next_open", "close"])),
        pooled=[None, None, True, False][seed % 4],
        **[{}, LIMITS, {"take_profit": 0.02, "stop_loss": 0.02}][rng.integers(3)],
    )
    frames = eventful({name: market(500, seed + number, 1) for number, name in enumerate("abc")}, 250)
    frames["b"] = with_friction(frames["b"], seed).reindex(frames["b"].index).ffill()
    frames["c"] = frames["c"].drop(frames["c"].index[300:320])
    bars = as_bars(frames["a"], frames["b"][rng.random(500) < 0.95][60:], frames["c"][:400])
    bars["score"][np.isin(bars["time"], bars["time"][::23])] = np.nan
    whole = assert_any_split_is_alike(settings, "abc", bars, rng)
    assert whole["target_weight"].any()
    assert np.bitwise_or.reduce(whole["events"]) == NEW_VERSION - 1, "every other event should be named"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", FORMS)
def test_any_split_gives_the_same_decisions_in_any_form(form, seed):
    rng, frames = np.random.default_rng([seed, len(form)]), changing_universe(seed)
    settings = FORMS[form] | label_for(form) | {"rule": BOOKS[seed % 3], "relative": seed >= 3}
    settings |= {"fill": str(rng.choice(FILLS)), "rebalance": SCHEDULES[rng.integers(len(SCHEDULES))]}
    bars, pipeline = stacked(frames).sort_index(kind="stable"), cs.Pipeline(list(frames), **settings)
    chunks = np.cumsum(~bars.index.duplicated() & (rng.random(len(bars)) < 0.1))
    parts = pd.concat([pipeline.update(part) for _, part in bars.groupby(chunks)], ignore_index=True)
    pd.testing.assert_frame_equal(parts, cs.Pipeline(list(frames), **settings).update(bars), check_exact=True)
    assert parts["target_weight"].any()


def assert_any_split_is_alike(settings, names, bars, rng):
    whole, stream = Stream(settings, names).decide(bars)[1], Stream(settings, names)
    cuts = 1 + np.flatnonzero((np.diff(bars["time"]) > 0) & (rng.random(len(bars) - 1) < rng.choice([0.02, 1])))
    parts = np.concatenate([stream.decide(part)[1] for part in np.split(bars, cuts)])
    pd.testing.assert_frame_equal(pd.DataFrame(parts), pd.DataFrame(whole), check_exact=True)
    assert np.isfinite(whole["target_weight"]).all()
    return whole
