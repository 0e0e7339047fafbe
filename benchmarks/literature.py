"""Does calibration help fixed rules more than fitted ones? The gain in Sharpe ratio, out of sample."""

import pandas as pd
from common import ROOT, market

import calibrated_sizing as cs

RULES = ["fixed", "confidence", "de_prado", "kelly", "linear", "ecdf", "optimal_linear", "optimal_sigmoid"]
MARKETS = 30


def gains(prices, signals, horizon):
    settings = {"calibrators": {"raw": "none", "adaptive": "adaptive"}, "rules": {name: name for name in RULES}}
    settings |= {"label": {"horizon": horizon}, "broker": {"commission": 0, "lot_size": 0}, "engine": "fast"}
    sharpe = cs.run({"prices": prices, "signals": signals} | settings).summary["sharpe"].fillna(0)
    return pd.Series({name: sharpe[f"adaptive/{name}"] - sharpe[f"raw/{name}"] for name in RULES})


def main():
    table = {}
    for name, (bias, side) in {
        "overconfident": (0, None),
        "also biased": (1, None),
        "meta-labels": (1, "long"),
    }.items():
        frames = [market(5000, seed=seed).assign(logit=lambda f, b=bias: f["logit"] + b) for seed in range(MARKETS)]
        each = pd.DataFrame([gains(frame, {"path": frame, "side": side}, 1) for frame in frames])
        table[name] = each.mean().map("{:+.2f}".format) + each.sem().map(" ± {:.2f}".format)
    table["NASDAQ"] = gains(ROOT / "data/nasdaq.csv", ROOT / "data/nasdaq_logits.csv", 5).map("{:+.2f}".format)
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main()
