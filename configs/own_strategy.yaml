# A strategy with its own entries and exits, sized by each rule in turn.
prices: ../data/nasdaq.csv
signals: ../data/nasdaq_logits.csv
label: {horizon: 5}
strategy: {type: "../strategies/moving_average_cross.py:MovingAverageCross", fast: 20, slow: 60}
rules:
  kelly: {type: kelly}
  fixed: {type: fixed, weight: 1}
broker: {cash: 1000000}
