"""The interface that every sizing rule has."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from calibrated_sizing._support.compiled import Flags, Floats, Ints, compiled
from calibrated_sizing._support.records import Record, Records
from calibrated_sizing._support.saved import Stateful
from calibrated_sizing._support.settings import Choice
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.outcomes.tracker import TradeLog

NO_LIMIT, WORST_MOVE = range(2)
"""The limits that a rule can name. portfolio/limits.py goes on from these."""

_FITTED_WAIT = 50


class Size(Record):
    """What one signal would hold on its own."""

    side: float
    confidence: float
    """As forecast; kept for the rules that learn from them when the signal resolves."""
    edge: float
    risk: float
    """The expected and the root mean square return that the rule assumed, or 0."""
    size: float
    """A signed weight; NaN for a signal that takes no share of the position."""
    band: float
    """A position is raised only to this much short of `size`."""
    most: float
    """The largest unsigned weight that the rule allows, or 0 for any."""
    strength: float
    typical: float
    """For a track record: its signed edge in units of a typical signal's, and that unit as a return."""
    limit: int
    """The one that cut the size; under a track record, the one behind `most`."""


class Leverage(NamedTuple):
    """What a rule asks of the track record."""

    fraction: float
    """Of full Kelly: what its sizes stand for."""
    prior_sharpe: float
    holds_drift: bool


class Rule(Choice):
    """The settings of a way to turn forecasts into weights. It holds no state."""

    def outcomes_needed(self, by_calibrator: int) -> int:
        return by_calibrator

    @property
    def is_joint(self) -> bool:
        """Whether symbols are sized together, which needs the sizes' `risk`."""
        return False

    @property
    def chooses_net(self) -> bool:
        """Whether its own settings say how long or short it is, so that a relative label does not make it neutral."""
        return False

    @property
    def leverage(self) -> Leverage | None:
        """None if its sizes are to be taken as they are."""
        return None


class FormulaRule(Rule):
    """A rule that needs only the signal in front of it."""

    @abstractmethod
    def size(self, forecasts: Records[Forecast], costs: Floats, sizes: Records[Size]) -> None:
        """Fill in `sizes`, which start at zero. `costs` are one way, as shares of the value traded."""


class RuleLearner(Stateful, ABC):
    @abstractmethod
    def weigh(self, forecasts: Records[Forecast], costs: Floats, past: Floats, known: Ints) -> Floats:
        """Unsigned weights. `past` has the confidence and the return of each signal newly resolved, of
        which signal i may use the first `known[i]`."""


class FittedRule(Rule):
    """A rule fitted on how earlier signals' confidence paid off."""

    def outcomes_needed(self, by_calibrator: int) -> int:
        return by_calibrator + _FITTED_WAIT

    @abstractmethod
    def start(self, stretch: int) -> RuleLearner:
        """Its settings count signals in units of `stretch`."""


class Book(Stateful, ABC):
    @abstractmethod
    def aims(self, log: TradeLog, sizes: Records[Size], holds: Flags) -> Floats:
        """A weight for each bar. A new signal whose size is NaN came too early, and a bar that `holds` cannot trade."""


class BookRule(Rule):
    """A rule that weighs all the symbols' scores against each other."""

    @abstractmethod
    def start_book(self, symbols: int) -> Book: ...


def rows_used(past: Floats, used: Flags, known: Ints) -> tuple[Floats, Ints]:
    """The rows of `past` that are `used`, and how many of those each signal knows."""
    return past[used], np.concatenate([[0], used.cumsum()])[known]


@compiled
def note_sides(forecasts: Records[Forecast], sizes: Records[Size]) -> None:
    """Copy each forecast's side and confidence to its size."""
    for i in range(len(forecasts)):
        sizes[i].side = forecasts[i].side
        sizes[i].confidence = forecasts[i].confidence
