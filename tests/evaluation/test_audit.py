import json

import numpy as np
import pandas as pd
import pytest
import relplot
from commands import command
from markets import SHARED, needs_shared, predictions
from scipy.special import expit
from sklearn.metrics import accuracy_score, roc_auc_score

import calibrated_sizing as cs
from calibrated_sizing.evaluation.diagnosis import diagnose
from calibrated_sizing.evaluation.discrimination import noise_floor
from calibrated_sizing.evaluation.reliability import reliability


def table(rows=4000, seed=0, slope=1.0, intercept=0.0):
    logits, outcomes = predictions(rows, seed, slope, intercept)
    return pd.DataFrame({"p": expit(logits), "outcome": outcomes})


@pytest.mark.parametrize(
    ("slope", "intercept", "verdict"),
    [(1, 0, "fine"), (0.4, 0, "overconfident"), (2, 0, "underconfident"), (1, -0.7, "biased"), (0, 1, "no skill")],
)
def test_verdicts_and_scores(slope, intercept, verdict):
    frame = table(slope=slope, intercept=intercept)
    audit, (p, y) = cs.audit(frame, "p"), frame.to_numpy().T
    scores = audit.scores
    assert audit.verdict == verdict
    # relplot cuts its kernel off at 0.5, which shows once the kernel is as wide as 0.2.
    assert scores["smooth_ece"] == pytest.approx(relplot.smECE(p, y), abs=1e-3 if scores["smooth_ece"] < 0.2 else 1e-2)
    assert (scores["auc"], scores["accuracy"]) == pytest.approx((roc_auc_score(y, p), accuracy_score(y, p >= 0.5)))
    assert scores["brier"] == pytest.approx(scores["brier_miscalibration"] - scores["brier_resolution"] + y.var())
    tenths = frame.groupby(pd.qcut(p, 10)).mean()
    assert scores["ece_equal_mass"] == pytest.approx((tenths["p"] - tenths["outcome"]).abs().mean())
    assert audit.calibrators.at["adaptive", "log_loss"] < audit.calibrators.at["raw", "log_loss"] + 0.004


def test_the_noise_floor_and_the_test_describe_calibrated_models():
    samples = [predictions(800, seed, slope=1) for seed in range(300)]
    floor, _ = noise_floor(reliability(expit(samples[0][0]), samples[0][1]))
    assert np.mean([cs.ece(expit(x), y) for x, y in samples]) == pytest.approx(floor, rel=0.05)
    assert 0.02 < np.mean([diagnose(x, y, (1, 1)).calibration_p_value < 0.05 for x, y in samples]) < 0.09


def test_rows_are_put_in_time_order_and_one_time_does_not_teach_itself():
    frame = table(600).assign(date=pd.date_range("2020", periods=10).repeat(60))
    forward, backward = (
        cs.audit(one, "p").calibrators for one in (frame, frame.sort_values("date", ascending=False, kind="stable"))
    )
    pd.testing.assert_frame_equal(forward, backward)
    assert forward["rows"].iloc[0] == 480


def test_the_audit_command(tmp_path):
    frame = table(300)
    frame.loc[:4, "outcome"], frame.loc[9, "p"] = 0.5, np.nan
    frame.to_csv(tmp_path / "model.csv", sep=";", decimal=",", index=False)
    arguments = "audit", tmp_path / "model.csv", "--probability", "p", "--outcome"
    figures = json.loads(command(*arguments, "outcome", "--json", "--bins", 5).stdout)
    assert (figures["rows"], figures["ties"], figures["skipped"]) == (299, 5, 1)
    assert figures["ece"] == pytest.approx(cs.ece(frame["p"], frame["outcome"], 5))
    assert "95% band" in command(*arguments, "outcome").stdout
    wrong = command(*arguments, "outcom")
    assert (wrong.returncode, "did you mean 'outcome'" in wrong.stderr) == (2, True)


@needs_shared
def test_published_files():
    resnet = cs.audit(SHARED / "forecasts/resnet110_cifar10.csv", "confidence", "true_label=pred_label", bins=15)
    nfl = cs.audit(SHARED / "forecasts/nfl_elo_games.csv", "elo_prob1", "result1")
    gold = cs.audit(SHARED / "forecasts/gold_hourly_predictions.csv", "probability_up", "actual_target")
    assert (round(resnet.scores["ece"], 6), round(resnet.scores["mce"], 5)) == (0.047504, 0.29580)
    assert (resnet.verdict, nfl.verdict, nfl.ties, gold.verdict) == ("overconfident", "fine", 316, "no skill")
