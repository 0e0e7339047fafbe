"""One run of a config: its decisions, their execution, and its figures."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.records import Records
from calibrated_sizing.backtest.chunks import observe
from calibrated_sizing.backtest.config import Config
from calibrated_sizing.calibration.forecast import Forecast
from calibrated_sizing.data.bars import step_times
from calibrated_sizing.data.market import Market
from calibrated_sizing.evaluation.performance import bars_per_year, performance
from calibrated_sizing.evaluation.reliability import brier, ece, log_loss, mce
from calibrated_sizing.execution.costs import set_expected_costs
from calibrated_sizing.execution.fast_engine import replay
from calibrated_sizing.execution.fills import Execution, Usage, measure_usage
from calibrated_sizing.pipeline.notices import event_cautions, years_needed
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions, ForecastStage, WeightStage
from calibrated_sizing.portfolio.limits import LIMITS
from calibrated_sizing.rules.base import NO_LIMIT

_BELIEVABLE_SKILL = 0.15


class Run(NamedTuple):
    decisions: Decisions
    execution: Execution


class Backtester:
    """A market under one label and one account: what every calibrator and rule on it can share."""

    def __init__(self, market: Market, config: Config, settings: RunSettings) -> None:
        self.market, self.broker, self.config = market, config.broker, config
        self._book = config.book(market.symbols)
        self.multipliers = self._book["multiplier"].copy()
        self.times = step_times(market.bars)
        self.per_year = bars_per_year(self.times)
        market.bars["cost"] = 0.0  # the market may have served another account
        set_expected_costs(market.bars, self._book)
        (self.observation,) = observe(market, settings, [slice(None)])

        log = self.observation.log
        self.signals = log.trades
        self.outcomes, self.moves = np.full((2, len(self.signals)), np.nan)
        self.outcomes[log.resolved] = log.outcomes["outcome"]
        self.moves[log.resolved] = log.outcomes["move"]
        self.is_traded = self.observation.payoffs["history"] >= settings.warm_up
        self.span = self._find_span(settings.warm_up)
        first, last = self.times[self.span][[0, -1]]
        self._rows = slice(*market.bars["time"].searchsorted([first, last + 1]))

    def _find_span(self, warm_up: int) -> slice:
        """The time steps from the first signal that may be traded to the exit of the last."""
        if not (self.is_traded & ~np.isnan(self.outcomes)).any():
            raise InputError(
                f"signals: {len(self.observation.log.resolved):,} resolved in all, but trading starts after "
                f"{warm_up}; give more history, or lower `min_history`"
            )
        released = self.signals["released"]
        last = self.market.bars["time"][released.max() if released.min() >= 0 else -1]
        first, last = self.times.searchsorted([self.signals["time"][self.is_traded][0], last])
        return slice(int(first), min(int(last) + 2, len(self.times)))

    @cached_property
    def trade_steps(self) -> float:
        """How many time steps a trade lasts, on average."""
        log = self.observation.log
        return float(
            np.mean(
                self.times.searchsorted(log.resolved_at) - self.times.searchsorted(self.signals["time"][log.resolved])
            )
        )

    @cached_property
    def overlap(self) -> float:
        """How many outcomes make one independent one."""
        return float(
            np.mean([group.outcomes["level_overlap"][-1] for group in self.observation.groups if len(group.outcomes)])
        )

    def event_cautions(self) -> list[str]:
        return event_cautions(self.observation.log, self.market.symbols, self.market.zone)

    def leak_cautions(self) -> list[str]:
        decided = ~np.isnan(self.outcomes) & (self.outcomes != 0.5)
        won, count = self.outcomes[decided] > 0.5, max(decided.sum(), 1)
        hit_rate, base_rate = np.sum((self.signals["score"][decided] > 0) == won) / count, won.sum() / count
        if hit_rate < max(base_rate, 1 - base_rate) + _BELIEVABLE_SKILL + 1 / count**0.5:
            return []
        return [
            f"The model's hit rate is {hit_rate:.0%}, too good to be out of sample; check that it was not "
            "trained on these rows, and that each signal is stamped when it was known."
        ]

    def forecast(self, settings: RunSettings) -> Records[Forecast]:
        return ForecastStage(settings, len(self.market.symbols)).forecast(self.observation)

    def decide(self, settings: RunSettings, forecasts: Records[Forecast]) -> Decisions:
        standalone = self.config.strategy is not None
        return WeightStage(settings, self.market.symbols, standalone).weigh(self.observation, forecasts)

    def execute(self, settings: RunSettings, decisions: Decisions, engine: str) -> Execution:
        """Limits that depend on equity, and ruin, are written back into the decisions' targets."""
        config, book = self.config, self._book.copy()
        if engine == "fast" and config.strategy is None:
            execution = replay(
                decisions.observation.log, decisions.targets, book, self.broker, settings.max_drawdown or 0.0
            )
        else:
            from calibrated_sizing.bt import engine as backtrader

            if config.strategy is None:
                execution = backtrader.execute(decisions, book, self.market, self.broker, settings.max_drawdown or 0.0)
            else:
                execution = backtrader.execute_strategy(
                    decisions, book, self.market, self.broker, config.strategy, settings
                )
        if execution.ruined:
            over = self.market.bars["time"] >= self.times[len(execution.equity) - 1]
            decisions.targets["weight"][over], decisions.targets["limit"][over] = 0.0, NO_LIMIT
        return execution

    def run(self, settings: RunSettings, forecasts: Records[Forecast], engine: str) -> Run:
        decisions = self.decide(settings, forecasts)
        return Run(decisions, self.execute(settings, decisions, engine))

    def equity(self, run: Run) -> Floats:
        """At every time step; if the run ended early, it stays where it was."""
        equity = run.execution.equity
        return np.pad(equity, (0, len(self.times) - len(equity)), "edge") if len(equity) < len(self.times) else equity

    def usage(self, run: Run) -> Usage:
        return measure_usage(run.execution, self.market.bars, self.times, self.multipliers)

    def trading_figures(self, run: Run) -> dict[str, Any]:
        execution, (exposure, traded, drag, costs) = run.execution, self.usage(run)
        equity, limits = self.equity(run)[self.span], run.decisions.targets["limit"][self._rows]
        years = max(len(equity) - 1, 1) / self.per_year
        shares = (np.bincount(limits, minlength=len(LIMITS)) / len(limits)).tolist()
        holding_drag = execution.holding_costs / np.abs(equity).mean() if execution.holding_costs else 0.0
        return performance(equity, self.per_year) | {
            "exposure": float(exposure[self.span].mean()),
            "turnover": traded / years,
            "costs": costs + execution.holding_costs,
            "cost_drag": (drag + holding_drag) / years,
            "orders": len(execution.fills),
            "under_one_lot": execution.too_small,
            "ruined": execution.ruined,
            "at_limit": 1 - shares[NO_LIMIT],
            **self._record_figures(run),
            **{f"at_{name}": share for name, share in zip(LIMITS[1:], shares[1:], strict=True)},
        }

    def _record_figures(self, run: Run) -> dict[str, float]:
        """At the end of the span."""
        last = run.decisions.targets[self._rows.stop - 1]
        figures = {name: float(getattr(last, name)) for name in ("record_sharpe", "evidence", "believed_sharpe")}
        return figures | {"years_needed": years_needed(last.evidence, last.record_sharpe)}

    def forecast_figures(self, forecasts: Records[Forecast]) -> dict[str, float]:
        """Scored on the same signals for every calibrator."""
        probabilities, outcomes = forecasts["probability"][self.is_traded], self.outcomes[self.is_traded]
        scores = {score.__name__: score(probabilities, outcomes) for score in (ece, mce, brier, log_loss)}
        return scores | {"no_skill": float(np.mean(forecasts["slope"][self.is_traded] == 0))}
