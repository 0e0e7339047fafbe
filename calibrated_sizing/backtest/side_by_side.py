"""Every run of a config, side by side."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing._support.records import Records
from calibrated_sizing.backtest.backtester import Backtester
from calibrated_sizing.backtest.breakdown import Breakdown, break_down
from calibrated_sizing.backtest.chunks import Calibration
from calibrated_sizing.backtest.config import Config
from calibrated_sizing.backtest.paired import Paired, weigh
from calibrated_sizing.backtest.together import run_together
from calibrated_sizing.backtest.weights import Weights
from calibrated_sizing.backtest.workers import Progress, execute_all
from calibrated_sizing.calibration.logistic import Uncalibrated
from calibrated_sizing.data.clock import show_time, to_index
from calibrated_sizing.evaluation.performance import performance, to_returns
from calibrated_sizing.execution.fills import REASONS, Usage
from calibrated_sizing.pipeline.health import Health, describe
from calibrated_sizing.pipeline.notices import evidence_note, jump_notes
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Decisions
from calibrated_sizing.pipeline.trace import Trace, to_frame, trace

_FRACTIONS = (0.05, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_AMOUNTS = (1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11)
_REPLAYED_ROWS, _PART_ROWS = 20_000_000, 100_000


class SideBySide:
    def __init__(
        self,
        config: Config,
        progress: Progress = lambda items, total: items,
        keep: Callable[[pd.DataFrame], None] | None = None,
    ) -> None:
        """A large market on the fast engine gives `keep` its decisions in parts, to save making them again."""
        self.config, by_names = config, config.run_settings()
        self.run_settings = {"/".join(names): settings for names, settings in by_names.items()}
        market = config.load_market()
        self.digests = config.digests()
        self.backtester = Backtester(market, config, next(iter(by_names.values())))
        one_each = {calibrator: settings for (calibrator, _), settings in by_names.items()}
        self.forecasts = {calibrator: self.backtester.forecast(settings) for calibrator, settings in one_each.items()}
        self._run_forecasts = {"/".join(names): self.forecasts[names[0]] for names in by_names}
        jobs = {name: (settings, self._run_forecasts[name]) for name, settings in self.run_settings.items()}
        if self.is_chunked and config.chosen_engine == "fast":

            def keep_frame(name: str, decisions: Decisions) -> None:
                assert keep
                keep(self._decisions_frame(name, trace(decisions)))

            self.runs = run_together(self.backtester, jobs, progress, keep_frame if keep else None)
        else:
            self.runs = dict(
                zip(jobs, progress(execute_all(self.backtester, [*jobs.values()]), len(jobs)), strict=True)
            )

        raw = next((name for name, one in config.chosen_calibrators.items() if one.type == "none"), None)
        self.baselines = {f"{name}/{rule}": f"{raw}/{rule}" for name, rule in by_names if raw and name != raw}
        """Each calibrated run's raw run."""

    @property
    def is_chunked(self) -> bool:
        return len(self.backtester.chunks) > 1

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each run, measured from the first signal that may be traded to the last one's exit."""
        start, end = self.index(self.backtester.times[self.backtester.span][[0, -1]])
        return self._figures_by_run.join(self._evidence.columns).assign(start=start, end=end)

    @cached_property
    def _figures_by_run(self) -> pd.DataFrame:
        backtester = self.backtester
        figures_of = cache(backtester.forecast_figures)
        before = {f"raw_{name}": value for name, value in figures_of(self.raw_forecasts).items() if name != "no_skill"}
        scores = {name: figures_of(forecasts) for name, forecasts in self.forecasts.items()}
        runs = zip(self.config.run_settings(), self.runs, strict=True)
        rows = [self._figures_of(name) | scores[calibrator] for (calibrator, _), name in runs]
        return pd.DataFrame([row | before for row in rows], pd.Index(self.runs, name="run"))

    def _figures_of(self, name: str) -> dict[str, Any]:
        figures = self.backtester.trading_figures(self.runs[name], self._usages[name], self._skills[name])
        return figures | self._breakdowns[name].figures

    @cached_property
    def _usages(self) -> dict[str, Usage]:
        return {name: self.backtester.usage(run) for name, run in self.runs.items()}

    @cached_property
    def _skills(self) -> dict[str, Floats]:
        return {name: self.backtester.skill_returns(run, self._usages[name]) for name, run in self.runs.items()}

    @cached_property
    def _breakdowns(self) -> dict[str, Breakdown]:
        backtester, span = self.backtester, self.backtester.span
        years = self.index(backtester.times[span][1:]).year.to_numpy()
        return {
            name: break_down(
                backtester.sources(run, self._usages[name]),
                backtester.market.symbols,
                years,
                backtester.equity(run)[span],
                backtester.per_year,
            )
            for name, run in self.runs.items()
        }

    @cached_property
    def by_symbol(self) -> pd.DataFrame:
        """By run and symbol: `pnl`, which is `drift` + `skill` - `costs` + `interest`; and `exposure`."""
        return _stacked({name: one.by_symbol for name, one in self._breakdowns.items()})

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """The same, for each run and year."""
        return _stacked({name: one.by_year for name, one in self._breakdowns.items()})

    @cached_property
    def by_side(self) -> pd.DataFrame:
        """The same, for each run's longs and shorts."""
        return _stacked({name: one.by_side for name, one in self._breakdowns.items()})

    @property
    def recommendation(self) -> str | None:
        """The run to trade, at the size that the verdict gives; None if none has earned it."""
        advice = self._evidence.advice
        return list(self.runs)[advice.best] if advice.is_proven and not self._lost_skill else None

    @property
    def _lost_skill(self) -> str:
        return next(iter(self.health.values())).alarms.get("skill_gone", "")

    @cached_property
    def _evidence(self) -> Paired:
        equity = {name: self.backtester.equity(one) for name, one in self.runs.items()}
        return weigh(self.backtester, self._figures_by_run, equity, self._skills, self.baselines)

    @cached_property
    def raw_forecasts(self) -> Calibration:
        for name, settings in self.run_settings.items():
            if settings.chosen_calibrator == Uncalibrated():
                return self._run_forecasts[name]
        return self.backtester.forecast(next(iter(self.run_settings.values())).changed(calibrator=Uncalibrated()))

    @cached_property
    def equity(self) -> pd.DataFrame:
        """Equity at every close, a column for each run."""
        curves = {name: self.backtester.equity(one) for name, one in self.runs.items()}
        return pd.DataFrame(curves, self.index(self.backtester.times))

    @property
    def weights(self) -> Weights:
        """By run, a frame of the target weights after every close, with a column for each symbol."""
        return Weights(self.backtester, self.runs)

    @cached_property
    def model_weights(self) -> pd.DataFrame:
        """With several models, each one's share of the blend after every close."""
        names = list(next(iter(self.run_settings.values())).models or ())
        weights = self.backtester.model_weights() if names else None
        return pd.DataFrame(weights, self.equity.index, names, dtype=float)

    @cached_property
    def health(self) -> dict[str, Health]:
        """By run, whether the model still worked on the last bar."""
        symbols = self.backtester.market.symbols
        return {name: describe(run.watch, symbols) for name, run in self.runs.items() if run.watch}

    @cached_property
    def controls(self) -> pd.DataFrame:
        """Equity of buy and hold, and of each raw run scaled to a calibrated run's exposure, over the traded span."""
        return pd.DataFrame(self._evidence.controls, self.equity.index[self.backtester.span])

    @cached_property
    def returns(self) -> pd.DataFrame:
        """Each bar's simple return over the traded span, a column for each run."""
        span = self.backtester.span
        by_run = {name: to_returns(self.backtester.equity(one)[span]) for name, one in self.runs.items()}
        return pd.DataFrame(by_run, self.equity.index[span][1:])

    @cached_property
    def daily_returns(self) -> pd.DataFrame:
        """`returns` compounded to plain dates; each column is a series as quantstats takes it."""
        return (1 + self.returns).groupby(self.returns.index.tz_localize(None).normalize()).prod() - 1

    def growth_by_fraction(self, first: Sequence[str]) -> dict[str, tuple[float, dict[float, float]]]:
        """Each Kelly run's own fraction, and its growth at others. A large market gets fewer runs, `first` first."""
        backtester, curves = self.backtester, {}
        names = [
            name
            for name in dict.fromkeys([*first, *self.runs])
            if getattr(self.run_settings[name].rule, "fraction", None)
        ]
        for name in self.affordable(names):
            settings, chosen, growths = self.run_settings[name], self.run_settings[name].rule.fraction, {}  # type: ignore[attr-defined]
            for fraction in sorted({*_FRACTIONS, chosen}):
                changed = settings.changed(rule=settings.rule.changed(fraction=fraction))
                is_known = fraction == chosen
                growths[fraction] = (
                    self.summary.at[name, "log_growth"] if is_known else self._growth(backtester, changed, name)
                )
            curves[name] = chosen, growths
        return curves

    @cached_property
    def capacity(self) -> pd.DataFrame:
        """Log growth a year by starting cash, with a column for each run; empty if there is no volume to judge by.

        If no symbol has an `impact`, they are given 1.
        """
        return self.growth_by_cash(list(self.runs))

    def growth_by_cash(self, names: Sequence[str]) -> pd.DataFrame:
        backtester = self.backtester
        if self.config.strategy or not backtester.has_volume.any():
            return pd.DataFrame(index=pd.Index([], name="cash", dtype=float))
        amounts, growths = sorted({*_AMOUNTS, backtester.broker.cash}), {}
        for name in names:
            accounts = (backtester.with_account(cash, 1.0) for cash in amounts)
            growths[name] = [self._growth(one, self.run_settings[name], name) for one in accounts]
        return pd.DataFrame(growths, pd.Index(amounts, name="cash", dtype=float))

    def _growth(self, backtester: Backtester, settings: RunSettings, name: str) -> float:
        run = backtester.run(settings, self._run_forecasts[name], "fast")
        return performance(backtester.equity(run)[backtester.span], backtester.per_year)["log_growth"]

    def affordable(self, names: Sequence[str]) -> Sequence[str]:
        """As many of these runs as a report can replay some eight times."""
        market = self.backtester.market
        work = len(_FRACTIONS) * len(market.bars) * (1 + len(market.symbols) / 25)
        return names[: int(_REPLAYED_ROWS // work)] if self.config.strategy is None and not self.is_chunked else []

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """A row for each run, symbol and bar, with each step from `logit` to `target_weight`."""
        return pd.concat(self.decisions_in_parts(), ignore_index=True)

    def decisions_in_parts(self) -> Iterator[pd.DataFrame]:
        for name, one in self.runs.items():
            for decisions in self.backtester.decisions(one):
                for start in range(0, len(decisions.targets), _PART_ROWS):
                    yield self._decisions_frame(name, trace(decisions, start, start + _PART_ROWS))

    def _decisions_frame(self, name: str, rows: Records[Trace]) -> pd.DataFrame:
        market = self.backtester.market
        return self._named(to_frame(rows, market.symbols, market.zone), name)

    @cached_property
    def orders(self) -> pd.DataFrame:
        """A row for each fill. `price` includes slippage."""
        return pd.concat(self.orders_in_parts(), ignore_index=True)

    def orders_in_parts(self) -> Iterator[pd.DataFrame]:
        for name, one in self.runs.items():
            for fills in np.array_split(one.execution.fills, 1 + len(one.execution.fills) // _PART_ROWS):
                columns = {
                    "time": self.index(fills["time"]),
                    "symbol": pd.Categorical.from_codes(fills["symbol"], self.backtester.market.symbols),
                    **{column: fills[column] for column in ("units", "price", "commission", "slippage")},
                    "reason": pd.Categorical.from_codes(fills["reason"], REASONS),
                }
                yield self._named(pd.DataFrame(columns), name)

    @property
    def notes(self) -> list[str]:
        """What was read, the cautions, where no skill was found, and how much evidence each track record holds."""
        shares = (
            self._figures_by_run["no_skill"]
            .set_axis([name for name, _ in self.config.run_settings()])
            .groupby(level=0)
            .first()
        )
        no_skill = [
            f"{name} found no skill in the model on {share:.0%} of signals."
            for name, share in shares[shares > 0.25].items()
        ]
        figures = self._figures_by_run[["evidence", "record_sharpe", "believed_sharpe"]].dropna(subset="evidence")
        records = [f"{name}: {evidence_note(*row)}" for name, row in figures.iterrows()]
        jumps = jump_notes(self.backtester.history.events)
        return [self.backtester.market.summary, *self.cautions, *jumps, *no_skill, *records]

    @cached_property
    def cautions(self) -> list[str]:
        """Anything that changes how the figures should be taken."""
        notes = [*self.backtester.market.cautions, *self.backtester.leak_cautions()]
        first = next(iter(self.run_settings.values()))
        notes += self.backtester.signal_cautions(first) + self.backtester.volume_cautions(first)
        if self.backtester.is_staggered and any(one.rule.is_joint for one in self.run_settings.values()):
            notes.append(
                "The symbols close at different times, so each is sized beside the others' older signals, and hedges "
                "poorly. If you trade only after the last has closed, give them one stamp."
            )
        notes += self.backtester.event_cautions() + self.config.engine_notes
        notes += [
            f"{name} takes the model at its word, so `prior_sharpe` does not apply to it."
            for name, settings in self.run_settings.items()
            if settings.ignores_beliefs and not any(one.has_track_record for one in self.run_settings.values())
        ]
        alarms = next(iter(self.health.values())).alarms
        notes += [alarms[name] for name in ("skill_gone", "stuck", "shifted") if name in alarms]
        for name, run in self.runs.items():
            execution = run.execution
            if execution.ruined:
                when = show_time(self.equity.index[len(execution.equity) - 1])
                notes.append(f"{name} was ruined on {when}: its equity was gone, so its run ends there.")
            if execution.too_small > 0.05 * len(self.backtester.market.bars) or (
                execution.too_small and not len(execution.fills)
            ):
                notes.append(
                    f"{name} wanted less than one lot on {execution.too_small:,} bars and held nothing; "
                    "raise broker.cash or lower lot_size."
                )
            if execution.under_minimum > 0.05 * len(self.backtester.market.bars) or (
                execution.under_minimum and not len(execution.fills)
            ):
                notes.append(
                    f"{name} held nothing on {execution.under_minimum:,} bars, as its orders were under the minimum. "
                    "`min_order` counts units; for a minimum in money, use `min_order_value`."
                )
            notes += [f"{name}: {note}" for note in execution.notes]
            if execution.rejected:
                notes.append(f"{name}: the broker rejected {execution.rejected:,} orders for lack of equity.")
        return notes

    def index(self, times: Any) -> pd.DatetimeIndex:
        return to_index(times, self.backtester.market.zone)

    def _named(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        codes = np.full(len(frame), list(self.run_settings).index(name))
        frame.insert(1, "run", pd.Categorical.from_codes(codes, list(self.run_settings)))
        return frame


def _stacked(by_run: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_run, names=["run"]).reset_index("run").reset_index(drop=True)
