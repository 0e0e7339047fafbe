"""The state files in tests/stored: a case for each kind of learner, and the schema that they follow.

Run this file to write both for a new format. It never replaces an earlier format's files.
"""

from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
from cerebros import play
from markets import ROOT, market

import calibrated_sizing as cs

FRAMES = {name: market(230, seed, skill=1) for seed, name in enumerate("AB")}
FOLLOWING = 25
COLUMNS = ["probability", "uncertainty", "target_weight"]


class Halves:
    def fit(self, logits, outcomes):
        self.rates = [(outcomes[half].sum() + 1) / (half.sum() + 2) for half in (logits <= 0, logits > 0)]

    def predict(self, logits):
        return np.where(logits > 0, self.rates[1], self.rates[0])


class MeanReturn:
    def fit(self, probabilities, returns):
        self.mean = abs(returns.mean())

    def size(self, signal):
        return signal.probability * self.mean


def through_pipeline(path, start, end, symbols=("A",), **settings):
    """The decisions on bars `start` to `end`, continuing from the file if there is one, and saving to it."""
    own = {key: value for key, value in settings.items() if isinstance(value, cs.OwnCalibrator | cs.OwnRule)}
    pipeline = cs.Pipeline.load(path, **own) if path.exists() else cs.Pipeline(symbols, max_weight=50, **settings)
    decisions = pipeline.update(pd.concat(FRAMES[name][start:end].assign(symbol=name) for name in symbols))
    pipeline.save(path)
    return decisions


def through_sizer(path, start, end, first_bracket):
    def ask_for_a_bracket(strategy):
        price = strategy.data.close[0] / 2
        if strategy.data.datetime.date() >= FRAMES["A"].index[first_bracket].date():
            strategy.buy_bracket(exectype=bt.Order.Limit, price=price, stopprice=price * 0.99, limitprice=price * 1.02)

    strategy = play(FRAMES["A"][start:end], ask_for_a_bracket, {"side": "long", "max_weight": 50, "state": path})
    return strategy.analyzers.decisions.get_analysis()


# With `refit_every`, a file has to keep its place in the schedule as well as its window.
SETTINGS = {
    "temperature": {"calibrator": cs.Temperature(window=120, refit_every=7), "horizon": 3},
    "beta": {"calibrator": cs.Beta(window=120)},
    "fading": {"calibrator": cs.Platt(half_life=60)},
    "adaptive": {"calibrator": "adaptive", "horizon": 2},
    "isotonic": {"calibrator": cs.Isotonic(window=120, refit_every=7)},
    "venn_abers": {"calibrator": cs.VennAbers(window=120)},
    "base_rate": {"calibrator": cs.BaseRate(window=120), "rule": "confidence"},
    "own_calibrator": {"calibrator": cs.OwnCalibrator(model=Halves, window=120, refit_every=7)},
    "own_rule": {"calibrator": "none", "rule": cs.OwnRule(model=MeanReturn, window=60, refit_every=7)},
    "fitted_rule": {"calibrator": "none", "rule": cs.OptimalSigmoid(window=60, refit_every=7)},
    "joint": {"symbols": ("A", "B"), "max_volatility": 0.5, "horizon": 4, "take_profit": 0.02, "stop_loss": 0.02},
    "pooled": {"symbols": ("A", "B"), "pooled": True},
}
SINCE_FORMAT_2 = {
    "score": {"score": "logit", "horizon": 2, "fill": "next_close"},
    "models": {"symbols": ("A", "B"), "models": {"one": {"logit": "logit"}, "other": {"predicted_price": "open"}}},
    "relative": {"symbols": ("A", "B"), "score": "logit", "relative": True},
    "rebalance": {"rebalance": 4, "horizon": 4, "rule": cs.Kelly(prior_sharpe=1)},
    "forecast": {"symbols": ("A", "B"), "score": "logit", "rule": "forecast"},
    "top_k": {"symbols": ("A", "B"), "score": "logit", "rule": cs.TopK(long=1), "horizon": 3},
}
SETTINGS |= SINCE_FORMAT_2
CASES = {name: partial(through_pipeline, **settings) for name, settings in SETTINGS.items()}
CASES["brackets"] = partial(through_sizer, first_bracket=50)
CASES["before_brackets"] = partial(through_sizer, first_bracket=210)


def write_states(folder):
    """Each case's state `FOLLOWING` bars before the end, and what an unbroken run decides on those bars."""
    folder.mkdir()
    following = []
    for name, decide in CASES.items():
        path = folder / f"{name}.npz"
        unbroken = decide(path, 0, None)
        following.append(unbroken[unbroken["time"] >= FRAMES["A"].index[-FOLLOWING]][COLUMNS].assign(case=name))
        path.unlink()
        decide(path, 0, -FOLLOWING)
        with np.load(path) as saved:
            arrays = dict(saved)
        np.savez_compressed(path, **arrays)
    pd.concat(following).to_csv(folder / "next_decisions.csv", index=False, float_format="%.12g")


def describe(dtype):
    return f"{dtype.base.name}{list(dtype.shape) or ''}"


def schema():
    """Each distinct array that the cases save, under the first case that has it, with its fields' types."""
    seen, lines = set(), []
    for case, settings in (SETTINGS | {"three_classes": {"classes": 3, "flat": 0.004}}).items():
        lines.append(f"# {case}")
        for name, owner, attribute in cs.Pipeline(**settings)._stream.saved_arrays():
            array = getattr(owner, attribute)
            fields = [f"{field} {describe(array.dtype[field])}" for field in array.dtype.names or ()]
            line = f"{name} {list(array.shape)}: {', '.join(fields) or describe(array.dtype)}"
            if line not in seen:
                seen.add(line)
                lines.append(line)
    return "\n".join(lines) + "\n"


def schema_file(state_format):
    return ROOT / f"tests/stored/schema-{state_format}.txt"


if __name__ == "__main__":
    import stored_states  # so that the files name its classes by a module that the tests can import

    from calibrated_sizing.pipeline.state import FORMAT

    schema_file(FORMAT).write_text(schema())
    if not (folder := ROOT / f"tests/stored/format-{FORMAT}").exists():
        stored_states.write_states(folder)
