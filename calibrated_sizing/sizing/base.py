"""The interface that every sizing rule has."""

from abc import abstractmethod
from typing import Protocol

from calibrated_sizing.compiled import Floats, Ints, Records, compiled, record
from calibrated_sizing.settings import Settings

SIZE = record(floats="side confidence edge risk size band", ints="limit")
"""One signal may be traded only on `side` (0 for none), which wins with probability `confidence`. `size`
is its signed weight, and a position is raised only to `band` short of that. `edge` and `risk` are the
expected and the root mean square return that the rule assumed, or 0. `limit` is any that cut the size."""


class Rule(Settings):
    """The settings of a way to turn probabilities into weights. It holds no state."""

    type: str

    def outcomes_needed(self, by_calibrator: int) -> int:
        return by_calibrator

    @property
    def is_joint(self) -> bool:
        """Whether symbols are sized together, which needs the sizes' `risk`."""
        return False


class FormulaRule(Rule):
    """A rule that needs only the signal in front of it."""

    @abstractmethod
    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        """Fill in `sizes`, which start with only their side and confidence."""


class RuleLearner(Protocol):
    def advance(self, bets: Records, forecasts: Records, sizes: Records, past: Floats, known: Ints) -> Floats:
        """Unsigned weights. `past` has the confidence and the return of each signal newly resolved, of
        which signal i may use the first `known[i]`."""


class FittedRule(Rule):
    """A rule fitted on how earlier signals' confidence paid off."""

    def outcomes_needed(self, by_calibrator: int) -> int:
        return by_calibrator + 50

    @abstractmethod
    def start(self) -> RuleLearner: ...


@compiled
def choose_sides(bets: Records, forecasts: Records, sizes: Records) -> None:
    for i in range(len(bets)):
        p, size = forecasts[i].probability, sizes[i]
        if bets[i].side != 0:
            size.side, size.confidence = bets[i].side, p
        else:
            size.side, size.confidence = 1.0 if p > 0.5 else -1.0 if p < 0.5 else 0.0, 1 - p if p < 0.5 else p
