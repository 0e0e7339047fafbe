"""One run of a config: its decisions, their execution, and its figures."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing.bars import step_times
from calibrated_sizing.compiled import Floats, Records
from calibrated_sizing.config import Config
from calibrated_sizing.engines.account import LIMIT_ORDER, Execution, usage
from calibrated_sizing.errors import InputError
from calibrated_sizing.inputs.market import Market
from calibrated_sizing.metrics.calibration import brier, ece, log_loss, mce
from calibrated_sizing.metrics.performance import bars_per_year, performance
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stages import Decider, Decisions, Forecaster, Observer
from calibrated_sizing.sizing.limits import LIMITS, NONE

_BELIEVABLE_SKILL = 0.15


class Run(NamedTuple):
    decisions: Decisions
    execution: Execution


class Study:
    """A market under one label and one set of costs: what every calibrator and rule on it can share."""

    def __init__(self, market: Market, config: Config, policy: Policy) -> None:
        self.market, self.broker = market, config.broker
        self.instruments, self._config = config.instruments_for(market.symbols), config
        self.multipliers = np.array([one.multiplier for one in self.instruments.values()])
        self.times = step_times(market.bars)
        self.observation = Observer(policy, len(market.symbols)).advance(self._with_costs(market.bars))
        self._forecasts: dict[tuple[str, int], Records] = {}

        ledger, _, bets = self.observation
        self.signals = ledger.trades
        self.outcomes = np.full(len(self.signals), np.nan)
        self.outcomes[ledger.resolved] = ledger.outcomes["outcome"]
        self.is_traded = bets["history"] >= policy.warm_up
        self.span = self._find_span(policy.warm_up)
        self.per_year = bars_per_year(self.times)

    def _with_costs(self, bars: Records) -> Records:
        share, per_unit = np.array([(one.commission, one.fee_per_unit) for one in self.instruments.values()]).T
        bars, symbol = bars.copy(), bars["symbol"]
        bars["cost"] = share[symbol] + (per_unit / self.multipliers)[symbol] / bars["close"] + self.broker.slippage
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
        key = policy.chosen_calibrator.model_dump_json(), id(getattr(policy.chosen_calibrator, "model", None))
        if key not in self._forecasts:
            forecaster = Forecaster(policy, len(self.instruments))
            self._forecasts[key] = forecaster.advance(self.observation)
        return self._forecasts[key]

    def decide(self, policy: Policy, standalone: bool = False) -> Decisions:
        return Decider(policy, len(self.instruments), standalone).advance(self.observation, self.forecast(policy))

    def run(self, policy: Policy) -> Run:
        from calibrated_sizing.bt import engine

        if strategy := self._config.strategy:
            decisions = self.decide(policy, standalone=True)
            sizing = {"reverse": self._config.reverse, "rule": policy.rule, **dict(self._config.limits)}
            execution = engine.execute_strategy(strategy, sizing, decisions, self.market, self.broker, self.instruments)
        else:
            decisions = self.decide(policy)
            execution = engine.execute(
                decisions, self.market, self.broker, self.instruments, policy.max_drawdown or 0.0
            )
        if execution.ruined:
            over = self.market.bars["time"] >= self.times[len(execution.equity) - 1]
            decisions.targets["weight"][over], decisions.targets["limit"][over] = 0.0, NONE
        return Run(decisions, execution)

    def equity(self, run: Run) -> Floats:
        """At every time step; after ruin it stays where it fell."""
        equity = run.execution.equity
        return np.pad(equity, (0, len(self.times) - len(equity)), "edge") if run.execution.ruined else equity

    def usage(self, run: Run) -> tuple[Floats, Floats]:
        return usage(self.market.bars, self.times, self.multipliers, run.execution.fills, run.execution.equity)

    def slippage(self, fills: Records) -> Floats:
        slip = self.broker.slippage * (fills["reason"] != LIMIT_ORDER)
        value = np.abs(fills["units"]) * fills["price"] * self.multipliers[fills["symbol"]]
        return np.asarray(value * slip / (1 + np.sign(fills["units"]) * slip))

    def trading_figures(self, run: Run) -> dict[str, Any]:
        execution, (exposure, traded) = run.execution, self.usage(run)
        first, last = self.times[self.span][[0, -1]]
        rows = slice(*self.market.bars["time"].searchsorted([first, last + 1]))
        limits = np.bincount(run.decisions.targets["limit"][rows], minlength=len(LIMITS)) / (rows.stop - rows.start)
        return performance(self.equity(run)[self.span], self.per_year) | {
            "turnover": traded[self.span].mean() * self.per_year,
            "costs": execution.fills["commission"].sum() + self.slippage(execution.fills).sum() + execution.financing,
            "exposure": exposure[self.span].mean(),
            "orders": len(execution.fills),
            "under_one_lot": execution.too_small,
            "ruined": execution.ruined,
            "at_limit": 1 - limits[NONE],
            **{f"at_{name}": share for name, share in zip(LIMITS[1:], limits[1:], strict=True)},
        }

    def forecast_figures(self, forecasts: Records) -> Mapping[str, float]:
        """Scored on the same signals for every calibrator, so the `none` calibrator is the "before"."""
        traded, outcomes = forecasts[self.is_traded], self.outcomes[self.is_traded]
        scores = {score.__name__: score(traded["probability"], outcomes) for score in (ece, mce, brier, log_loss)}
        return scores | {"no_skill": float(np.mean(traded["slope"] == 0))}
