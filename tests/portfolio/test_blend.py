"""Several models, on markets where each one's worth is known."""

from functools import cache

import numpy as np
import pytest
from markets import by_symbol, panel, stacked
from outputs import LOOSE, compared, each

import calibrated_sizing as cs

BARS = 1500


@cache
def halves(seed):
    """Models `a` and `b` each see half of the edge, and `tiny` and `huge` none."""
    frames, others = panel(8, BARS, seed, edge=0.08), [panel(8, BARS, seed + 100 * n) for n in (1, 2, 3)]
    for name, frame in frames.items():
        apart, tiny, huge = (other[name]["logit"] for other in others)
        frames[name] = frame.assign(
            a=frame["logit"] + apart, b=frame["logit"] - apart, tiny=tiny / 1e6, huge=1e6 * huge
        )
        frames[name]["copy"] = 7 * frames[name]["a"] + 3
    return frames


def models(*names):
    return {"models": {name: {"score": name} for name in names}}


def blended(frames, *names):
    pipeline = cs.Pipeline(list(frames), 0, **models(*names), **LOOSE)
    return by_symbol(pipeline.update(stacked(frames))), pipeline.model_weights


@cache
def growth(*names):
    rates = []
    for frames in map(halves, range(3)):
        moves = np.column_stack([frame["close"].pct_change().shift(-1) for frame in frames.values()])
        rates.append(np.log1p((blended(frames, *names)[0].to_numpy() * moves).sum(axis=1)[500:-1]).mean())
    return np.mean(rates)


def test_two_halves_beat_either():
    assert growth("a", "b") > 1.4 * max(growth("a"), growth("b")) > 0


def test_noise_on_any_scale_fades():
    assert growth("a", "b", "tiny", "huge") > 0.85 * growth("a", "b")
    shares = [blended(halves(seed), "a", "b", "tiny", "huge")[1] for seed in range(3)]
    assert np.mean([one["tiny"] + one["huge"] for one in shares]) < 0.1


def test_a_duplicate_adds_nothing():
    assert growth("a", "copy") == pytest.approx(growth("a"), rel=0.02)
    alone, twice = blended(halves(0), "a", "b")[1], blended(halves(0), "a", "copy", "b")[1]
    assert twice["a"] + twice["copy"] == pytest.approx(alone["a"], abs=0.05)


def test_a_model_may_start_late():
    frames = each(halves(0), b=lambda frame: frame["b"][700:])
    weights, shares = blended(frames, "a", "b")
    alone = blended(frames, "a")[0][:700].to_numpy()
    assert np.abs(weights[:700].to_numpy() - alone).mean() < 0.03 * np.abs(alone).mean()
    assert 0.3 < shares["b"] < 0.7


def test_a_model_may_cover_some_symbols():
    frames = {name: frame.assign(**{"ab"[name < "S04"]: np.nan}) for name, frame in halves(0).items()}
    weights, shares = blended(frames, "a", "b")
    assert 0.25 < shares["a"] < 0.75
    for name, frame in frames.items():
        assert np.corrcoef(weights[name][700:], frame["a"].fillna(frame["b"])[700:])[0, 1] > 0.6


def test_each_share_is_reported_and_drawn():
    names = ["a", "b", "huge"]
    comparison = compared(halves(0), models(*names))
    shares = comparison.model_weights
    assert list(shares) == names
    assert shares.index.equals(comparison.equity.index)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(shares.iloc[0], 1 / 3, atol=1e-6)
    assert shares.iloc[-1].to_dict() == pytest.approx(blended(halves(0), *names)[1], abs=1e-6)
    assert [line.name for line in comparison.figure("models").data] == names


def test_one_signal_has_no_shares():
    assert cs.Pipeline(score="a").model_weights == {}
    assert compared(halves(0)["S00"], {"score": "a"}).model_weights.empty
