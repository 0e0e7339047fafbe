"""Writes futures_logits.csv.gz from futures.csv.gz. Needs scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import calibrated_sizing as cs

HORIZON, FIRST_YEAR = 20, 1995


def features(bars):
    """One symbol's trend and carry, in units of its volatility. Each row uses that day's close and nothing later."""
    level = np.log(bars["close"])
    volatility = level.diff().ewm(span=60, min_periods=60).std()
    columns = {
        f"trend_{days}": (level.ewm(span=days).mean() - level.ewm(span=4 * days).mean()) / volatility / days**0.5
        for days in (8, 16, 32, 64)
    }
    for days in 20, 90:
        columns[f"carry_{days}"] = (bars["carry"] / volatility / 16).ewm(span=days).mean()
    return pd.DataFrame(columns).assign(symbol=bars["symbol"])[volatility > 0]


def out_of_sample_logits(panel):
    """One model for all symbols, fitted each January on the outcomes known by then."""
    rows = pd.concat(
        features(bars).join(cs.label_trades(bars, horizon=HORIZON)) for _, bars in panel.groupby("symbol")
    ).sort_index(kind="stable")
    inputs = rows.filter(regex="^(trend|carry)_")
    years = []
    for year in range(FIRST_YEAR, rows.index[-1].year + 1):
        known = (rows["resolved_at"] < f"{year}-01-01") & (rows["outcome"] != 0.5)
        model = HistGradientBoostingClassifier(
            learning_rate=0.05, max_iter=200, max_depth=3, min_samples_leaf=500, early_stopping=False, random_state=0
        )
        model.fit(inputs[known], rows["outcome"][known])
        ahead = rows.index.year == year
        years.append(rows.loc[ahead, ["symbol"]].assign(logit=model.decision_function(inputs[ahead])))
    return pd.concat(years)


if __name__ == "__main__":
    folder = Path(__file__).parent
    panel = pd.read_csv(folder / "futures.csv.gz", index_col="time", parse_dates=True)
    packing = {"method": "gzip", "mtime": 0}
    out_of_sample_logits(panel).round(3).to_csv(folder / "futures_logits.csv.gz", compression=packing)
