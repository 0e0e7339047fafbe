# A SIMULATED market with a real edge, and a model sixteen times too sure of it.
# The limits are only there to keep the raw model from ruin, so that growth can be compared.
prices: ../data/simulated.csv
signals:
  path: ../data/simulated.csv
  logit: logit
label: {horizon: 1}
calibrators:
  raw: {type: none}
  temperature: {type: temperature, window: 1000}
  adaptive: {type: adaptive}
rules:
  kelly: {type: kelly, fraction: 0.5}
limits: {max_weight: 30, max_risk: 0.35}
broker: {cash: 100000, commission: 0.0001, lot_size: 0}
