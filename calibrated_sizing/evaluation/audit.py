"""Can I size on this model? An answer from predictions and outcomes alone."""

import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError
from calibrated_sizing.calibration import CALIBRATORS
from calibrated_sizing.calibration.logistic import Uncalibrated
from calibrated_sizing.calibration.rolling import walk_forward
from calibrated_sizing.data.sources import Source
from calibrated_sizing.evaluation.diagnosis import Diagnosis, diagnose, measure_overlap
from calibrated_sizing.evaluation.discrimination import (
    accuracy,
    auc,
    brier_parts,
    noise_floor,
    outcome_bands,
    smooth_ece,
)
from calibrated_sizing.evaluation.reliability import brier, ece, log_loss, mce, reliability
from calibrated_sizing.signals.predictions import load_predictions

_LEAST_COMPARED = 30


@dataclass(frozen=True)
class Audit:
    """What `audit` found: a `verdict`, and the figures behind it.

    Parameters
    ----------
    rows, ties, skipped : int
        How many rows were scored, were ties, and lacked a prediction or an outcome.
    diagnosis : Diagnosis
        The verdict, its explanation and its evidence.
    scores : dict
        Of the model as given, on every row.
    reliability : DataFrame
        A row for each bin that is used, with a 95% band for its frequency.
    calibrators : DataFrame
        The same scores for the raw model and each calibrator, out of sample, on the rows after warm-up.

    Examples
    --------
    >>> predictions = pd.DataFrame({"p": [0.9, 0.1] * 200, "outcome": [1, 0, 1, 0, 1, 0, 0, 1] * 50})
    >>> found = cs.audit(predictions, "p")
    >>> found.verdict, round(found.scores["ece"], 2)
    ('overconfident', 0.15)
    """

    rows: int
    ties: int
    skipped: int
    diagnosis: Diagnosis
    scores: dict[str, float]
    reliability: pd.DataFrame
    calibrators: pd.DataFrame

    @property
    def verdict(self) -> str:
        return self.diagnosis.verdict

    def to_dict(self) -> dict[str, Any]:
        """Plain values, with None for what is undefined."""
        figures = (
            {"rows": self.rows, "ties": self.ties, "skipped": self.skipped} | self.diagnosis._asdict() | self.scores
        )
        figures |= {
            "reliability": self.reliability.to_dict("records"),
            "calibrators": self.calibrators.to_dict("index"),
        }
        return dict(json.loads(json.dumps(figures), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        table = self.calibrators[["ece", "brier", "log_loss", "auc"]].to_string() if len(self.calibrators) else ""
        return f"{self.verdict.capitalize()}. {self.diagnosis.explanation}\n{table}"


def audit(
    source: str | os.PathLike[str] | pd.DataFrame,
    probability: str | None = None,
    outcome: str = "outcome",
    bins: int = 10,
    *,
    logit: str | None = None,
    delay: int = 1,
    **settings: Any,
) -> Audit:
    """Score the column `probability` (or `logit`) against the column `outcome`, in a file or a frame.

    Rows are taken in time order if they have times, and otherwise as they stand. An outcome is known
    `delay` times (or rows) later. `settings` are columns, date_format, decimal, timezone and encoding.
    """
    if not isinstance(delay, int) or delay < 1:
        raise InputError(f"delay is {delay!r}; use a whole number from 1")
    table = Source.parse({"path": source} | settings, "audit")
    p, logits, y, steps, skipped = load_predictions(table, probability, logit, outcome)
    rows = np.arange(len(y))
    overlaps = measure_overlap(logits, y, rows - steps.searchsorted(steps - delay, side="right"))
    _, level_overlap = overlaps

    by_bin = reliability(p, y, bins)
    low, high = outcome_bands(by_bin, level_overlap)
    delays = steps.searchsorted(steps + delay) - rows
    forecasts = {"raw": p}
    for calibrator in (kind() for kind in CALIBRATORS if kind is not Uncalibrated):
        forecasts[calibrator.type] = walk_forward(calibrator, logits, y, delay=delays)
    common = ~np.isnan(sum(forecasts.values()))
    compared = {
        name: {"rows": common.sum()} | _scores(values[common], y[common], bins, level_overlap)
        for name, values in forecasts.items()
        if common.sum() >= _LEAST_COMPARED
    }
    return Audit(
        rows=len(y),
        ties=int((y == 0.5).sum()),
        skipped=skipped,
        diagnosis=diagnose(logits, y, overlaps),
        scores=_scores(p, y, bins, level_overlap),
        reliability=pd.DataFrame(by_bin._asdict() | {"low": low, "high": high}),
        calibrators=pd.DataFrame.from_dict(compared, "index").rename_axis("calibrator"),
    )


def _scores(p: Floats, y: Floats, bins: int, overlap: float) -> dict[str, float]:
    floor, floor_95 = noise_floor(reliability(p, y, bins), overlap)
    return {
        "ece": ece(p, y, bins),
        "ece_noise_floor": floor,
        "ece_noise_95": floor_95,
        "ece_equal_mass": ece(p, y, bins, "mass"),
        "mce": mce(p, y, bins),
        "smooth_ece": smooth_ece(p, y),
        "brier": brier(p, y),
        **{f"brier_{name}": value for name, value in brier_parts(p, y)._asdict().items()},
        "log_loss": log_loss(p, y),
        "base_rate": float(y.mean()),
        "accuracy": accuracy(p, y),
        "auc": auc(p, y),
    }
