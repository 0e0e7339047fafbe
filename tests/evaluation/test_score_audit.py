import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import command
from scipy.signal import lfilter
from scipy.stats import spearmanr

import calibrated_sizing as cs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def panel(symbols=20, dates=300, skill=0.1, seed=0, horizon=1, persistence=0.0):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, symbols))
    scores, noise = rng.normal(size=(2, dates + horizon, 2)) @ loadings + rng.normal(size=(2, dates + horizon, symbols))
    scores = lfilter([1], [1, -persistence], scores, axis=0)
    level = np.cumsum(0.01 * (noise + skill * np.roll(scores, 1, axis=0)), axis=0)
    levels = pd.date_range("2020", periods=dates), [f"S{n}" for n in range(symbols)]
    index = pd.MultiIndex.from_product(levels, names=["datetime", "instrument"])
    return pd.DataFrame({"score": scores[:dates].ravel(), "next": (level[horizon:] - level[:dates]).ravel()}, index)


def ragged(frame):
    """Shuffled, with ties, gaps, a symbol that joins and one that leaves."""
    frame, rng = frame.round({"score": 0, "next": 2}), np.random.default_rng(1)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame.drop(frame.index[:2000:20]).drop(frame.index[3001::20]).sample(frac=1, random_state=1)


def by_scipy(frame):
    return frame.dropna().groupby("datetime").apply(lambda day: spearmanr(day["score"], day["next"]).statistic)


def audit(frame, **settings):
    return cs.audit(frame, score="score", returns="next", **settings)


def bars(frame):
    rng = np.random.default_rng(2)
    return pd.DataFrame(np.exp(rng.normal(4, 0.01, (len(frame), 2))), frame.index, ["open", "close"])


@pytest.mark.parametrize("frame", [panel(), ragged(panel())], ids=["full", "ragged"])
def test_each_date_and_lag_agrees_with_scipy(frame):
    found, expected = audit(frame), by_scipy(frame)
    assert found.by_date["correlation"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-12)
    assert found.correlation == pytest.approx(expected.mean())
    assert (found.rows, found.skipped) == (len(frame.dropna()), len(frame) - len(frame.dropna()))
    later = frame["next"].unstack().shift(-2).stack()
    assert found.decay.loc[2, "correlation"] == pytest.approx(by_scipy(frame.assign(next=later)).mean())


def test_quantiles_agree_with_pandas():
    frame = panel(symbols=21)
    days = frame.groupby("datetime")
    groups = days["score"].transform(lambda scores: pd.qcut(scores, 4, labels=False))
    excess = (frame["next"] - days["next"].transform("mean")).groupby(["datetime", groups]).mean().unstack().mean()
    found = audit(frame, quantiles=4).quantiles["excess_return"]
    assert found.tolist() == pytest.approx([*excess, excess.iloc[-1] - excess.iloc[0]])


def test_tied_scores_share_a_quantile():
    frame = panel().assign(score=lambda frame: frame["score"] > 0)
    assert audit(frame, quantiles=2).quantiles.index.tolist() == ["1", "2", "top - bottom"]
    renamed = frame.rename(lambda name: name[::-1], level="instrument")
    pd.testing.assert_frame_equal(audit(frame).quantiles, audit(renamed).quantiles)


@pytest.mark.parametrize("has_times", [True, False])
def test_one_symbol_is_ranked_over_time(has_times):
    frame = panel(1, 2000, 0.3).round(2).droplevel("instrument")
    frame.iloc[::7, 0] = np.nan
    found, kept = audit(frame if has_times else frame.reset_index(drop=True)), frame.dropna()
    assert found.correlation == pytest.approx(spearmanr(kept["score"], kept["next"]).statistic)
    assert (found.verdict, found.symbols, found.skipped, len(found.by_date)) == ("skill", 1, 286, 0)
    top = kept["next"][kept["score"].rank(pct=True) > 0.8].mean() - kept["next"].mean()
    assert found.quantiles.loc["5", "excess_return"] == pytest.approx(top, rel=0.03)


@pytest.mark.parametrize(
    ("fill", "price", "wait"), [(None, "open", 1), ("close", "close", 0), ("next_close", "close", 1)]
)
def test_returns_run_from_the_fill_on_each_symbols_own_bars(fill, price, wait):
    frame = ragged(panel()).sort_index()
    prices = bars(frame)
    found = cs.audit(frame["score"], prices=prices, horizon=3, fill=fill)
    own = prices[price].groupby("instrument")
    for horizon in 3, 10:
        expected = frame.assign(next=own.shift(-wait - horizon) / own.shift(-wait) - 1)
        days = expected.dropna().groupby("datetime").filter(lambda day: day["score"].nunique() > 1)
        assert found.decay.loc[horizon, "correlation"] == pytest.approx(by_scipy(days).mean())
    assert found.correlation == found.decay.loc[3, "correlation"]
    assert found.rows + found.skipped == len(frame)


