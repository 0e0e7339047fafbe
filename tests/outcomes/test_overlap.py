import numpy as np
import pytest
from markets import market
from sizes import traced

from calibrated_sizing.outcomes.overlap import Overlap
from calibrated_sizing.outcomes.trade import Outcome


@pytest.mark.parametrize(("horizon", "lowest", "highest"), [(1, 1, 1.6), (10, 5.5, 9)])
def test_overlap_is_measured_from_the_outcomes(horizon, lowest, highest):
    steps = np.random.default_rng(0).normal(size=20_000)
    outcomes = Outcome.zeros(20_000)
    outcomes["outcome"] = np.convolve(steps, np.ones(horizon), "same") > 0
    outcomes["score"], outcomes["overlapping"] = np.random.default_rng(1).normal(size=20_000), 9
    Overlap(10).measure(outcomes)
    assert lowest <= outcomes["level_overlap"][-1] <= highest
    assert outcomes["slope_overlap"][-1] < 1.6, "fresh logits make fresh evidence about the slope"
    assert outcomes["slope_overlap"][20] > 3, "until it is measured, overlap is assumed"


def test_overlapping_outcomes_count_for_less():
    frame = market(3000)
    frame["logit"] = np.log(frame["open"].shift(-21) / frame["open"]).rolling(20).mean() * 3 + np.sin(
        np.arange(3000) / 40
    )
    short, long = (np.nanmedian(traced(frame, horizon=horizon)["uncertainty"]) for horizon in (1, 20))
    assert long > 2 * short
