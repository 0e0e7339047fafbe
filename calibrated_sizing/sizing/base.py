"""The interface that every sizing rule has."""

from abc import abstractmethod
from typing import ClassVar

from calibrated_sizing.compiled import Record, Records, inlined, record
from calibrated_sizing.settings import Settings

SIZE = record(floats="edge risk size band", ints="capped")
"""One signal's signed weight `size`. A position is raised only to `band` short of it. `edge` and `risk`
are the expected return and root mean square return that the rule assumed, or 0. `capped` marks a size
that was cut to survive the worst move on record."""


class Rule(Settings):
    """The settings of a way to turn probabilities into weights. It holds no state."""

    type: str
    min_history: ClassVar[int] = 0

    @abstractmethod
    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        """Fill in `sizes`, which start at zero."""


@inlined
def favoured(bet: Record, probability: float) -> tuple[float, float]:
    """The only side on which a signal may be traded (0 for none), and the probability that it wins."""
    if bet.side != 0:
        return bet.side, probability
    if probability > 0.5:
        return 1.0, probability
    return (-1.0, 1 - probability) if probability < 0.5 else (0.0, 0.5)
