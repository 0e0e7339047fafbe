"""Every run of a config, side by side."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from calibrated_sizing.bars import show_time, to_index
from calibrated_sizing.calibration.logistic import Uncalibrated
from calibrated_sizing.config import Config
from calibrated_sizing.engines.account import REASONS
from calibrated_sizing.inputs.market import load_market
from calibrated_sizing.pipeline.trace import to_frame, trace
from calibrated_sizing.runs import Run, Study

Progress: TypeAlias = Callable[[Iterable[Any], int], Iterable[Any]]
"""Wraps an iterable of the given length, to show how far it has got."""


class Results:
    def __init__(self, config: Config, progress: Progress = lambda items, total: items) -> None:
        self.config = config
        self.policies = {"/".join(names): policy for names, policy in config.policies().items()}
        first = next(iter(self.policies.values()))
        self.study = Study(load_market(config.prices, config.signals), config, first)
        runs = progress(map(self.study.run, self.policies.values()), len(self.policies))
        self.runs: dict[str, Run] = dict(zip(self.policies, runs, strict=True))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each run, measured from the first signal that may be traded to the last one's exit."""
        study, rows = self.study, []
        raw = next(iter(self.policies.values())).changed(calibrator=Uncalibrated())
        before = study.forecast_figures(study.forecast(raw))
        start, end = self._index(study.times[study.span][[0, -1]])
        for one in self.runs.values():
            row = study.trading_figures(one) | dict(study.forecast_figures(one.decisions.forecasts))
            row |= {f"raw_{name}": before[name] for name in ("ece", "mce", "brier", "log_loss")}
            rows.append(row | {"start": start, "end": end})
        return pd.DataFrame(rows, pd.Index(self.runs, name="run"))

    @cached_property
    def equity(self) -> pd.DataFrame:
        """Equity at every close, a column for each run."""
        curves = {name: self.study.equity(one) for name, one in self.runs.items()}
        return pd.DataFrame(curves, self._index(self.study.times))

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """A row for each run, symbol and bar, with each step from `logit` to `target_weight`."""
        return pd.concat(self.decisions_by_run(), ignore_index=True)

    def decisions_by_run(self) -> Iterator[pd.DataFrame]:
        market = self.study.market
        for name, one in self.runs.items():
            yield self._named(to_frame(trace(one.decisions), market.symbols, market.zone), name)

    @cached_property
    def orders(self) -> pd.DataFrame:
        """A row for each fill. `price` includes slippage."""
        frames = []
        for name, one in self.runs.items():
            fills = one.execution.fills
            columns = {
                "time": self._index(fills["time"]),
                "symbol": pd.Categorical.from_codes(fills["symbol"], self.study.market.symbols),
                **{column: fills[column] for column in ("units", "price", "commission")},
                "slippage": self.study.slippage(fills),
                "reason": pd.Categorical.from_codes(fills["reason"], REASONS),
            }
            frames.append(self._named(pd.DataFrame(columns), name))
        return pd.concat(frames, ignore_index=True)

    @property
    def notes(self) -> list[str]:
        """What was read, the cautions, and where no skill was found."""
        shares = self.summary["no_skill"]
        no_skill = [
            f"{name} found no skill in the model on {share:.0%} of signals."
            for name, share in shares[shares > 0.25].items()
        ]
        return [self.study.market.account, *self.cautions, *no_skill]

    @cached_property
    def cautions(self) -> list[str]:
        """Anything that changes how the figures should be taken."""
        notes = [*self.study.market.cautions, *self.study.leak_cautions()]
        for name, (_, execution) in self.runs.items():
            if execution.ruined:
                when = show_time(self.equity.index[len(execution.equity) - 1])
                notes.append(f"{name} was ruined on {when}: its equity was gone, so its run ends there.")
            if execution.too_small > 0.05 * len(execution.equity) or (execution.too_small and not len(execution.fills)):
                notes.append(
                    f"{name} wanted less than one lot on {execution.too_small:,} bars and held nothing; "
                    "raise broker.cash or lower lot_size."
                )
            if execution.rejected:
                notes.append(f"{name}: the broker rejected {execution.rejected:,} orders for lack of equity.")
        return notes

    def _index(self, times: Any) -> pd.DatetimeIndex:
        return to_index(times, self.study.market.zone)

    def _named(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        codes = np.full(len(frame), list(self.runs).index(name))
        frame.insert(1, "run", pd.Categorical.from_codes(codes, list(self.runs)))
        return frame