def test_sparse_scores_overlap_less():
    frame = panel()
    weekly = frame[frame.index.get_level_values("datetime").day_of_week == 4]
    assert cs.audit(weekly, prices=bars(frame), horizon=21).overlap == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "skill"),
        ({"skill": 0}, "no skill"),
        ({"skill": -0.1}, "reversed"),
        ({"dates": 60, "horizon": 30}, "too few dates"),
        ({"dates": 1}, "too few dates"),
        ({"dates": 3, "symbols": 1}, "too few dates"),
    ],
)
def test_verdicts(settings, verdict):
    found = audit(panel(**settings))
    assert found.verdict == json.loads(json.dumps(found.to_dict(), allow_nan=False))["verdict"] == verdict
    assert repr(found).startswith(verdict.capitalize())


@pytest.mark.parametrize("symbols", [1, 10])
def test_the_interval_covers_under_overlap_that_was_not_stated(symbols):
    found = [audit(panel(symbols, 600, 0, seed, horizon=10, persistence=0.98)) for seed in range(200)]
    assert 0.91 <= np.mean([one.verdict == "no skill" for one in found]) <= 0.99
    assert np.mean([one.error for one in found]) == pytest.approx(np.std([one.correlation for one in found]), rel=0.2)


def test_what_is_dropped_is_counted_and_said():
    frame = panel(5, 50)
    frame.iloc[:5, 0], frame.iloc[5:9, 1], frame.iloc[10, 0] = 1.0, np.nan, np.nan
    found = audit(frame)
    assert (found.rows, found.skipped, found.dates, found.skipped_dates) == (239, 11, 48, 2)
    assert "2 dates and 11 rows: 1 with no score, or repeated; 4 with no return; 6 on dates with" in found.notes[0]


def test_cautions():
    frame = panel()
    assert "starts after its score" in repr(audit(frame.assign(score=frame["next"])))
    assert "never negative" in repr(audit(frame.assign(next=frame["next"] + 100)))
    assert "as slowly as a price" in repr(audit(panel(1).assign(score=range(300))))


def test_a_probability_is_scored_on_the_sign_of_returns():
    frame = panel().round(2).assign(p=lambda frame: 1 / (1 + np.exp(-frame["score"])))
    found = cs.audit(frame, "p", returns="next")
    assert found.to_dict() == cs.audit(frame.assign(outcome=(np.sign(frame["next"]) + 1) / 2), "p").to_dict()
    assert found.ties == (frame["next"] == 0).sum() > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"logit": "score", "outcome": "next"}, r"use `returns` \(--returns\)"),
        ({"probability": "score", "returns": "next"}, r"use `score` \(--score\)"),
        ({"logit": "score", "returns": "one"}, "never negative"),
        ({"logit": "score", "returns": "next", "outcome": "one"}, "keep one"),
        ({"logit": "score", "returns": "next", "horizon": 5}, "use `delay`"),
        ({"logit": "score", "prices": "prices.csv"}, "name the column as `score`"),
        ({"score": "score", "logit": "score"}, "and no more"),
        ({"score": "score"}, "give one"),
        ({"score": "score", "outcome": "next"}, "--returns"),
        ({"score": "score", "returns": "next", "prices": "prices.csv"}, "not both"),
        ({"score": "score", "returns": "next", "fill": "close"}, "leave it out"),
        ({"score": "score", "returns": "next", "horizon": 0}, "horizon"),
        ({"score": "scor", "returns": "next"}, "did you mean 'score'"),
        ({"score": "one", "returns": "next"}, "cannot be ranked"),
        ({"score": "score", "returns": "blank"}, "every row of blank is blank"),
        ({"score": "score", "returns": "endless"}, "row 0: endless is inf"),
        ({"prices": "prices.csv", "fill": "open"}, "next_close"),
        ({"prices": bars(panel(3, 20)), "horizon": 50}, "a shorter `horizon`"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(cs.InputError, match=message):
        cs.audit(panel(3, 20).assign(one=1, blank=np.nan, endless=np.inf), **settings)


def test_a_pickle_is_not_opened(tmp_path):
    panel().to_pickle(tmp_path / "pred.pkl")
    with pytest.raises(cs.InputError, match="read_pickle"):
        audit(tmp_path / "pred.pkl")


def test_the_command_reads_qlibs_file_as_saved(tmp_path):
    odd = "[red]A\x1b[2J"
    frame = panel()
    frame[["score"]].rename({"S0": odd}).to_csv(tmp_path / "pred.csv")
    bars(frame).to_csv(tmp_path / "prices.csv")
    line = [
        "audit",
        "pred.csv",
        "--prices",
        "prices.csv",
        "--fill",
        "next_close",
        "--horizon",
        "2",
        "--set",
        "prices.end=2020-09-01",
    ]
    figures = json.loads(command(*line, "--json", cwd=tmp_path).stdout)
    prices = {"path": bars(frame), "end": "2020-09-01"}
    expected = cs.audit(frame.drop("S0", level=1), prices=prices, fill="next_close", horizon=2)
    assert (figures["correlation"], figures["rows"]) == (pytest.approx(expected.correlation), expected.rows)
    assert figures["by_date"][0]["time"] == "2020-01-01T00:00:00"
    printed = command(*line, cwd=tmp_path).stdout
    assert expected.explanation in printed
    assert "top - bottom" in printed
    assert r"[red]A\x1b[2J: no prices" in printed


def test_the_command_line_loads_nothing_heavy():
    code = "import sys, calibrated_sizing.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
