# 20 real stocks, and a ridge regression's weekly scores as qlib saves them. data/README.md has the credit.
prices: {path: ../data/stocks.csv.gz, start: 1994-01-01}
signals: {path: ../data/stock_scores.csv.gz, score: score}
label: {horizon: 5, relative: true}
calibrators:
  temperature: {type: temperature}
rules:
  kelly: {type: kelly, fraction: 0.25}
  by_hand: {type: forecast, target: 0.15}
  top: {type: top_k, long: 4, short: 4}
rebalance: signals
limits:
  max_weight: 0.5
  max_gross: 4
broker: {cash: 1000000, commission: 0.0003, fill: next_close}
engine: fast
