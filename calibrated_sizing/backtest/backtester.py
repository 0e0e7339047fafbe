"""One run of a config: its decisions, their execution, and its figures."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from calibrated_sizing._support.compiled import Flags, Floats, Ints
from calibrated_sizing._support.errors import InputError, listed
from calibrated_sizing._support.kernels.crew import expect
from calibrated_sizing._support.records import Records
from calibrated_sizing.backtest import chunks
from calibrated_sizing.backtest.chunks import Calibration, Forecasted, Passes
from calibrated_sizing.backtest.config import Config
from calibrated_sizing.backtest.history import SignalHistory
from calibrated_sizing.backtest.recording import Recording, Run
from calibrated_sizing.backtest.rehearsal import rehearse_runs
from calibrated_sizing.data.bars import FROM_PRICES, Bar, step_times
from calibrated_sizing.data.market import Market
from calibrated_sizing.evaluation.performance import bars_per_year, excess, moments, performance, to_returns
from calibrated_sizing.evaluation.reliability import brier, log_loss, reliability
from calibrated_sizing.execution.account import Holding
from calibrated_sizing.execution.attribution import Sources, drift_returns, find_sources
from calibrated_sizing.execution.costs import cash_interest, set_expected_costs
from calibrated_sizing.execution.fast_engine import Replay
from calibrated_sizing.execution.fills import Execution, Usage, measure_usage
from calibrated_sizing.outcomes.events import IS_SHUT
from calibrated_sizing.pipeline.notices import event_cautions, silence_caution, years_needed
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.portfolio.limits import LIMITS
from calibrated_sizing.rules.base import NO_LIMIT
from calibrated_sizing.signals.suspicions import column_cautions

_SAMPLED_STEPS = 300
_BELIEVABLE_SKILL = 0.15


class Backtester:
    """A market under one label and one account: what every calibrator and rule on it can share."""

    def __init__(self, market: Market, config: Config, settings: RunSettings, whole: bool = False) -> None:
        """With `whole`, even a large market is one chunk, so that no stage is run twice."""
        self.market, self.broker, self.config = market, config.broker, config
        expect(partial(rehearse_runs, config, len(market.symbols)))
        self._book = config.book(market.symbols)
        self.multipliers = self._book["multiplier"].copy()
        self.times = step_times(market.bars)
        self.per_year = bars_per_year(self.times)
        _check_horizon(market, settings)
        market.bars["cost"] = 0.0  # the market may have served another account
        set_expected_costs(market.bars, self._book)
        # A strategy's sizer may ask about any bar.
        self.chunks = [slice(0, len(market.bars))] if whole or config.strategy else chunks.split(market.bars)
        chunks.release_memory(self.chunks)
        self.observations = Passes(partial(chunks.observe, market, settings, self.chunks), self.chunks)

        self.history = history = SignalHistory(self.observations, self.chunks, self.times, settings.warm_up)
        self.signals, self.outcomes, self.moves = history.signals, history.outcomes, history.moves
        self.is_traded = self.signals["is_traded"]
        self.span = self._find_span(settings.warm_up)
        times = self.times[self.span]
        self.sampled_times: Ints = times[np.unique(np.linspace(0, len(times) - 1, _SAMPLED_STEPS).astype(int))]
        rows = market.bars["time"].searchsorted(np.append(self.sampled_times, times[-1] + 1))
        self._rows = slice(rows[0], rows[-1])
        rows[-1] -= 1
        self._sampled_rows = [rows[(rows >= one.start) & (rows < one.stop)] - one.start for one in self.chunks]

    def _find_span(self, warm_up: int) -> slice:
        """The time steps from the first signal that may be traded to the exit of the last."""
        if not (self.is_traded & ~np.isnan(self.outcomes)).any():
            raise InputError(
                f"signals: {self.history.resolved:,} resolved in all, but trading starts after "
                f"{warm_up}; give more history, or lower `min_history`"
            )
        last = self.market.bars["time"][self.history.last_row]
        first, last = self.times.searchsorted([self.signals["time"][self.is_traded][0], last])
        return slice(int(first), min(int(last) + 2, len(self.times)))

    @property
    def trade_steps(self) -> float:
        """How many time steps a trade lasts, on average."""
        return self.history.steps_to_resolve / self.history.resolved

    @cached_property
    def overlap(self) -> float:
        """How many outcomes make one independent one."""
        return float(np.mean([overlap for _, overlap in sorted(self.history.overlaps.items())]))

    def event_cautions(self) -> list[str]:
        symbols = self.market.symbols
        gone = [symbols[number] for number in self._never_returned["symbol"]]
        silence = [silence_caution(gone, is_over=True)] if gone else []
        return event_cautions(self.history.events, symbols, self.market.zone) + silence

    def signal_cautions(self, settings: RunSettings) -> list[str]:
        found = column_cautions(self.market.bars, self.market.model_scores, settings)
        return found + self.history.reversal_cautions

    def model_weights(self) -> Floats:
        """At each time step, with a column for each model."""
        parts = [
            one.blended.weights[one.log.bars["time"].searchsorted(step_times(one.log.bars))]
            for one in self.observations
            if one.blended
        ]
        return np.concatenate(parts)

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

    def forecast(self, settings: RunSettings) -> Calibration:
        return Calibration(self.observations, settings, len(self.market.symbols), self.chunks)

    def plan(self, settings: RunSettings, forecasts: Iterable[Forecasted]) -> Iterable[Decisions]:
        standalone = self.config.strategy is not None
        return Passes(partial(chunks.decide, forecasts, settings, self.market.symbols, standalone), self.chunks)

    def run(self, settings: RunSettings, forecasts: Iterable[Forecasted], engine: str, watches: bool = False) -> Run:
        planned = self.plan(settings, forecasts)
        return self.record(settings, planned, partial(self.execute, settings, engine=engine), watches)

    def execute(self, settings: RunSettings, decisions: Iterator[Decisions], engine: str) -> Execution:
        """Limits that depend on equity are written back into each chunk's targets, before the next is asked for."""
        return self.closed_out(self._run_engine(settings, decisions, engine))

    def closed_out(self, execution: Execution) -> Execution:
        """With the symbols that never returned sold at their last prices."""
        if len(self._never_returned) and not execution.ruined:
            return execution.with_closed(self._never_returned, self.times[-1])
        return execution

    def fast_account(self, settings: RunSettings) -> Replay:
        limits = settings.max_drawdown or 0.0, settings.gross
        return Replay(len(self.market.bars), self._new_book(settings), self.broker, *limits)

    def _new_book(self, settings: RunSettings) -> Records[Holding]:
        book = self._book.copy()
        book["max_participation"] = settings.max_participation or 0.0
        return book

    def _run_engine(self, settings: RunSettings, decisions: Iterator[Decisions], engine: str) -> Execution:
        strategy = self.config.strategy
        if engine == "fast" and strategy is None:
            account = self.fast_account(settings)
            for one in decisions:
                account.trade(one.observation.log, one.targets)
            return account.execution()
        from calibrated_sizing.bt import engine as backtrader

        book = self._new_book(settings)
        if strategy is None:
            return backtrader.execute(decisions, book, self.market, self.broker, settings)
        return backtrader.execute_strategy(next(decisions), book, self.market, self.broker, strategy, settings)

    @cached_property
    def _never_returned(self) -> Records[Bar]:
        """The last bar of each symbol that was still silent when the data ended."""
        bars, gone = self.market.bars, self.history.delistings
        if not len(gone):
            return bars[:0]
        last, last_traded = np.zeros((2, len(self.market.symbols)), np.int64)
        traded = np.flatnonzero(bars["status"] & IS_SHUT == 0)
        last[bars["symbol"]], last_traded[bars["symbol"][traded]] = np.arange(len(bars)), traded
        return bars.take(last[gone["symbol"][gone["row"] > last_traded[gone["symbol"]]]])

    def with_account(self, cash: float, impact: float) -> Self:
        """The same decisions for another amount of cash. If no symbol has an `impact`, they all get this one."""
        other = copy.copy(self)
        other.broker, other._book = self.broker.changed(cash=cash), self._book.copy()
        if not self.has_impact:
            other._book["impact"] = impact
        return other

    @property
    def has_impact(self) -> bool:
        return bool(self._book["impact"].any())

    @cached_property
    def has_volume(self) -> Flags:
        """For each symbol."""
        bars = self.market.bars
        return np.bincount(bars["symbol"], bars["volume"] > 0, len(self.market.symbols)) > 0

    def volume_cautions(self, settings: RunSettings) -> list[str]:
        needs = {"impact": self._book["impact"] > 0, "max_participation": np.array(bool(settings.max_participation))}
        return [
            f"There is no volume for {listed(names, 5)}, so `{key}` does not apply there; add a volume column."
            for key, is_needed in needs.items()
            if np.any(is_needed) and len(names := np.array(self.market.symbols)[is_needed & ~self.has_volume])
        ]

    def record(
        self,
        settings: RunSettings,
        planned: Iterable[Decisions],
        execute: Callable[[Iterator[Decisions]], Execution],
        watches: bool,
    ) -> Run:
        """Hand `execute` the chunks, and record each as it leaves them."""
        recording = self.recording(settings, watches)

        def kept_after_use() -> Iterator[Decisions]:
            for decisions in planned:
                yield decisions
                recording.add(decisions)

        remaining = kept_after_use()
        execution = execute(remaining)
        chunks.finish(remaining)
        chunks.release_memory(self.chunks)
        return recording.finish(planned, execution, self.times)

    def recording(self, settings: RunSettings, watches: bool) -> Recording:
        return Recording(self.market, settings, self._sampled_rows, watches)

    def decisions(self, run: Run) -> Iterator[Decisions]:
        """By chunk, as the engine left them."""
        for decisions, rows in zip(run.planned, self.chunks, strict=True):
            for name in "weight", "limit":
                decisions.targets[name] = run.targets[name][rows]
            yield decisions

    def weights(self, run: Run) -> Floats:
        """The target weight in force at each time step, with a column for each symbol."""
        bars, gone = self.market.bars, self.history.delistings
        weights = np.full((len(self.times), len(self.market.symbols)), np.nan)
        weights[0] = 0.0
        weights[self.times.searchsorted(bars["time"][gone["row"]]), gone["symbol"]] = 0.0
        if run.execution.ruined:
            weights[len(run.execution.equity) - 1] = 0.0
        for rows in self.chunks:
            weights[self.times.searchsorted(bars["time"][rows]), bars["symbol"][rows]] = run.targets["weight"][rows]
        steps = np.arange(len(self.times))
        for column in weights.T:
            column[:] = column[np.maximum.accumulate(np.where(np.isnan(column), 0, steps))]
        return weights

    @cached_property
    def cash_returns(self) -> Floats:
        """What cash earns at each time step after the first."""
        return cash_interest(self.broker.cash_rate, np.diff(self.times))

    @property
    def span_cash_returns(self) -> Floats:
        return self.cash_returns[self.span.start : self.span.stop - 1]

    def equity(self, run: Run) -> Floats:
        """At every time step; if the run ended early, it stays where it was."""
        equity = run.execution.equity
        return np.pad(equity, (0, len(self.times) - len(equity)), "edge") if len(equity) < len(self.times) else equity

    def usage(self, run: Run) -> Usage:
        return measure_usage(
            run.execution, self.market.bars, self.history.delistings, self.times, self.multipliers, self.span
        )

    def skill_returns(self, run: Run, usage: Usage) -> Floats:
        """At each step of the span: its return after costs, less those of cash and of its mean holdings."""
        weights, steps = usage.mean_weights.sum(axis=1), slice(self.span.start, self.span.stop - 1)
        returns, cash = to_returns(self.equity(run)[self.span]), self.span_cash_returns
        drift = drift_returns(self.market.bars, weights, len(self.times))[steps]
        if self.broker.cash_rate:
            returns, drift = excess(returns, cash), drift - cash * weights[self._book["margin"] == 0].sum()
        drift[max(len(run.execution.equity) - 1 - self.span.start, 0) :] = 0.0  # after ruin
        return np.asarray(returns - drift)

    def sources(self, run: Run, usage: Usage) -> Sources:
        given = self.market.bars, self.history.delistings, self._book, usage.mean_weights, self.span
        return find_sources(run.execution, *given, self.broker.fill == "close")

    def trading_figures(self, run: Run, usage: Usage, skill: Floats) -> dict[str, Any]:
        """`usage` and `skill` are the run's, from the methods of those names."""
        execution, (exposure, traded, drag, costs, _) = run.execution, usage
        equity, limits = self.equity(run)[self.span], run.targets["limit"][self._rows]
        years = max(len(equity) - 1, 1) / self.per_year
        shares = (np.bincount(limits, minlength=len(LIMITS)) / len(limits)).tolist()
        holding_drag = execution.holding_costs / np.abs(equity).mean() if execution.holding_costs else 0.0
        return self._performance(equity) | {
            "exposure": float(exposure[self.span].mean()),
            **self._skill_figures(skill),
            "turnover": traded / years,
            "costs": costs + execution.holding_costs,
            "cost_drag": (drag + holding_drag) / years,
            "carry": execution.holding_costs,
            "interest": execution.interest,
            "orders": len(execution.fills),
            "under_one_lot": execution.too_small + execution.under_minimum,
            "ruined": execution.ruined,
            "at_limit": 1 - shares[NO_LIMIT],
            **self._record_figures(run),
            **{f"at_{name}": share for name, share in zip(LIMITS[1:], shares[1:], strict=True)},
        }

    def _skill_figures(self, returns: Floats) -> dict[str, float]:
        returns, per_year = self._over_whole_bars(returns) if self.is_staggered else (returns, self.per_year)
        mean, deviation, skew, kurtosis, _ = moments(returns)
        sharpe = mean / deviation * per_year**0.5 if deviation > 1e-12 else np.nan
        return {"skill_sharpe": sharpe, "skill_skew": skew, "skill_kurtosis": kurtosis}

    def _performance(self, equity: Floats) -> dict[str, Any]:
        """Where symbols close at different times, each step holds only a part of a move that they share. Risk is then
        measured over the bars of the busiest."""
        figures = performance(equity, self.per_year, self.span_cash_returns)
        if self.is_staggered:
            cash, per_year = self._over_whole_bars(self.span_cash_returns)
            whole = performance(equity[self._busiest_steps], per_year, cash)
            figures |= {name: whole[name] for name in ("sharpe", "volatility")}
        return figures

    def _over_whole_bars(self, returns: Floats) -> tuple[Floats, float]:
        """The span's returns summed over each bar of the busiest symbol, and how many of those a year has."""
        steps = self._busiest_steps
        return np.diff(np.r_[0, returns.cumsum()][steps]), self.per_year * (len(steps) - 1) / (steps[-1] - steps[0])

    @property
    def is_staggered(self) -> bool:
        """Whether the symbols close at different times."""
        return 2 < len(self._busiest_steps) < (self.span.stop - self.span.start) / 1.5

    @cached_property
    def _busiest_steps(self) -> Ints:
        """Of the span: those of the symbol with the most bars, if it trades throughout."""
        bars, times = self.market.bars[self._rows], self.times[self.span]
        own = bars["time"][bars["symbol"] == np.bincount(bars["symbol"]).argmax()]
        covers_span = own[-1] - own[0] > 0.95 * (times[-1] - times[0])
        return times.searchsorted(own) if covers_span else np.arange(len(times))

    def _record_figures(self, run: Run) -> dict[str, float]:
        """At the end of the span."""
        last = next(part for part in reversed(run.sampled) if len(part))[-1]
        figures = {name: float(getattr(last, name)) for name in ("record_sharpe", "evidence", "believed_sharpe")}
        return figures | {"years_needed": years_needed(last.evidence, last.record_sharpe)}

    def forecast_figures(self, forecasts: Calibration) -> dict[str, float]:
        """Scored on the same signals for every calibrator."""
        probabilities, outcomes = forecasts["probability"][self.is_traded], self.outcomes[self.is_traded]
        table = reliability(probabilities, outcomes)
        scores = {"ece": table.ece, "mce": table.mce}
        scores |= {score.__name__: score(probabilities, outcomes) for score in (brier, log_loss)}
        return scores | {"no_skill": float(np.mean(forecasts["slope"][self.is_traded] == 0))}


def _check_horizon(market: Market, settings: RunSettings) -> None:
    """Following signals that can never resolve would take time in the square of their number."""
    longest = int(np.bincount(market.bars["symbol"]).max())
    if settings.horizon >= longest and not settings.has_barriers and (market.bars["resolves"] == FROM_PRICES).all():
        raise InputError(
            f"label.horizon is {settings.horizon:,}, but no symbol has over {longest:,} bars; "
            "lower it, or give more history"
        )
