import numpy as np
import pandas as pd
import pytest
from markets import FREE, as_bars, market, predictions, raw_fixed, run, typed

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream

NONE = np.nan


@pytest.mark.parametrize(
    ("bar", "side", "exit_price"),
    [
        ([100, 104, 99.5, 101], 1, 103),
        ([100, 101, 98, 100], 1, 99),
        ([100, 104, 98, 104], 1, 99),
        ([95, 104, 95, 100], 1, 95),
        ([105, 105, 98, 100], 1, 105),
        ([100, 100.5, 96, 100], -1, 97),
        ([100, 102, 96, 96], -1, 101),
        ([100, 100.5, 99.5, 100], 1, 100.2),
    ],
    ids=["target", "stop", "both", "gap through stop", "gap through target", "short", "short both", "time"],
)
def test_the_run_exits_where_its_label_does(bar, side, exit_price):
    frame = typed([[90] * 4 + [1], [100] * 4 + [NONE], [*bar, NONE], [100.2] * 4 + [NONE]]).assign(side=side)
    label = {"horizon": 2, "take_profit": 0.03, "stop_loss": 0.01}
    comparison = run(frame, **raw_fixed(), label=label, signals={"side": "side"}, broker=FREE)
    assert comparison.orders["price"].iloc[[0, -1]].tolist() == pytest.approx([100, exit_price])
    assert comparison.orders["units"].sum() == pytest.approx(0, abs=1e-9)
    assert comparison.backtester.moves == pytest.approx([side * (exit_price / 100 - 1)])


def test_barriers_in_volatility_follow_it():
    frame = market(300)
    label = {"horizon": 50, "take_profit": 2, "stop_loss": 2, "barrier_unit": "volatility"}
    decisions, rows = Stream(RunSettings(**label), ["a"]).decide(as_bars(frame))
    trades = decisions.observation.log.trades
    np.testing.assert_allclose(trades["stop_loss"], 2 * rows["volatility"][trades["row"]])
    assert (np.diff(decisions.observation.log.resolved) < 0).any(), "they resolve out of order"


def test_supplied_outcomes_are_learned_when_they_resolve():
    frame, rng = market(700), np.random.default_rng(0)
    frame["logit"], outcomes = predictions(700, slope=1)
    frame.loc[rng.random(700) < 0.3, "logit"] = NONE
    delays = rng.integers(1, 30, 700)
    frame["won"] = np.where(rng.random(700) < 0.1, NONE, outcomes)
    frame["known"] = pd.bdate_range(frame.index[0], periods=800)[np.arange(700) + delays]
    comparison = run(frame, signals={"outcome": "won", "resolved_at": "known"}, calibrators={"t": "temperature"})
    expected = cs.walk_forward(cs.Temperature(), frame["logit"], frame["won"], delay=delays)
    np.testing.assert_allclose(comparison.decisions["probability"], expected, atol=1e-7)
