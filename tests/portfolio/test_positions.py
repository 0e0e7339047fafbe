import numpy as np
import pytest
from markets import typed
from sizes import traced


def test_overlapping_signals_share_the_position():
    frame = typed([[10, 10, 10, 10, logit] for logit in (1, 1, -1, np.nan, np.nan, np.nan)])
    rows = traced(frame, calibrator="none", rule="fixed", horizon=3)
    assert rows["target_weight"] == pytest.approx([1, 1, 1 / 3, 0, -1, 0])
