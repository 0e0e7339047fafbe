"""Calibrators that assume only that a higher logit is no less likely to win."""

import math
from typing import Literal

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.refits import NO_FIT
from calibrated_sizing.calibration.base import Calibrated, Learner, Scored, Windowed, blank_answers
from calibrated_sizing.outcomes.trade import Outcome

_SCORE, _OUTCOME, _OVERLAP = range(3)
"""The columns of the window's history."""
_LOGIT, _WINS, _ROWS = range(3)
"""The rows of `points`, whose first `size` columns are the window's distinct logits in order."""
_UPWARDS, _DOWNWARDS = 1, -1


class _Pool(Record):
    """The end of the isotonic fit to the points on one side of a point."""

    wins: float
    rows: float
    beyond: int
    """The point where the next pool ends."""


class Isotonic(Windowed):
    """The best rising step function. A step of all wins or all losses is pulled in by Laplace's rule.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes in each fit; None for all so far.
    refit_every : int, default 1
        New outcomes between fits.

    Examples
    --------
    >>> calibration = cs.Isotonic().fit([-2, -2, -2, -2, 2, 2, 2, 2], [0, 0, 0, 1, 0, 1, 1, 1])
    >>> calibration.predict([-2, 0, 2]).round(2).tolist()
    [0.25, 0.5, 0.75]
    """

    type: Literal["isotonic"] = "isotonic"

    def start(self, classes: int = 2) -> Learner:
        return _Monotone(self, venn_abers=False)


class VennAbers(Windowed):
    """Isotonic fits with the new signal as a loss and as a win (Vovk and Petej, 2014).

    The gap between the two adds to the uncertainty that Kelly allows for.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes in each fit; None for all so far.
    refit_every : int, default 1
        New outcomes between fits.

    Examples
    --------
    >>> calibration = cs.VennAbers().fit([-2, -2, -2, -2, 2, 2, 2, 2], [0, 0, 0, 1, 0, 1, 1, 1])
    >>> calibration.predict([-2, 2]).round(2).tolist()
    [0.33, 0.67]
    """

    type: Literal["venn_abers"] = "venn_abers"

    def start(self, classes: int = 2) -> Learner:
        return _Monotone(self, venn_abers=True)


class _Monotone(Learner):
    SAVED = ("window",)

    def __init__(self, settings: Windowed, venn_abers: bool) -> None:
        self._venn_abers = venn_abers
        self.window = settings.refit_window(3)

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        rows = np.column_stack([outcomes["score"], outcomes["outcome"], outcomes["level_overlap"]])
        history, _, window, actions, ends = self.window.plan(rows, known)
        answers = blank_answers(len(signals))
        rising, falling = (_Pool.empty(min(window, len(history)) + 1) for _ in range(2))
        logits = signals["score"].copy()
        _fit_steps(history, window, actions, ends, logits, self._venn_abers, rising, falling, answers)
        return answers


@compiled
def _fit_steps(
    history: Floats,
    window: int,
    actions: Ints,
    ends: Ints,
    logits: Floats,
    venn_abers: bool,
    rising: Records[_Pool],
    falling: Records[_Pool],
    answers: Records[Calibrated],
) -> None:
    """Answer for each of `logits` from the `window` rows of `history` before `ends[i]`, as `Refits` plans.

    `rising` and `falling` are room for the pools, one longer than the window.
    """
    points = np.empty((3, len(rising)))
    new = np.empty((3, len(rising)))
    size = 0
    end = -1  # of the rows that `points` holds
    for i in range(len(logits)):
        if actions[i] == NO_FIT:
            continue
        wanted = ends[i]
        if end != wanted:
            first = max(wanted - window, 0)
            if end <= first:
                size, end = 0, first
            else:
                size = _drop(points, size, history[max(end - window, 0) : first])
            size = _merge(points, size, history[end:wanted], new)
            end = wanted
            _pool(points, size, rising, _UPWARDS)
            if venn_abers:
                _pool(points, size, falling, _DOWNWARDS)
        if venn_abers:
            p, rows, half_gap = _venn_abers(points, size, rising, falling, logits[i])
        else:
            p, rows = _isotonic(points, size, rising, logits[i])
            half_gap = 0.0
        answer = answers[i]
        answer.probability = p
        answer.error = math.sqrt(history[end - 1, _OVERLAP] * p * (1 - p) / rows + half_gap**2)
        answer.undiscounted_error = answer.error


@inlined
def _position(points: Floats, size: int, logit: float) -> int:
    """The first point whose logit is not below this one, or `size`."""
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        if points[_LOGIT, middle] < logit:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _drop(points: Floats, size: int, rows: Floats) -> int:
    """Take these rows of history out of `points`. Returns the new size."""
    emptied = size
    for row in range(len(rows)):
        at = _position(points, size, rows[row, _SCORE])
        points[_WINS, at] -= rows[row, _OUTCOME]
        points[_ROWS, at] -= 1
        emptied = min(emptied, at) if points[_ROWS, at] == 0 else emptied
    kept = start = emptied
    while start < size:
        start += 1
        end = start if len(rows) > 1 else size
        while end < size and points[_ROWS, end] > 0:
            end += 1
        _shift(points, start, end, kept - start)
        kept += end - start
        start = end
    return kept


