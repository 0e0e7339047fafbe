# Real NASDAQ bars, and a small neural network's out-of-sample logits for the next five days: a model with no skill.
prices: ../data/nasdaq.csv
signals:
  path: ../data/nasdaq_logits.csv
  logit: logit
label: {horizon: 5}
calibrators:
  raw: {type: none}
  temperature: {type: temperature}
  adaptive: {type: adaptive}
rules:
  kelly: {type: kelly, fraction: 0.25}
limits: {max_weight: 1, max_gross: 1}
broker: {cash: 1000000, commission: 0.0002, slippage: 0.0001, fill: next_open}
