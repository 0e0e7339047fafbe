"""Calibrating a score, which is about the size of a move, with calibrators made for wins and losses.

A move in deviations becomes an outcome that is a half when it is zero and rises with it in a straight line. The
"probability" of such an outcome is then the expected move, on that line.
"""

import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.records import Records, repeated
from calibrated_sizing.calibration.probes import Reply
from calibrated_sizing.outcomes.trade import Outcome, Trade

_WIDEST_MOVE = 3.0


def as_soft_outcomes(outcomes: Records[Outcome], span: float) -> Records[Outcome]:
    """A move of `span` deviations is a whole win. Such outcomes vary less than a coin does, so each counts for more."""
    soft = outcomes.copy()
    soft["outcome"] = 0.5 + np.nan_to_num(outcomes["scaled_move"]).clip(-_WIDEST_MOVE, _WIDEST_MOVE) / (2 * span)
    soft["slope_overlap"] = outcomes["slope_overlap"] / span**2
    soft["level_overlap"] = outcomes["level_overlap"] / span**2
    return soft


def stated_replies(signals: Records[Trade], stated_moves: Floats, span: float) -> Records[Reply]:
    """For a model taken at its word: each bar's score is the return expected over the horizon."""
    replies = repeated(_AS_STATED, len(signals))
    replies["probability"] = 0.5 + stated_moves[signals["row"]] / signals["gain_unit"] / (2 * span)
    return replies


_AS_STATED = Reply.one(slope=np.nan, intercept=np.nan, low=np.nan, high=np.nan)
