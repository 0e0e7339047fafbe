"""Writes nasdaq.csv and nasdaq_logits.csv. Needs arch and scikit-learn."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arch.data import nasdaq
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HORIZON, FIRST_FIT, REFIT_EVERY = 5, 750, 250


def features(prices):
    """Each row uses that day's close and nothing later."""
    log_close = np.log(prices["close"])
    volatility = log_close.diff().rolling(20).std()
    columns = {f"return_{days}": log_close.diff(days) / volatility / days**0.5 for days in (1, 2, 5, 10, 20, 60)}
    columns["volatility"] = np.log(volatility)
    columns["range"] = np.log(prices["high"] / prices["low"]) / volatility
    return pd.DataFrame(columns).dropna()


def out_of_sample_logits(prices):
    inputs = features(prices)
    rose = (prices["open"].shift(-HORIZON - 1) > prices["open"].shift(-1)).loc[inputs.index]
    logits = []
    for start in range(FIRST_FIT, len(inputs), REFIT_EVERY):
        resolved = slice(0, start - HORIZON)
        model = make_pipeline(StandardScaler(), MLPClassifier((32,), max_iter=200, random_state=0))
        model.fit(inputs[resolved], rose[resolved])
        ahead = inputs[start : start + REFIT_EVERY]
        down, up = model.predict_log_proba(ahead).T
        logits.append(pd.Series(up - down, ahead.index, name="logit"))
    return pd.concat(logits)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    prices = nasdaq.load().drop(columns="Adj Close").rename(columns=str.lower).rename_axis("time").round(2)
    prices.to_csv(Path(__file__).with_name("nasdaq.csv"))
    out_of_sample_logits(prices).round(4).to_csv(Path(__file__).with_name("nasdaq_logits.csv"))