@compiled
def _merge(points: Floats, size: int, rows: Floats, new: Floats) -> int:
    """Put these rows of history into `points`, moving each old point once. Returns the new size. `new` is room."""
    count = 0
    for row in np.argsort(rows[:, _SCORE]) if len(rows) > 1 else np.arange(len(rows)):
        logit, outcome = rows[row, _SCORE], rows[row, _OUTCOME]
        at = _position(points, size, logit)
        if at < size and points[_LOGIT, at] == logit:
            points[_WINS, at] += outcome
            points[_ROWS, at] += 1
        elif count and new[_LOGIT, count - 1] == logit:
            new[_WINS, count - 1] += outcome
            new[_ROWS, count - 1] += 1
        else:
            new[_LOGIT, count], new[_WINS, count], new[_ROWS, count] = logit, outcome, 1.0
            count += 1
    end = size
    for number in range(count - 1, -1, -1):
        at = _position(points, end, new[_LOGIT, number])
        _shift(points, at, end, number + 1)
        for field in range(3):
            points[field, at + number] = new[field, number]
        end = at
    return size + count


@compiled
def _shift(points: Floats, start: int, end: int, by: int) -> None:
    """Move the points from `start` to `end`. Unsigned indexes spare the loops a test for wrapping around."""
    for field in range(3):
        if by > 0:
            for j in range(end - 1, start - 1, -1):
                points[field, np.uint64(j + by)] = points[field, np.uint64(j)]
        else:
            for j in range(start, end):
                points[field, np.uint64(j + by)] = points[field, np.uint64(j)]


@compiled
def _pool(points: Floats, size: int, pools: Records[_Pool], direction: int) -> None:
    """Pool adjacent violators from one end, keeping the fit to every prefix."""
    for n in range(size):
        at = n if direction == _UPWARDS else size - 1 - n
        wins = points[_WINS, at]
        rows = points[_ROWS, at]
        beyond = at - direction
        while 0 <= beyond < size and direction * (pools[beyond].wins * rows - wins * pools[beyond].rows) >= 0:
            wins += pools[beyond].wins
            rows += pools[beyond].rows
            beyond = pools[beyond].beyond
        pools[at].wins = wins
        pools[at].rows = rows
        pools[at].beyond = beyond


@compiled
def _isotonic(points: Floats, size: int, pools: Records[_Pool], logit: float) -> tuple[float, float]:
    """The probability, linear between steps as in scikit-learn, and the rows behind it."""
    above = min(_position(points, size, logit), size - 1)
    # Walk down to the pool that holds that point. Pools are known by their last points, and -1 is none.
    higher = -1
    end = size - 1
    while pools[end].beyond >= above:
        higher = end
        end = pools[end].beyond
    p = _never_certain(pools, end, higher)
    lower = pools[end].beyond
    if lower >= 0 and lower == above - 1 and logit < points[_LOGIT, above]:
        share = (points[_LOGIT, above] - logit) / (points[_LOGIT, above] - points[_LOGIT, lower])
        p += share * (_never_certain(pools, lower, end) - p)
    return p, pools[end].rows


@inlined
def _never_certain(pools: Records[_Pool], end: int, higher: int) -> float:
    """The win rate of the pool at `end`. Laplace's rule pulls in 0 or 1, but not past the next pool's rate."""
    pool = pools[end]
    p = pool.wins / pool.rows
    if 0 < p < 1:
        return float(p)
    neighbour = higher if pool.wins == 0 else pool.beyond
    bound = 0.5 if neighbour < 0 else pools[neighbour].wins / pools[neighbour].rows
    laplace = (pool.wins + 1) / (pool.rows + 2)
    return float(min(laplace, bound) if p == 0 else max(laplace, bound))


@compiled
def _venn_abers(
    points: Floats, size: int, rising: Records[_Pool], falling: Records[_Pool], logit: float
) -> tuple[float, float, float]:
    """The probability, the rows behind it, and half the gap between the fits with this logit as a loss and a win."""
    at = _position(points, size, logit)
    low, low_rows = _with_new_point(points, size, rising, falling, at, logit, 0.0)
    high, high_rows = _with_new_point(points, size, rising, falling, at, logit, 1.0)
    return high / (1 - low + high), (low_rows + high_rows) / 2, (high - low) / 2


@inlined
def _with_new_point(
    points: Floats, size: int, rising: Records[_Pool], falling: Records[_Pool], at: int, logit: float, outcome: float
) -> tuple[float, float]:
    """The win rate and the rows of the pool that one more row would join. `at` is its `_position`."""
    wins = outcome
    rows = 1.0
    left, right = at - 1, at
    if at < size and points[_LOGIT, at] == logit:
        wins += points[_WINS, at]
        rows += points[_ROWS, at]
        right += 1
    while True:
        if left >= 0 and rising[left].wins * rows >= wins * rising[left].rows:
            pool = rising[left]
            left = pool.beyond
        elif right < size and falling[right].wins * rows <= wins * falling[right].rows:
            pool = falling[right]
            right = pool.beyond
        else:
            return wins / rows, rows
        wins += pool.wins
        rows += pool.rows
