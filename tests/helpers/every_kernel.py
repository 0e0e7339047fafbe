"""Figures from small runs that reach every calibrator, rule, limit and engine. As a script, it saves them."""

import sys
import warnings

import backtrader as bt
import numba
import numpy as np
import pandas as pd
from cerebros import cerebro_for, play
from markets import eventful, market, predictions, raw_fixed, run, with_friction
from outputs import FORMS, in_every_form, label_for
from scipy.special import expit

import calibrated_sizing as cs
from calibrated_sizing.calibration import CALIBRATORS
from calibrated_sizing.rules import RULES

ONE = market(150, skill=1)
THREE = {"A": ONE, "B": market(150, 1, skill=1)[15:], "C": market(150, 2, skill=1, volatility=0.03)[:100]}
RAW, SHORT = {"raw": "none"}, {"min_history": 30, "window": 60}
BROKER = {"slippage": 0.0005, "borrow_rate": 0.03, "financing_rate": 0.05}
BARRIERS = {"horizon": 5, "take_profit": 0.02, "stop_loss": 0.015}
LIMITS = {
    "max_risk": 0.002,
    "long_only": True,
    "max_weight": 0.3,
    "max_gross": 0.5,
    "max_net": 0.2,
    "max_volatility": 0.05,
    "max_drawdown": 0.02,
    "max_turnover": 0.3,
    "groups": {"AB": {"symbols": ["A", "B"], "max_net": 0.2}, "BC": {"symbols": ["B", "C"], "max_gross": 0.5}},
}


def comparisons():
    calibrators = {kind().type: {key: SHORT[key] for key in SHORT if key in kind.model_fields} for kind in CALIBRATORS}
    calibrators |= {"none": {}, "fading": {"type": "platt", "half_life": 40, "min_history": 30}}
    yield "calibrators", run(ONE[:100], calibrators=calibrators, label={"horizon": 2}, engine="fast")
    rules = {kind().type: {} for kind in RULES} | {"tolerant": cs.Kelly(tolerance={"drawdown": 0.3, "chance": 0.1})}
    rules |= {"full": cs.Kelly(fraction=2), "top_k": cs.TopK(long=1)}
    yield "rules", run(ONE, calibrators=RAW, rules=rules, limits={"max_weight": 99}, engine="fast")
    rules = {"kelly": {}, "fixed": {}}
    for name, value in LIMITS.items():
        yield name, run(THREE, calibrators=RAW, rules=rules, limits={name: value}, engine="fast")
    future = {"A": {"multiplier": 50, "margin": 4000, "fee_per_unit": 1}}
    for engine in "fast", "backtrader":
        settings = {"label": BARRIERS, "broker": BROKER, "instruments": future, "limits": {"max_weight": 3}}
        yield engine, run(THREE, **raw_fixed(3), **settings, engine=engine)
    thin = {name: with_friction(frame, 0) for name, frame in THREE.items()}
    broker, limits = {"impact": 1, "cash_rate": 0.02, "min_fee": 1}, {"max_participation": 0.1}
    yield "friction", run(thin, calibrators=RAW, rules=rules, broker=broker, limits=limits, engine="fast")
    settings = {"calibrators": {"temperature": SHORT}, "pooled": True, "engine": "fast"}
    classes = {name: frame.assign(flat=0.2, down=0.0) for name, frame in THREE.items()}
    yield "classes", run(classes, signals={"logit": ["down", "flat", "logit"]}, label={"flat": 0.003}, **settings)
    label = {"horizon": 5, "take_profit": 2, "stop_loss": 1, "barrier_unit": "volatility"}
    yield "trades", run(THREE, signals={"side": "long"}, label=label, **settings)
    events = eventful({"A": market(200, skill=1), "B": market(200, 1, skill=1), "C": THREE["C"]}, 110)
    rules = {"kelly": {}, "informed": cs.Kelly(prior_sharpe=1, hold_drift=True)}
    for rebalance in "every_bar", "signals", "weekly", 3:
        yield f"events, {rebalance}", run(events, rules=rules, rebalance=rebalance, **settings)
    frames = in_every_form(THREE)
    for form, keys in FORMS.items():
        yield f"form {form}", run(frames, signals=keys, label=label_for(form), **settings)
    rules = {"kelly": {}, "forecast": {}, "top_k": {"long": 1, "short": 1}}
    settings |= {"calibrators": RAW | settings["calibrators"], "label": {"horizon": 2, "relative": True}}
    for form, fill in ("score", "next_open"), ("models", "next_close"):
        yield f"relative {form}", run(frames, signals=FORMS[form], rules=rules, broker={"fill": fill}, **settings)


def enter_with_brackets(strategy):
    for feed in strategy.datas:
        if not strategy.getposition(feed):
            prices = {"stopprice": feed.close[0] * 0.99, "limitprice": feed.close[0] * 1.01}
            strategy.buy_bracket(feed, exectype=bt.Order.Market, **prices)


def figures():
    found = {}
    for name, comparison in comparisons():
        found[f"{name}: decisions"] = comparison.decisions.select_dtypes("number").to_numpy(float)
        # Which limit is named for a weight of zero can turn on rounding.
        limited = comparison.decisions.query("abs(target_weight) > 1e-9 or limit == 'long_only'")
        found[f"{name}: limits"] = limited["limit"].to_numpy().astype(str)
        found[f"{name}: equity"] = comparison.equity.to_numpy()
        if name in ("calibrators", "fast"):
            found[f"{name}: summary"] = comparison.summary.select_dtypes("number").to_numpy(float)
    cerebro = cerebro_for(ONE, market(150, 1, skill=1), cash=1e6, fees={"leverage": 9}, preload=False)
    sizing = {"calibrator": "none", "max_gross": 1.5, "max_volatility": 0.2, "max_risk": 0.02, "max_drawdown": 0.2}
    found["sizer"] = np.array(play(cerebro, enter_with_brackets, sizing).fills, float)
    logits, outcomes = predictions(200)
    audit = cs.audit(pd.DataFrame({"p": expit(logits), "y": outcomes}), "p", "y")
    found["audit"] = pd.Series(audit.scores).to_numpy(float)
    return found


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", cs.SizingWarning)
    np.savez(sys.argv[1], interpreted=numba.config.DISABLE_JIT, **figures())
