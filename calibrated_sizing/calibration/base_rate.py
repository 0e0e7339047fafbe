"""The control that ignores the model."""

from typing import Literal

import numpy as np

from calibrated_sizing._support.compiled import Ints
from calibrated_sizing._support.history import History
from calibrated_sizing._support.records import Records
from calibrated_sizing.calibration.base import Calibrated, Learner, Remembering, Scored, blank_answers
from calibrated_sizing.outcomes.trade import Outcome


class BaseRate(Remembering):
    """The share of recent outcomes that were wins, by Laplace's rule. A model must beat this.

    Parameters
    ----------
    min_history : int, default 100
        Outcomes needed before the first probability.
    window : int, None or "auto", default "auto"
        Outcomes counted; None for all so far.

    Examples
    --------
    >>> cs.BaseRate().fit([-1, 0, 1], [1, 1, 1]).predict([-5, 5]).tolist()
    [0.8, 0.8]
    """

    type: Literal["base_rate"] = "base_rate"

    def start(self, classes: int = 2) -> Learner:
        return _Counter(self)


class _Counter(Learner):
    SAVED = ("totals",)

    def __init__(self, settings: BaseRate) -> None:
        self._settings = settings
        self.totals = History((settings.outcomes_kept or 0) + 1, (np.float64, 3))
        self.totals.extend(np.array([[0.0, 0.0, 1.0]]))

    def calibrate(self, signals: Scored, outcomes: Records[Outcome], known: Ints) -> Records[Calibrated]:
        count, wins, _ = self.totals.rows[-1]
        counts, running = count + 1 + np.arange(len(outcomes)), np.r_[wins, outcomes["outcome"]].cumsum()[1:]
        totals, start = self.totals.extend(np.column_stack([counts, running, outcomes["level_overlap"]]))
        now = start - 1 + known
        count, wins, overlap = totals[now].T
        ready = count >= self._settings.min_history
        if self._settings.outcomes_kept:
            old_count, old_wins, _ = totals[np.maximum(now - self._settings.outcomes_kept, 0)].T
            count, wins = count - old_count, wins - old_wins
        p = np.where(ready, (wins + 1) / (count + 2), np.nan)
        answers = blank_answers(len(signals))
        answers["probability"], answers["intercept"] = p, np.log(p / (1 - p))
        answers["error"] = answers["undiscounted_error"] = np.sqrt(overlap * p * (1 - p) / (count + 2))
        return answers
