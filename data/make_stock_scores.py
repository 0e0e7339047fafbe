"""Writes stock_scores.csv.gz from stocks.csv.gz. Needs scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import calibrated_sizing as cs

HORIZON, FIRST_YEAR, FRIDAY = 5, 1995, 4


def features(closes):
    """Each stock's rank among the others, from -0.5 to 0.5. Each row uses that day's close and nothing later."""
    level = np.log(closes)
    tables = {
        "week": level.diff(5),
        "month": level.diff(21),
        "year": level.diff(231).shift(21),
        "volatility": level.diff().rolling(63).std(),
    }
    return pd.DataFrame({name: (table.rank(axis=1, pct=True) - 0.5).stack() for name, table in tables.items()}).dropna()


def out_of_sample_scores(bars):
    """Fitted each January on the Fridays whose outcomes were known by then."""
    labels = cs.label_trades(bars, horizon=HORIZON, fill="next_close", relative=True)
    labels = labels.set_index(bars["symbol"], append=True)
    inputs = features(bars.pivot(columns="symbol", values="close"))
    inputs = inputs[inputs.index.get_level_values("time").day_of_week == FRIDAY]
    labels, years = labels.loc[inputs.index], inputs.index.get_level_values("time").year
    scores = []
    for year in range(FIRST_YEAR, years.max() + 1):
        known, ahead = labels["resolved_at"] < f"{year}-01-01", inputs[years == year]
        model = Ridge(alpha=10).fit(inputs[known], labels["move"][known])
        scores.append(pd.Series(model.predict(ahead), ahead.index, name="score"))
    return pd.concat(scores).rename_axis(["datetime", "instrument"])


if __name__ == "__main__":
    folder = Path(__file__).parent
    stocks = pd.read_csv(folder / "stocks.csv.gz", index_col="time", parse_dates=True)
    packing = {"method": "gzip", "mtime": 0}
    out_of_sample_scores(stocks).to_csv(folder / "stock_scores.csv.gz", float_format="%.6f", compression=packing)
