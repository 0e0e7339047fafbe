import numpy as np
import pandas as pd
import pytest
from markets import SHARED, market, needs_shared, predictions
from scipy.special import expit, rel_entr

import calibrated_sizing as cs


def regret(calibrator, logits, outcomes, truth, delay=1):
    given = cs.walk_forward(calibrator, logits, outcomes, delay=delay)
    return np.mean((rel_entr(truth, given) + rel_entr(1 - truth, 1 - given))[250:])


def test_it_beats_every_fixed_window_when_skill_changes_at_random():
    rivals = [kind(window=window) for kind in (cs.Temperature, cs.Platt) for window in (125, 250, 500, 1000, 2000)]
    regrets = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        score, spells = rng.normal(size=5000), (rng.random(5000) < rng.choice([0, 1 / 2000, 1 / 700])).cumsum()
        truth = expit(score * rng.choice([0, 0.2, 0.4, 0.7], 99)[spells])
        logits = rng.uniform(0.5, 4) * (score + rng.choice([0, 0, 0.5]))
        outcomes = rng.random(5000) < truth
        regrets.append([regret(one, logits, outcomes, truth) for one in (cs.Adaptive(), *rivals)])
    ours, *others = np.mean(regrets, axis=0)
    assert ours < 0.9 * min(others)


def test_it_ignores_the_scale_of_the_logits_and_a_few_wild_ones():
    logits, outcomes = predictions(3000)
    plain, scaled = (cs.walk_forward(cs.Adaptive(), x, outcomes, delay=1) for x in (logits, logits * 1e-5))
    np.testing.assert_allclose(plain, scaled, atol=1e-9)
    truth = expit(0.4 * logits)
    logits[[0, 50, 99]] *= 1e9
    assert regret(cs.Adaptive(), logits, outcomes, truth) < 0.002


@pytest.mark.parametrize(("slope", "intercept"), [(0.4, -3), (0, -1.1), (1, 2.2)])
def test_base_rates_far_from_a_half(slope, intercept):
    logits, outcomes = predictions(6000, 0, slope, intercept)
    assert regret(cs.Adaptive(), logits, outcomes, expit(slope * logits + intercept)) < 0.003


def test_overlapping_outcomes_are_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    outcomes = np.convolve(rng.normal(size=8019), np.ones(20), "valid") > 0
    logits = pd.Series(rng.normal(size=8000)).ewm(span=40).mean()
    ours, usual = (regret(one, logits, outcomes, 0.5, delay=20) for one in (cs.Adaptive(), cs.Platt()))
    assert ours < usual / 10


def test_it_says_when_there_is_no_skill_and_grows_surer_with_evidence():
    none, some = (cs.Pipeline(calibrator="adaptive").update(market(4000, skill=skill)) for skill in (0, 0.4))
    assert (none["temperature"][500:] > 1e6).mean() > 0.9
    assert some["temperature"][1000:].median() == pytest.approx(2.5, rel=0.15)
    assert some["uncertainty"][3000:].median() < some["uncertainty"][100:300].median() / 2


@needs_shared
def test_on_calibrated_forecasts_it_costs_little_and_repairs_much():
    games = pd.read_csv(SHARED / "forecasts/nfl_elo_games.csv")
    logits, outcomes = cs.to_logit(games["elo_prob1"]), games["result1"]
    forecasts = expit(logits), expit(3 * logits), cs.walk_forward(cs.Adaptive(), 3 * logits, outcomes, delay=1)
    given, tripled, repaired = (cs.log_loss(p[100:], outcomes[100:]) for p in forecasts)
    assert repaired - given < min(0.002, 0.02 * (tripled - given))
