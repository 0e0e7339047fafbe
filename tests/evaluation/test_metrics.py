import numpy as np
import pandas as pd
import pytest
from markets import predictions
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss

import calibrated_sizing as cs
from calibrated_sizing.data.clock import to_microseconds
from calibrated_sizing.evaluation.performance import bars_per_year, performance


def test_ece_and_mce_by_hand():
    probabilities, outcomes = [0.95] * 4 + [0.75] * 4 + [0.55] * 2, [1, 1, 1, 0, 1, 1, 1, 0, 1, 0]
    assert cs.ece(probabilities, outcomes) == pytest.approx(0.090)
    assert cs.mce(probabilities, outcomes) == pytest.approx(0.2)


def test_bins_are_closed_on_the_right():
    assert cs.ece([0.65, 0.7], [1, 0]) == pytest.approx(0.175)
    assert cs.ece([0.7, 0.75], [0, 1]) == pytest.approx(0.475)
    assert cs.ece([0, 1, np.nan], [0, 1, 1]) == 0


def test_proper_scores_match_scikit_learn():
    logits, outcomes = predictions(500)
    assert cs.brier(expit(logits), outcomes) == pytest.approx(brier_score_loss(outcomes, expit(logits)))
    assert cs.log_loss(expit(logits), outcomes) == pytest.approx(log_loss(outcomes, expit(logits)))


def test_performance_by_hand():
    figures = performance(np.array([100.0, 110, 88, 121]), per_year=3)
    assert (figures["pnl"], figures["max_drawdown"]) == pytest.approx((21, 0.2))
    assert figures["log_growth"] == pytest.approx(np.log(1.21))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.bdate_range("2020", periods=900), 252),
        (pd.bdate_range("2020", periods=9), 252),
        (pd.date_range("2020", periods=900), 365),
        (pd.date_range("2020", periods=90, freq="W"), 52),
        (pd.date_range("2020", periods=20_000, freq="h"), 8766),
        (pd.date_range("2020", periods=20_000, freq="bh"), 8 * 261),
        (pd.date_range("2020", periods=30, freq="bh"), 8 * 252),
    ],
)
def test_bars_in_a_year(times, expected):
    assert bars_per_year(to_microseconds(times)) == pytest.approx(expected, rel=0.005)
