# For `calibrated-sizing sweep`: which window and which fraction, on real NASDAQ bars?
prices: ../data/nasdaq.csv
signals: ../data/nasdaq_logits.csv
label: {horizon: 5}
calibrators:
  raw: {type: none}
  temperature: {type: temperature}
  adaptive: {type: adaptive}
rules:
  kelly: {type: kelly}
broker: {cash: 1000000, commission: 0.0002, slippage: 0.0001}
sweep:
  calibrators.temperature.window: [125, 250, 500, 1000, 2000]
  rules.kelly.fraction: [0.05, 0.1, 0.25, 0.5, 1]
  limits.max_weight: [0.5, 1, 2]
