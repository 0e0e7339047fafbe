"""One run of a config: its decisions, their execution, and its figures."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing.bars import step_times
from calibrated_sizing.compiled import Floats, Records
from calibrated_sizing.config import Config
from calibrated_sizing.engines.account import Execution, usage
from calibrated_sizing.engines.fast import replay
from calibrated_sizing.errors import InputError
from calibrated_sizing.inputs.market import Market
from calibrated_sizing.metrics.calibration import brier, ece, log_loss, mce
from calibrated_sizing.metrics.performance import bars_per_year, performance
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decider, Decisions, Forecaster, Observer
from calibrated_sizing.sizing.limits import LIMITS, NONE
from calibrated_sizing.sizing.orders import make_book

_BELIEVABLE_SKILL = 0.15


class Run(NamedTuple):
    decisions: Decisions
    execution: Execution


class Study:
    """A market under one label and one account: what every calibrator and rule on it can share."""

    def __init__(self, market: Market, config: Config, policy: Policy) -> None:
        self.market, self.broker, self.config = market, config.broker, config
        self.instruments = config.instruments_for(market.symbols)
        self._book = make_book([*self.instruments.values()])
        self.multipliers = self._book["multiplier"].copy()
        self.times = step_times(market.bars)
        self.per_year = bars_per_year(self.times)
        self.observation = Observer(policy, len(market.symbols)).advance(self._with_costs(market.bars))

        ledger, _, bets = self.observation
        self.signals = ledger.trades
        self.outcomes, self.moves = np.full((2, len(self.signals)), np.nan)
        self.outcomes[ledger.resolved], self.moves[ledger.resolved] = (
            ledger.outcomes["outcome"],
            ledger.outcomes["move"],
        )
        self.is_traded = bets["history"] >= policy.warm_up
        self.span = self._find_span(policy.warm_up)
        first, last = self.times[self.span][[0, -1]]
        self._rows = slice(*market.bars["time"].searchsorted([first, last + 1]))

    def _with_costs(self, bars: Records) -> Records:
        """In place, since only the observer reads them."""
        book, symbol = self._book, bars["symbol"]
        per_unit = (book["fee_per_unit"] / book["multiplier"])[symbol] / bars["close"]
        bars["cost"] = book["commission"][symbol] + per_unit + self.broker.slippage
        return bars

    def _find_span(self, warm_up: int) -> slice:
        """The time steps from the first signal that may be traded to the exit of the last."""
        if not (self.is_traded & ~np.isnan(self.outcomes)).any():
            raise InputError(
                f"signals: {len(self.observation.ledger.resolved):,} resolved in all, but trading starts after "
                f"{warm_up} for a symbol; give more history, or lower `min_history`"
            )
        released = self.signals["released"]
        last = self.market.bars["time"][released.max() if released.min() >= 0 else -1]
        first, last = self.times.searchsorted([self.signals["time"][self.is_traded][0], last])
        return slice(int(first), min(int(last) + 2, len(self.times)))

    @cached_property
    def trade_steps(self) -> float:
        """How many time steps a trade lasts, on average."""
        ledger = self.observation.ledger
        return float(
            np.mean(
                self.times.searchsorted(ledger.resolved_at)
                - self.times.searchsorted(self.signals["time"][ledger.resolved])
            )
        )

    @cached_property
    def overlap(self) -> float:
        """How many outcomes make one independent one."""
        return float(
            np.mean([group.outcomes["level_overlap"][-1] for group in self.observation.groups if len(group.outcomes)])
        )

    def leak_cautions(self) -> list[str]:
        decided = ~np.isnan(self.outcomes) & (self.outcomes != 0.5)
        won, count = self.outcomes[decided] > 0.5, max(decided.sum(), 1)
        hit_rate, base_rate = np.sum((self.signals["logit"][decided] > 0) == won) / count, won.sum() / count
        if hit_rate < max(base_rate, 1 - base_rate) + _BELIEVABLE_SKILL + 1 / count**0.5:
            return []
        return [
            f"The model's hit rate is {hit_rate:.0%}, too good to be out of sample; check that it was not "
            "trained on these rows, and that each signal is stamped when it was known."
        ]

    def forecast(self, policy: Policy) -> Records:
        return Forecaster(policy, len(self.instruments)).advance(self.observation)

    def decide(self, policy: Policy, forecasts: Records) -> Decisions:
        standalone = self.config.strategy is not None
        return Decider(policy, len(self.instruments), standalone).advance(self.observation, forecasts)

    def execute(self, policy: Policy, decisions: Decisions, engine: str) -> Execution:
        """Limits that depend on equity, and ruin, are written back into the decisions' targets."""
        config, book = self.config, self._book.copy()
        if engine == "fast" and config.strategy is None:
            execution = replay(decisions, book, self.broker, policy.max_drawdown or 0.0)
        else:
            from calibrated_sizing.bt import engine as backtrader

            if config.strategy is None:
                execution = backtrader.execute(decisions, book, self.market, self.broker, policy.max_drawdown or 0.0)
            else:
                sizing = {"reverse": config.reverse, "rule": policy.rule, **dict(config.limits)}
                execution = backtrader.execute_strategy(
                    decisions, book, self.market, self.broker, config.strategy, sizing
                )
        if execution.ruined:
            over = self.market.bars["time"] >= self.times[len(execution.equity) - 1]
            decisions.targets["weight"][over], decisions.targets["limit"][over] = 0.0, NONE
        return execution

    def run(self, policy: Policy, forecasts: Records, engine: str) -> Run:
        decisions = self.decide(policy, forecasts)
        return Run(decisions, self.execute(policy, decisions, engine))

    def equity(self, run: Run) -> Floats:
        """At every time step; if the run ended early, it stays where it was."""
        equity = run.execution.equity
        return np.pad(equity, (0, len(self.times) - len(equity)), "edge") if len(equity) < len(self.times) else equity

    def usage(self, run: Run) -> tuple[Floats, float, float, float]:
        fills, equity = run.execution.fills, run.execution.equity
        return usage(self.market.bars, self.times, self.multipliers, self.broker.slippage, fills, equity)

    def trading_figures(self, run: Run) -> dict[str, Any]:
        execution, (exposure, traded, drag, costs) = run.execution, self.usage(run)
        equity, limits = self.equity(run)[self.span], run.decisions.targets["limit"][self._rows]
        years, shares = (
            max(len(equity) - 1, 1) / self.per_year,
            (np.bincount(limits, minlength=len(LIMITS)) / len(limits)).tolist(),
        )
        financing_drag = execution.financing / np.abs(equity).mean() if execution.financing else 0.0
        return performance(equity, self.per_year) | {
            "exposure": float(exposure[self.span].mean()),
            "turnover": traded / years,
            "costs": costs + execution.financing,
            "cost_drag": (drag + financing_drag) / years,
            "orders": len(execution.fills),
            "under_one_lot": execution.too_small,
            "ruined": execution.ruined,
            "at_limit": 1 - shares[NONE],
            **{f"at_{name}": share for name, share in zip(LIMITS[1:], shares[1:], strict=True)},
        }

    def forecast_figures(self, forecasts: Records) -> dict[str, float]:
        """Scored on the same signals for every calibrator."""
        probabilities, outcomes = forecasts["probability"][self.is_traded], self.outcomes[self.is_traded]
        scores = {score.__name__: score(probabilities, outcomes) for score in (ece, mce, brier, log_loss)}
        return scores | {"no_skill": float(np.mean(forecasts["slope"][self.is_traded] == 0))}
