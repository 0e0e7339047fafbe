"""Calibrators that assume only that a higher logit is no less likely to win."""

import math
from typing import Literal

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints, compiled, inlined
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.refits import NO_FIT
from calibrated_sizing.calibration.base import Calibrated, Learner, Scored, Windowed, blank_answers
from calibrated_sizing.outcomes.trade import Outcome

_MOST_INSERTED = 32


class _Pool(Record):
    """The end of the isotonic fit to the points on one side of a point."""

    wins: float
    rows: float
    beyond: int
    """The point where the next pool ends."""


class Isotonic(Windowed):
    """The best rising step function. A step of all wins or all losses is pulled in by Laplace's rule."""

    type: Literal["isotonic"] = "isotonic"

    def start(self, classes: int = 2) -> Learner:
        return _Monotone(self, venn_abers=False)


class VennAbers(Windowed):
    """Isotonic fits with the new signal as a loss and as a win (Vovk and Petej, 2014).

    The gap between the two adds to the uncertainty that Kelly allows for.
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
    # The window's distinct logits in order, with the wins and rows at each.
    points = np.empty((3, len(rising)))
    size, end = 0, -1
    for i in range(len(logits)):
        if actions[i] == NO_FIT:
            continue
        wanted = ends[i]
        if end != wanted:
            if end < 0 or wanted - end > _MOST_INSERTED:
                size, end = _sort(points, history[max(wanted - window, 0) : wanted]), wanted
            for row in range(end, wanted):
                if row >= window:
                    size = _change(points, size, history[row - window, 0], -history[row - window, 1], -1.0)
                size = _change(points, size, history[row, 0], history[row, 1], 1.0)
            end = wanted
            _pool(points, size, rising, 1)
            if venn_abers:
                _pool(points, size, falling, -1)
        if venn_abers:
            p, rows, half_gap = _venn_abers(points, size, rising, falling, logits[i])
        else:
            (p, rows), half_gap = _isotonic(points, size, rising, logits[i]), 0.0
        uncertainty = math.sqrt(history[end - 1, 2] * p * (1 - p) / rows + half_gap**2)
        answers[i].probability, answers[i].error, answers[i].undiscounted_error = p, uncertainty, uncertainty


@compiled
def _sort(points: Floats, rows: Floats) -> int:
    size = 0
    for row in np.argsort(rows[:, 0]):
        size = _change(points, size, rows[row, 0], rows[row, 1], 1.0)
    return size


@inlined
def _position(points: Floats, size: int, logit: float) -> int:
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if points[0, middle] < logit else (low, middle)
    return low


@compiled
def _change(points: Floats, size: int, logit: float, wins: float, rows: float) -> int:
    at = _position(points, size, logit)
    if at == size or points[0, at] != logit:
        for field in range(3):
            for j in range(size, at, -1):
                points[field, np.uint64(j)] = points[field, np.uint64(j - 1)]
        points[0, at], points[1, at], points[2, at] = logit, 0.0, 0.0
        size += 1
    points[1, at] += wins
    points[2, at] += rows
    if points[2, at] == 0:
        size -= 1
        for field in range(3):
            for j in range(at, size):
                points[field, np.uint64(j)] = points[field, np.uint64(j + 1)]
    return size


@compiled
def _pool(points: Floats, size: int, pools: Records[_Pool], direction: int) -> None:
    """Pool adjacent violators from one end, keeping the fit to every prefix."""
    for n in range(size):
        at = n if direction > 0 else size - 1 - n
        wins, rows, beyond = points[1, at], points[2, at], at - direction
        while 0 <= beyond < size and direction * (pools[beyond].wins * rows - wins * pools[beyond].rows) >= 0:
            wins, rows, beyond = wins + pools[beyond].wins, rows + pools[beyond].rows, pools[beyond].beyond
        pools[at].wins, pools[at].rows, pools[at].beyond = wins, rows, beyond


@compiled
def _isotonic(points: Floats, size: int, pools: Records[_Pool], logit: float) -> tuple[float, float]:
    """The probability, linear between steps as in scikit-learn, and the rows behind it."""
    above = min(_position(points, size, logit), size - 1)
    higher, end = -1, size - 1
    while pools[end].beyond >= above:
        higher, end = end, pools[end].beyond
    p, lower = _never_certain(pools, end, higher), pools[end].beyond
    if lower >= 0 and lower == above - 1 and logit < points[0, above]:
        share = (points[0, above] - logit) / (points[0, above] - points[0, lower])
        p += share * (_never_certain(pools, lower, end) - p)
    return p, pools[end].rows


@inlined
def _never_certain(pools: Records[_Pool], end: int, higher: int) -> float:
    pool = pools[end]
    p, neighbour = pool.wins / pool.rows, higher if pool.wins == 0 else pool.beyond
    if 0 < p < 1:
        return float(p)
    bound = 0.5 if neighbour < 0 else pools[neighbour].wins / pools[neighbour].rows
    laplace = (pool.wins + 1) / (pool.rows + 2)
    return float(min(laplace, bound) if p == 0 else max(laplace, bound))


@compiled
def _venn_abers(
    points: Floats, size: int, rising: Records[_Pool], falling: Records[_Pool], logit: float
) -> tuple[float, float, float]:
    at = _position(points, size, logit)
    low, low_rows = _with_new_point(points, size, rising, falling, at, logit, 0.0)
    high, high_rows = _with_new_point(points, size, rising, falling, at, logit, 1.0)
    return high / (1 - low + high), (low_rows + high_rows) / 2, (high - low) / 2


@inlined
def _with_new_point(
    points: Floats, size: int, rising: Records[_Pool], falling: Records[_Pool], at: int, logit: float, outcome: float
) -> tuple[float, float]:
    wins, rows, left, right = outcome, 1.0, at - 1, at
    if at < size and points[0, at] == logit:
        wins, rows, right = wins + points[1, at], rows + points[2, at], at + 1
    while True:
        if left >= 0 and rising[left].wins * rows >= wins * rising[left].rows:
            pool = rising[left]
            left = pool.beyond
        elif right < size and falling[right].wins * rows <= wins * falling[right].rows:
            pool = falling[right]
            right = pool.beyond
        else:
            return wins / rows, rows
        wins, rows = wins + pool.wins, rows + pool.rows
