import numpy as np
import pandas as pd
from markets import market

import calibrated_sizing as cs


def test_training_labels_are_those_that_signals_are_scored_on():
    frame = market(50)
    both = pd.concat([frame.assign(symbol="A"), frame[10:].assign(symbol="B")])[::-1]
    labels = cs.label_trades(both, horizon=3)[(both["symbol"] == "A").to_numpy()][::-1]
    moves = frame["open"].shift(-4) / frame["open"].shift(-1) - 1
    np.testing.assert_allclose(labels["move"], moves)
    np.testing.assert_array_equal(labels["outcome"], (moves > 0).where(moves.notna()).astype(float))
    assert labels["resolved_at"].dropna().tolist() == frame.index[4:].tolist()
