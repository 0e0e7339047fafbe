"""How often the audit's 95% interval holds zero, for scores with no skill."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import calibrated_sizing as cs

TRIALS = 1000
CASES = [  # symbols, dates, horizon, the score's persistence, whether it is made from past returns
    (30, 1000, 1, 0.0, False),
    (30, 1000, 20, 0.99, False),
    (30, 250, 20, 0.99, False),
    (30, 1000, 20, 0.99, True),
    (1, 2500, 1, 0.0, False),
    (1, 2500, 20, 0.99, False),
    (1, 2500, 20, 0.99, True),
    (1, 2500, 20, 1.0, True),
]


def no_skill(rng, symbols, dates, horizon, persistence, from_returns):
    """Symbols share three factors, in their scores too. Returns have heavy tails, and volatility clusters."""
    length, loadings = dates + horizon + 300, rng.normal(0.5, 1, (3, symbols))

    def draw():
        return rng.standard_t(4, (length, 3)) @ loadings + rng.standard_t(4, (length, symbols))

    moves = draw() * np.exp(lfilter([0.08], [1, -0.98], rng.normal(size=(length, 1)), axis=0))
    scores = lfilter([1], [1, -persistence], moves if from_returns else draw(), axis=0)
    level = moves.cumsum(axis=0)
    columns = {"score": scores[300:-horizon], "next": level[300 + horizon :] - level[300:-horizon]}
    index = pd.MultiIndex.from_product([pd.date_range("2010", periods=dates), range(symbols)], names=["time", "symbol"])
    return pd.DataFrame({name: table.ravel() for name, table in columns.items()}, index)


def main():
    print("symbols, dates, horizon, persistence, from returns: correlation, top - bottom, as if independent, cautioned")
    for case in CASES:
        rng, held = np.random.default_rng(1), []
        for _ in range(TRIALS):
            found = cs.audit(no_skill(rng, *case), score="score", returns="next")  # the horizon is left unstated
            spread = found.quantiles.iloc[-1]
            plain_error = found.by_date["correlation"].sem() if found.symbols > 1 else found.dates**-0.5
            held.append(
                (
                    found.low <= 0 <= found.high,
                    spread["excess_return_low"] <= 0 <= spread["excess_return_high"],
                    abs(found.correlation) < 1.96 * plain_error,
                    any("slowly" in note for note in found.notes),
                )
            )
        print(case, *(f"{share:.1%}" for share in np.mean(held, axis=0)), flush=True)


if __name__ == "__main__":
    main()
