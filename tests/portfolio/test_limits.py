import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import FREE, market, raw_fixed, run, typed
from sizes import traced

import calibrated_sizing as cs


def test_long_only():
    decisions = run(market(100), **raw_fixed(), limits={"long_only": True}).decisions
    assert decisions.groupby("limit")["target_weight"].unique().map(list).to_dict() == {"none": [1], "long_only": [0]}


def test_the_volatility_cap():
    comparison = run(market(2000), **raw_fixed(5), limits={"max_weight": 5, "max_volatility": 0.1})
    assert comparison.summary["volatility"].item() == pytest.approx(0.1, rel=0.08)
    assert comparison.summary["at_max_volatility"].item() == 1


def test_the_drawdown_throttle_in_every_interface():
    frame, limits = typed([[price] * 4 + [1] for price in (100, 100, 85, 85)]), {"max_drawdown": 0.2}
    assert run(frame, **raw_fixed(), limits=limits, broker=FREE).decisions["target_weight"].tolist() == pytest.approx(
        [1, 1, 0.5, 0.5]
    )
    sizing = {"calibrator": "none", "rule": "fixed"} | limits
    assert play(frame, cs.order_target_weight, sizing, fees={"leverage": 2}).fills == [100, -50]
    pipeline = cs.Pipeline(**sizing)
    steps = [pipeline.step(time, 100, 1.0, equity=equity) for time, equity in frame["close"].items()]
    assert (steps[-1].target_weight, steps[-1].limit) == (pytest.approx(0.5), "max_drawdown")


def test_the_cap_on_equity_at_risk():
    rows = pd.DataFrame(traced(market(), calibrator="none", rule="fixed", max_risk=0.005, stop_loss=0.02))[10:]
    np.testing.assert_allclose(rows["target_weight"].abs() * (0.02 + 0.58 * rows["volatility"]), 0.005)
