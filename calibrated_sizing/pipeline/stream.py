"""The stages joined into one stateful step."""

from collections.abc import Sequence

import numpy as np

from calibrated_sizing.bars import check_prices
from calibrated_sizing.compiled import Records
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decider, Decisions, Forecaster, Observer, count_groups
from calibrated_sizing.pipeline.trace import BLANK_TRACE, trace


class Stream:
    def __init__(self, policy: Policy, symbols: Sequence[str]) -> None:
        self._names = tuple(symbols)
        self.observer = Observer(policy, len(symbols))
        self.forecaster = Forecaster(policy.chosen_calibrator, count_groups(policy, len(symbols)))
        self.decider = Decider(policy, len(symbols))
        self.latest = BLANK_TRACE.repeat(len(symbols))
        self.latest["time"] = np.iinfo(np.int64).min

    def advance(self, bars: Records) -> tuple[Decisions, Records]:
        """The decisions on these bars, and their trace."""
        check_prices(bars, self._names)
        observation = self.observer.advance(bars)
        decisions = self.decider.advance(observation, self.forecaster.advance(observation))
        rows = trace(decisions)
        self.latest[rows["symbol"]] = rows
        return decisions, rows
