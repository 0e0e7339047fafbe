"""What a signal means. Everything that differs between one kind and another is answered here."""

import math
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError, listed
from calibrated_sizing.data.arrays import as_numbers
from calibrated_sizing.outcomes.label import Label
from calibrated_sizing.signals.forms import form_among
from calibrated_sizing.signals.logits import LARGEST, as_scores

SignalName = Literal["direction", "trade"]
_CLASSES = ["down", "flat", "up"]


class SignalKind(NamedTuple):
    """A direction signal is about whether the price rises. A trade signal has a side, and is about whether that
    trade pays. A direction signal may have three classes."""

    name: SignalName = "direction"
    classes: int = 2

    @property
    def has_side(self) -> bool:
        """Whether each signal must come with its side."""
        return self.name == "trade"

    def is_one_sided(self, label: Label) -> bool:
        """Whether each signal is scored on one side: its own, or under uneven barriers the one that it favours."""
        return self.has_side or label.take_profit != label.stop_loss

    def default_calibrator(self, label: Label) -> str:
        """Temperature shrinks toward a half, which is an edge on any trade that wins less often than that."""
        return "platt" if self.is_one_sided(label) else "temperature"

    def check(self, label: Label) -> None:
        if self.classes == 3 and not label.flat:
            raise ValueError("three class logits need the label's `flat`: the move below which a trade counts as flat")
        if self.classes == 3 and self.is_one_sided(label):
            raise ValueError("three class logits are direction signals; give them no side, and equal barriers")

    def scores_in(self, frame: pd.DataFrame) -> tuple[Floats, Floats] | None:
        """Each row's score and flat score, if the frame has a column of signals."""
        if self.classes == 3:
            if not set(_CLASSES) <= set(frame):
                raise InputError(f"three classes need columns down, flat and up; found {listed(frame.columns)}")
            return as_scores(frame[_CLASSES])
        form = form_among(frame.columns)
        return as_scores(form.to_logits(as_numbers(frame[form.key], form.key))) if form else None

    def score_of(self, logit: ArrayLike | None) -> tuple[float, float]:
        """One bar's score and flat score. None is no signal."""
        if logit is None:
            return math.nan, math.nan
        if isinstance(logit, float) and self.classes == 2 and not abs(logit) > LARGEST:
            return logit, math.nan
        row = as_numbers(logit, "logits").reshape(1, -1)
        if (row.size == 3) != (self.classes == 3) and not np.isnan(row).all():
            raise InputError(
                f"a signal has {row.size} logits and `classes` is {self.classes}; (down, flat, up) needs classes=3"
            )
        score, flat_score = as_scores(row)
        return float(score[0]), float(flat_score[0])
