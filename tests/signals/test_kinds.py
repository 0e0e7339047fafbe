import numpy as np
import pandas as pd
import pytest
from cerebros import play
from markets import as_bars, market, run
from scipy.special import softmax

import calibrated_sizing as cs
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stream import Stream


def test_a_trade_signal_is_never_traded_against_its_side_and_defaults_to_platt():
    frame = market(800).assign(side=np.resize([1, -1, 0, 1], 800))
    comparison = run(frame, signals={"side": "side"})
    assert list(comparison.summary.index[:2]) == ["raw/kelly", "platt/kelly"]
    along = comparison.decisions["target_weight"] * np.tile(frame["side"], len(comparison.summary))
    np.testing.assert_array_equal(along, comparison.decisions["target_weight"].abs())
    assert along.any()


def fair_bracket_loss(seed, **settings):
    """Expected log growth lost a trade, in basis points, on a 3:1 bracket that a no-skill model wins 1 in 4."""
    rng, bars = np.random.default_rng(seed), 8000
    closes = 100 * np.cumprod(np.where(rng.random(bars) < 0.25, 1.03, 0.99))
    opens = np.r_[100, closes[:-1]]
    columns = {"open": opens, "high": np.maximum(opens, closes) * 1.0001, "low": np.minimum(opens, closes) * 0.9999}
    frame = pd.DataFrame(columns | {"close": closes, "logit": rng.normal(0, 1, bars), "side": 1}, market(bars).index)
    whole = RunSettings(signal="trade", take_profit=0.03, stop_loss=0.01, horizon=5, max_weight=100, **settings)
    decisions, _ = Stream(whole, ["a"]).decide(as_bars(frame, cost=0))
    sizes = decisions.sizes["size"][102:]
    return -1e4 * np.mean(0.25 * np.log1p(0.03 * sizes) + 0.75 * np.log1p(-0.01 * sizes))


def test_no_skill_on_a_fair_bracket_loses_almost_nothing():
    assert np.mean([fair_bracket_loss(seed) for seed in range(5)]) < 2
    assert fair_bracket_loss(0, calibrator="temperature") > 20


def test_three_classes_reach_a_position():
    frame = market(500, skill=1).assign(up=lambda f: f["logit"] + 1, flat=0.5, down=1.0)
    moves = frame["open"].pct_change().shift(-2)
    classes = np.sign(moves.where(moves.abs() >= 0.004, 0)) + 1
    settings = {"label": {"flat": 0.004}, "signals": {"logit": ["down", "flat", "up"]}}
    decisions = run(frame, **settings).decisions.set_index("run")
    logits = frame[["down", "flat", "up"]]
    expected = {
        "raw": softmax(logits, axis=1),
        "temperature": cs.walk_forward(cs.Temperature(), logits, classes, delay=2),
    }
    for name, chances in expected.items():
        rows = decisions.loc[f"{name}/kelly"]
        np.testing.assert_allclose(rows["probability"], chances @ [0, 0.5, 1], atol=1e-7)
        # A track record's slower books lag the signal, so a little of its weight may be on the other side.
        agreement = rows["target_weight"] * np.sign(rows["logit"])
        assert agreement.clip(upper=0).sum() >= (0 if name == "raw" else -0.02 * agreement.sum())
        assert rows["target_weight"].min() < 0 < rows["target_weight"].max()
    lines = frame.assign(volume=frame["up"], openinterest=0.5)
    sized = play(lines, {}, {"logit": lambda data: (1, 0.5, data.volume[0]), "classes": 3, "flat": 0.004})
    np.testing.assert_allclose(sized.analyzers.decisions.get_analysis()["probability"], rows["probability"])
    with pytest.raises(cs.InputError, match="need the label's `flat`"):
        run(frame, signals=settings["signals"])
