"""Checks that a calibrator or a rule of your own keeps the timing rules. Ours pass the same ones."""

from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing.pipeline.live import Pipeline

_BARS, _CUT = 300, 220


def check_calibrator(calibrator: Any) -> None:
    """Raise AssertionError, saying why, unless it is safe to backtest with. Give a class, an object or settings."""
    _check("calibrator", "probability", calibrator=calibrator, rule="fixed")


def check_rule(rule: Any) -> None:
    """Raise AssertionError, saying why, unless it is safe to backtest with. Give a class, an object or settings."""
    _check("rule", "size", calibrator="none", rule=rule)


def _check(what: str, column: str, **settings: Any) -> None:
    def decide(*chunks: pd.DataFrame) -> Any:
        pipeline = Pipeline(horizon=2, **settings)
        return np.concatenate([pipeline.update(chunk)[column] for chunk in chunks])

    def require(first: Any, second: Any, fault: str) -> None:
        if len(rows := np.flatnonzero(~np.isclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True))):
            raise AssertionError(f"the {what} {fault}: at row {rows[0]}, {first[rows[0]]} became {second[rows[0]]}")

    market, other = _market(0), _market(1)
    expected = decide(market)
    if np.isnan(expected[:_CUT]).all():
        raise AssertionError(f"the {what} gave nothing in {_CUT} bars, so it was not tested; lower its min_history")
    changed = decide(pd.concat([market[:_CUT], other[_CUT:]]))
    require(expected[:_CUT], changed[:_CUT], "lets other data change the past (shared state, or unseeded chance?)")
    require(expected, decide(market), "remembers an earlier run (state on the class or in a global?)")
    chunks = (market[start : start + 7] for start in range(0, _BARS, 7))
    require(expected, decide(*chunks), "decides differently when bars arrive a few at a time")


def _market(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.5, _BARS)
    closes = 100 * np.cumprod(1 + 0.01 * (rng.normal(size=_BARS) + 0.4 * np.r_[0, 0, logits[:-2]]))
    return pd.DataFrame({"close": closes, "logit": logits}, pd.date_range("2020", periods=_BARS))
