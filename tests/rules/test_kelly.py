import numpy as np
import pytest
from markets import market
from sizes import sized, traced

import calibrated_sizing as cs


def test_kelly_is_edge_over_second_moment():
    assert sized(cs.Kelly(), 0.55)["size"] == pytest.approx(0.25 * 0.001 / 2e-4)
    assert sized(cs.Kelly(fraction=0.5), 0.45)["size"] == pytest.approx(-0.5 * 0.001 / 2e-4)


def test_kelly_binary_is_the_textbook_rule():
    assert sized(cs.KellyBinary(), 0.6, win=0.02)["size"] == pytest.approx(0.25 * (0.6 / 0.01 - 0.4 / 0.02))
    assert sized(cs.KellyBinary(), 0.3, win=0.02)["size"] == pytest.approx(-0.25 * (0.7 / 0.02 - 0.3 / 0.01))


def test_uncertainty_shrinks_the_edge_to_nothing_at_one_standard_error():
    assert sized(cs.Kelly(), 0.55, 0.025)["size"] == pytest.approx(0.75 * 1.25)
    assert sized(cs.Kelly(), 0.55, 0.051)["size"] == 0


def test_the_band_is_the_size_that_a_round_trip_costs():
    assert sized(cs.Kelly(), 0.55, cost=0.0002)["band"] == pytest.approx(0.25 * 0.0004 / 2e-4)
    dear, dearest = (sized(cs.Kelly(), 0.55, cost=cost) for cost in (0.0006, 0.01))
    assert dear["band"] == pytest.approx(1.2 * dear["size"])
    assert dearest["band"] == 2 * dearest["size"], "half of it should still cover the size"


def test_larger_falls_are_not_an_edge():
    assert sized(cs.Kelly(), 0.5, loss=0.02)["size"] == 0
    assert sized(cs.Kelly(), 0.52, loss=0.02)["size"] == 0
    assert sized(cs.Kelly(), 0.49, loss=0.02)["edge"] == pytest.approx(0.01 * 0.03)


def test_the_worst_move_on_record_cannot_ruin():
    assert sized(cs.Kelly(fraction=1), 0.99, worst=0.1)["size"] == pytest.approx(9)


def test_kelly_finds_the_known_optimum_and_follows_volatility():
    calm, wild = (traced(market(4000, volatility=v), calibrator="none", max_weight=99) for v in (0.005, 0.02))
    for rows, volatility in (calm, 0.005), (wild, 0.02):
        best = 0.25 * (2 * rows["probability"] - 1) * np.sqrt(2 / np.pi) / volatility
        assert np.median(rows["size"][1000:] / best[1000:]) == pytest.approx(1, abs=0.08)


def test_weights_never_oppose_the_probability_and_the_band_saves_trades():
    frame = market(2000)
    frame["logit"] = 0.5 + frame["logit"] / 50
    rows = traced(frame, calibrator="none", max_weight=99)
    assert np.nanmin(rows["target_weight"] * (rows["probability"] - 0.5)) >= 0
    assert np.abs(np.diff(rows["target_weight"][100:])).sum() < 0.8 * np.abs(np.diff(rows["size"][100:])).sum()
