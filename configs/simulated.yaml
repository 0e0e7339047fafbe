# A SIMULATED market with a real edge, larger than real ones, and a model eight times too sure of it.
# The limits are loose so that they do not hide what the probabilities ask for.
prices: ../data/simulated.csv
signals:
  path: ../data/simulated.csv
  logit: logit
label: {horizon: 1}
calibrators:
  raw: {type: none}
  temperature: {type: temperature, window: 1000}
rules:
  kelly: {type: kelly, fraction: 0.5}
limits: {max_weight: 10}
broker: {cash: 100000, commission: 0.0001}
