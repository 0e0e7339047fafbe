"""The two baselines, against plain versions of them."""

import numpy as np
import pandas as pd
import pytest
from markets import by_symbol, panel, stacked
from outputs import LOOSE, compared

import calibrated_sizing as cs

FRAMES = panel(12, 400, edge=0.1)
SCORES, CLOSES = (pd.DataFrame({name: FRAMES[name][column] for name in FRAMES}) for column in ("logit", "close"))


def decided(rule, frames=FRAMES, **settings):
    usual = {"logit": "logit", "calibrator": "none", "cost": 0, "rule": rule} | LOOSE
    return cs.Pipeline(list(frames), **usual | settings).update(stacked(frames))


def test_forecast_matches_pandas():
    scores = SCORES.clip(-2.5, 2.5)
    scores[:20] = np.nan
    decisions = decided(
        cs.ScaledForecast(target=0.2), {name: FRAMES[name].assign(logit=scores[name]) for name in FRAMES}
    )
    average = 1 / (by_symbol(decisions, "volatility").set_axis(scores.index) * 365.25**0.5 * len(FRAMES))
    unlevered = average * scores.div(scores.abs().mean(axis=1).expanding().mean(), axis=0).clip(-2, 2)
    gains = (unlevered.shift() * CLOSES.pct_change()).sum(axis=1, min_count=1)
    leverage = (0.2 / (365.25 * (gains**2).expanding(20).mean()) ** 0.5).fillna(0)
    wanted, buffers = (one.mul(leverage, axis=0).fillna(0).to_numpy() for one in (unlevered, average / 10))
    expected = [np.zeros(len(FRAMES))]
    for aim, buffer in zip(wanted, buffers, strict=True):
        expected.append(expected[-1].clip(aim - buffer, aim + buffer))
    np.testing.assert_allclose(by_symbol(decisions), expected[1:], atol=1e-4)


@pytest.mark.parametrize("rebalance", ["every_bar", "weekly"])
def test_forecast_meets_its_target(rebalance):
    weights = by_symbol(decided(cs.ScaledForecast(target=0.2), rebalance=rebalance)).to_numpy()
    returns = (weights * CLOSES.pct_change().shift(-1)).sum(axis=1)[100:]
    assert returns.std() * 365**0.5 == pytest.approx(0.2, rel=0.15)


def swapped(held, scores, count, swap, taken):
    """As qlib does it: rank the holdings with the best newcomers, and drop those that come last."""
    best = [name for name in sorted(scores, key=scores.get, reverse=True) if name not in held | taken]
    return set(sorted([*held, *best[: swap + count - len(held)]], key=scores.get, reverse=True)[:count])


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize(("long", "short", "swap"), [(4, 0, None), (5, 0, 2), (0, 3, 1), (3, 2, 3), (12, 0, 1)])
def test_top_k_matches_plain_python(long, short, swap, every):
    longs, shorts, expected = set(), set(), []
    for number, (_, scores) in enumerate(SCORES.iterrows()):
        if number % every == 0:
            longs = swapped(longs, scores.to_dict(), long, swap or 1, set())
            shorts = swapped(shorts - longs, (-scores).to_dict(), short, swap or 1, longs)
        expected.append([2 * ((name in longs) - (name in shorts)) / (long + short) for name in FRAMES])
    decisions = decided(cs.TopK(long=long, short=short, swap=swap, weight=2), rebalance=every)
    np.testing.assert_allclose(by_symbol(decisions), expected, atol=1e-9)


def test_every_calibrator_gives_the_same_run():
    rules = {"forecast": "forecast", "top": cs.TopK(long=3, short=3)}
    calibrators = {name: name for name in ("none", "temperature", "isotonic")}
    equity = compared(FRAMES, {"score": "logit"}, calibrators=calibrators, rules=rules).equity
    for rule in rules:
        runs = equity.filter(like=f"/{rule}")
        assert (runs.nunique(axis=1) == 1).all(), rule
        assert runs.iloc[-1, 0] > runs.iloc[0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "top_k"}, "holds 50 symbols, and there are 12"),
        ({"rule": {"type": "top_k", "long": 0}}, "both 0"),
        ({"rule": "forecast", "signal": "trade"}, "no side and no barriers"),
        ({"rule": "forecast", "take_profit": 0.02, "stop_loss": 0.02}, "no side and no barriers"),
    ],
)
def test_what_they_cannot_do_is_refused(settings, message):
    with pytest.raises(cs.InputError, match=message):
        cs.Pipeline(list(FRAMES), **settings)
