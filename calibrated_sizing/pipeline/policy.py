"""Everything that decides the weights of one run."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from calibrated_sizing.calibration import AnyCalibrator
from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.calibration.logistic import Platt, Temperature
from calibrated_sizing.labels import Fill, Label
from calibrated_sizing.sizing import AnyRule
from calibrated_sizing.sizing.kelly import Kelly
from calibrated_sizing.sizing.limits import Limits


class Policy(Label, Limits):
    """A label and limits, with the calibrator and the rule between them."""

    calibrator: AnyCalibrator | None = None
    rule: AnyRule = Kelly()
    fill: Fill = "next_open"
    signal: Literal["direction", "trade"] = "direction"
    classes: Literal[2, 3] = 2
    pooled: bool = False
    warm_up: int = Field(0, ge=0)
    """Outcomes to wait for, if more than the calibrator and the rule need."""

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        check_classes(self.classes, self, self.signal == "trade")
        return self

    @property
    def chosen_calibrator(self) -> Calibrator:
        return self.calibrator or default_calibrator(self.signal == "trade" or self.needs_side)

    @property
    def outcomes_needed(self) -> int:
        return max(self.warm_up, self.rule.outcomes_needed(self.chosen_calibrator.min_history))

    def changed(self, **settings: Any) -> Self:
        return self.model_copy(update=settings)


def default_calibrator(trade_signals: bool) -> Calibrator:
    """Temperature shrinks toward a half, which is an edge on any trade that wins less often than that."""
    return Platt() if trade_signals else Temperature()


def check_classes(classes: int, label: Label, trade_signals: bool) -> None:
    if classes == 3 and not label.flat:
        raise ValueError("three class logits need the label's `flat`: the move below which a trade counts as flat")
    if classes == 3 and (trade_signals or label.needs_side):
        raise ValueError("three class logits are direction signals; give them no side, and equal barriers")
