# Five SIMULATED, correlated stocks, sized together and each alone.
prices: ../data/simulated_stocks.csv
signals: ../data/simulated_stocks.csv
calibrators:
  raw: {type: none}
  adaptive: {type: adaptive}
rules:
  joint: {type: kelly, fraction: 0.5}
  independent: {type: kelly, fraction: 0.5, joint: false}
limits: {max_weight: 3, max_gross: 8}
broker: {cash: 100000, commission: 0.0001}
