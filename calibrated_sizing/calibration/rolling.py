"""Any calibrator, run out of sample over plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.settings import Settings
from calibrated_sizing.calibration import AnyCalibrator
from calibrated_sizing.outcomes.overlap import Overlap

_CHUNK = 1 << 14


class _Choice(Settings):
    calibrator: AnyCalibrator


def walk_forward(calibrator: Any, logits: ArrayLike, outcomes: ArrayLike, *, delay: ArrayLike) -> Floats:
    """One out-of-sample probability a row (one for each class, with three or more), NaN during warm-up.

    Outcome `i` is usable from row `i + delay`; `delay` is one number, or one for each row. A NaN logit
    is no signal, and a NaN outcome never resolves. `calibrator` may also be a name, or your own object.
    """
    chosen = _Choice.parse({"calibrator": calibrator}, "walk_forward").calibrator
    rows, delays = chosen.read(logits), np.asarray(delay)
    count = len(rows.given)
    if delays.dtype.kind not in "iu" or delays.shape not in ((), (count,)) or (delays < 1).any():
        raise InputError(f"delay is {delays}; a row cannot know its own outcome, so use whole numbers from 1")
    resolved, origins = rows.resolved(outcomes)
    usable = np.minimum(origins + np.broadcast_to(delays, count)[origins].astype(np.int64), count)
    if delays.ndim:
        order = usable.argsort(kind="stable")
        resolved, origins = resolved.take(order), origins[order]
    known = np.bincount(usable, minlength=count)[:count].cumsum()
    resolved["overlapping"] = np.arange(len(origins)) - known[origins]

    learner, overlap = chosen.start(rows.classes), Overlap(int(delays.max(initial=1)))
    probability, slope = np.full((2, count), np.nan)
    learned = 0
    for start in range(0, count, _CHUNK):
        part = start + np.flatnonzero(rows.given[start : start + _CHUNK])
        new = resolved[learned : known[start : start + _CHUNK][-1]]
        overlap.measure(new)
        answers = learner.calibrate(rows.signals(part), new, known[part] - learned)
        probability[part], slope[part] = answers["probability"], answers["slope"]
        learned += len(new)
    return rows.probabilities(probability, slope)
