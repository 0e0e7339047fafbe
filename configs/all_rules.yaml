# Every sizing rule, with and without calibration, on real NASDAQ bars.
prices: ../data/nasdaq.csv
signals: ../data/nasdaq_logits.csv
label: {horizon: 5}
calibrators:
  raw: {type: none}
  adaptive: {type: adaptive}
rules:
  kelly: {type: kelly, fraction: 0.25}
  tolerance: {type: kelly, tolerance: {drawdown: 0.3, chance: 0.1}}
  kelly_binary: {type: kelly_binary, fraction: 0.25}
  fixed: {type: fixed}
  confidence: {type: confidence}
  linear: {type: linear}
  ecdf: {type: ecdf}
  de_prado: {type: de_prado}
  optimal_linear: {type: optimal_linear}
  optimal_sigmoid: {type: optimal_sigmoid}
  volatility_target: {type: volatility_target, target: 0.1}
broker: {cash: 1000000, commission: 0.0002, slippage: 0.0001, lot_size: 0.01}
