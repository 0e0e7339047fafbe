"""The `signals` section of a config."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from calibrated_sizing.data.sources import Source, one_or_by_symbol
from calibrated_sizing.signals.forms import FORMS
from calibrated_sizing.signals.kinds import SignalKind


class SignalSource(Source):
    """With neither `logit` nor `probability`, the column of exactly that name is read."""

    logit: str | Annotated[list[str], Field(min_length=2, max_length=3)] | None = None
    """The column of logits, or the class logits [down, up] or [down, flat, up]."""
    probability: str | None = None
    """The column of probabilities."""
    ensemble: Annotated[list[str] | dict[str, PositiveFloat], Field(min_length=1)] | None = None
    """Several models' columns of logits, to be averaged; or a mapping of each to its weight."""
    side: str | None = None
    """For trade signals: the column of sides (1, -1, long, short; 0 for none), or `long` or `short`."""
    outcome: str | None = None
    """The column of your own outcomes (1, 0, or 0.5 for a tie), in place of the prices' verdict."""
    resolved_at: str | None = None
    """The column of times at which each `outcome` became known."""

    @property
    def kind(self) -> SignalKind:
        classes = len(self.logit) if isinstance(self.logit, list) else 2
        return SignalKind("trade" if self.side else "direction", classes)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        keys = *(form.key for form in FORMS), "ensemble"
        if len(given := [key for key in keys if getattr(self, key)]) > 1:
            raise ValueError(f"both `{given[0]}` and `{given[1]}` are given; keep one")
        if (self.outcome is None) != (self.resolved_at is None):
            raise ValueError("`outcome` and `resolved_at` go together, or outcomes would leak; give both")
        return self


Signals = Annotated[SignalSource | dict[str, SignalSource], one_or_by_symbol(SignalSource)]
