"""One model's output in every form, and the keys that name each."""

import numpy as np
from markets import by_symbol, run
from scipy.special import expit, softmax

CALLS = {"Strong Sell": -2, "sell": -1, "HOLD": 0, "Buy": 1, "strong_buy": 2}
MODELS = {"net": {"logit": "raw"}, "late": {"score": "late"}, "prices": {"predicted_price": "target"}}
FORMS = {
    "score": {"score": "alpha"},
    "labels": {"score": "call"},
    "predicted_price": {"predicted_price": "target"},
    "probability": {"probability": "chance"},
    "classes": {"probability": ["p_down", "p_flat", "p_up"]},
    "models": {"models": MODELS},
}
LOOSE = {"max_weight": 50, "max_gross": 500}


def in_every_form(frames, seed=0):
    """The `logit` column becomes `raw`, so that nothing is found by its name. Every seventh bar has no signal."""
    rng, changed = np.random.default_rng([seed, 3]), {}
    for name, frame in frames.items():
        bars = np.arange(len(frame))
        raw = frame["logit"].where(bars % 7 != 3)
        down, flat, up = softmax([-raw / 2, 0 * raw, raw / 2], axis=0)
        changed[name] = frame.drop(columns="logit").assign(
            raw=raw,
            alpha=0.002 * raw + 0.0005,
            call=raw.round().clip(-2, 2).map({number: call for call, number in CALLS.items()}),
            target=frame["close"] * np.exp(0.002 * (raw + rng.normal(size=len(frame)))),
            chance=expit(raw),
            p_down=down,
            p_flat=flat,
            p_up=up,
            late=(500 + 40 * (frame["logit"] + rng.normal(size=len(frame)))).where(bars >= 60),
        )
    return changed


def label_for(form):
    return {"horizon": 2} | ({"flat": 0.003} if form == "classes" else {})


def compared(frames, signals, **settings):
    """One run, with limits that do not bind."""
    usual = {"calibrators": {"t": "temperature"}, "limits": LOOSE, "engine": "fast"}
    return run(frames, signals=signals, **usual | settings)


def weights_of(frames, signals, **settings):
    weights = by_symbol(compared(frames, signals, **settings).decisions)
    assert weights.abs().max(axis=None) > 0.1
    return weights


def each(frames, **columns):
    return {name: frame.assign(**columns) for name, frame in frames.items()}
