"""Changing the future changes no past decision, and streaming equals batch, for every kind of run."""

import numpy as np
import pandas as pd
import pytest
from markets import as_bars, market, run

from calibrated_sizing import calibration
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stream import Stream

CALIBRATORS = [kind().type for kind in calibration.CALIBRATORS]
RULES = ["kelly", "kelly_binary", "fixed"]


@pytest.mark.parametrize("fill", ["next_open", "close"])
def test_changing_the_future_changes_no_past_decision(fill):
    frame, other = market(330), market(330, seed=1)
    changed = pd.concat([frame[:250], other[250:]])
    settings = {
        "calibrators": {name: name for name in CALIBRATORS},
        "rules": {name: name for name in RULES},
        "label": {"horizon": 3},
        "broker": {"fill": fill},
    }
    before, after = (run(one, **settings) for one in (frame, changed))
    past = before.decisions["time"] < frame.index[250]
    pd.testing.assert_frame_equal(before.decisions[past], after.decisions[past], check_exact=True)
    pd.testing.assert_frame_equal(before.equity[:250], after.equity[:250], check_exact=True)
    assert (before.decisions[past].groupby("run")["target_weight"].std() > 0).mean() > 0.8
    assert not before.decisions.equals(after.decisions)


@pytest.mark.parametrize("seed", range(12))
def test_any_split_into_chunks_gives_the_same_decisions(seed):
    rng = np.random.default_rng(seed)
    policy = Policy(
        calibrator=CALIBRATORS[seed % len(CALIBRATORS)],
        rule=RULES[seed // len(CALIBRATORS) % len(RULES)],
        horizon=int(rng.integers(1, 7)),
        fill=str(rng.choice(["next_open", "close"])),
    )
    bars = as_bars(market(900, seed))
    bars["logit"][rng.random(900) < 0.2] = np.nan
    whole = Stream(policy, ["a"]).advance(bars)[1]
    stream = Stream(policy, ["a"])
    cuts = np.flatnonzero(rng.random(900) < rng.choice([0.02, 1]))
    parts = np.concatenate([stream.advance(part)[1] for part in np.split(bars, cuts)])
    pd.testing.assert_frame_equal(pd.DataFrame(parts), pd.DataFrame(whole), check_exact=True)
    assert whole["target_weight"].any()
