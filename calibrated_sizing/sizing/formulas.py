"""Rules that are a fixed formula of the probability."""

from typing import Literal

from pydantic import Field

from calibrated_sizing.compiled import Records, compiled
from calibrated_sizing.sizing.base import Rule, favoured


class Fixed(Rule):
    """A constant weight on the favoured side."""

    type: Literal["fixed"] = "fixed"
    weight: float = Field(1.0, gt=0)

    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        _fixed(bets, forecasts, sizes, self.weight)


@compiled
def _fixed(bets: Records, forecasts: Records, sizes: Records, weight: float) -> None:
    for i in range(len(bets)):
        side, p = favoured(bets[i], forecasts[i].probability)
        if p > 0.5:
            sizes[i].size = side * weight
