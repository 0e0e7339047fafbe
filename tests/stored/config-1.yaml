prices:
  path: m.csv
  columns: {}
  date_format: null
  decimal: null
  timezone: null
  encoding: utf-8-sig
  adjust: true
  start: null
  end: null
signals:
  path: m.csv
  columns: {}
  date_format: null
  decimal: null
  timezone: null
  encoding: utf-8-sig
  logit: null
  probability: null
  ensemble: null
  side: null
  outcome: null
  resolved_at: null
label:
  horizon: 1
  take_profit: null
  stop_loss: null
  flat: 0.0
  barrier_unit: price
calibrators:
  raw:
    type: none
    min_history: 0
  temperature:
    type: temperature
    min_history: 100
    window: 500
    refit_every: 1
    half_life: null
pooled: false
rules:
  kelly:
    type: kelly
    fraction: 0.25
    tolerance: null
    joint: true
limits:
  max_weight: 1.0
  max_gross: null
  max_net: null
  long_only: false
  max_volatility: null
  max_drawdown: null
  max_risk: null
broker:
  multiplier: 1.0
  margin: 0.0
  lot_size: 1.0
  min_order: 0.0
  commission: 0.0002
  fee_per_unit: 0.0
  cash: 100000.0
  slippage: 0.0
  fill: next_open
  borrow_rate: 0.0
  financing_rate: 0.0
instruments: {}
strategy: null
reverse: false
engine: backtrader
warm_up: 0
sweep:
  rules.kelly.fraction:
  - 0.1
  - 0.2
