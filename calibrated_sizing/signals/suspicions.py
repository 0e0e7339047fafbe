"""Signs that a column is not what it was given as. They are only ever said: nothing is reversed or converted."""

from collections.abc import Sequence

import numpy as np

from calibrated_sizing._support.records import Records
from calibrated_sizing.data.bars import Bar
from calibrated_sizing.outcomes.overlap import Overlap
from calibrated_sizing.signals.outputs import Outputs

_LEAST_ROWS = 20
_REVERSED = -3.0  # standard errors; a live pipeline looks many times, so this is strict


def price_cautions(bars: Records[Bar], outputs: Outputs) -> list[str]:
    """`bars` are as given, where a predicted price is its log."""
    sample = bars[:: max(len(bars) // 5000, 1)]
    sample = sample[~np.isnan(sample["score"])]
    if len(sample) < _LEAST_ROWS or outputs.models:
        return []
    if outputs.predicted_price:
        gap = np.median(np.abs(sample["score"] - np.log(sample["close"])))
        fix = "check that they are prices, in the same unit, and set `prices.adjust: false` if they are not adjusted"
        return [f"The predicted prices are typically {np.expm1(gap):.0%} from the closes; {fix}."] if gap > 0.1 else []
    if np.mean(np.abs(sample["score"] / sample["close"] - 1) < 0.2) > 0.9:
        return ["The signals look like prices, as they follow the closes; if they are, use `predicted_price:`."]
    return []


def reversal_cautions(overlaps: Sequence[Overlap]) -> list[str]:
    skills = [skill for overlap in overlaps if not np.isnan(skill := overlap.skill)]
    if not skills or (skill := sum(skills) / len(skills) ** 0.5) > _REVERSED:
        return []
    return [
        f"The signals look reversed: higher ones did worse, by {-skill:.1f} standard errors. Calibrated runs ignore "
        "them. If the column is about a fall, such as P(down), turn it round."
    ]
