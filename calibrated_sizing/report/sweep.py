"""Run a config's sweep, and look at or save what it found."""

import math
import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from calibrated_sizing._support.errors import SizingWarning
from calibrated_sizing.backtest.config import ConfigLike, Draft
from calibrated_sizing.backtest.sweeps.findings import Findings, describe_variant
from calibrated_sizing.backtest.sweeps.runner import DATABASE, run_variants
from calibrated_sizing.backtest.workers import Progress
from calibrated_sizing.evaluation.advice import LEVEL
from calibrated_sizing.report import tables
from calibrated_sizing.report.folder import check_folder, csv_writer, set_aside, text_writer, write_folder, yaml_writer
from calibrated_sizing.report.heat_maps import heat_maps, walk_forward_figure
from calibrated_sizing.report.page import Table, render, render_page
from calibrated_sizing.report.verdict import QUESTIONS, model_skill, what_to_trade

FILES = "sweep.csv", "best.yaml", "recommended.yaml", "sweep.html"

_QUESTIONS = QUESTIONS[0], "Did tuning help?", QUESTIONS[2]
_MOSTLY_LUCK, _PARTLY_LUCK = 0.4, 0.1


def sweep(
    config: ConfigLike,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    *,
    engine: str = "fast",
    changes: Mapping[str, Any] | None = None,
    progress: Progress = lambda items, total: items,
) -> "Sweep":
    """Run the grid under the config's `sweep:`.

    Parameters
    ----------
    config, changes
        As for `run`.
    out : path, optional
        A folder to save the results in. Running again with the same one resumes.
    jobs : int, optional
        The number of local workers. By default all cores, if the sweep is long enough to repay them.
    scheduler : str, optional
        The address of a Dask cluster to use instead.
    engine : "fast" or "backtrader"
        What runs the variants.
    progress : function, optional
        Wraps an iterable of batches, given with their number, to show how far it has got.
    """
    draft = Draft.read(config).changed({**(changes or {}), "engine": engine})
    folder = None if out is None else Path(out)
    if folder:
        inputs = draft.validate().input_files()
        for note in set_aside(folder, FILES, inputs) if (folder / DATABASE).exists() else ():
            warnings.warn(note, SizingWarning, stacklevel=2)
        check_folder(folder, FILES, inputs)
    result = Sweep(run_variants(draft, folder, jobs, scheduler, progress))
    if folder:
        result.save(folder)
    return result


class Sweep(Findings):
    """The results of `sweep`. Variants are ranked by log growth. docs/sweeps.md lists its tables.

    Examples
    --------
    >>> found = cs.sweep("configs/sweep.yaml")  # doctest: +SKIP
    >>> cs.run(found.best_config)  # doctest: +SKIP
    """

    @cached_property
    def verdict(self) -> str:
        """Three questions, and a line in answer to each."""
        advice, p_value, alarm = self._judgement.advice, self._judgement.model_p_value, self._lost_skill
        summary = self._figures.set_axis(self._variant_names)
        answers = (
            model_skill(p_value, advice, alarm),
            " ".join(filter(None, [self._choosing_as_time_passed(), self._ranking(), self._hindsight()])),
            what_to_trade(summary, advice, self._drawdowns, p_value < LEVEL, bool(alarm)),
        )
        return "\n".join(f"{question} {answer}" for question, answer in zip(_QUESTIONS, answers, strict=True))

    def _choosing_as_time_passed(self) -> str:
        if not len(forward := self.walk_forward):
            return ""
        growth = forward[["chosen", "hindsight", "median"]].sum() * self._per_year / forward["bars"].sum()
        return (
            f"Choosing the best variant so far, as time passed, grew {growth['chosen']:+z.1%} a year; "
            f"over the same time the median variant grew {growth['median']:+z.1%} "
            f"and the winner {growth['hindsight']:+z.1%}."
        )

    def _ranking(self) -> str:
        if math.isnan(self.overfitting):
            return "There are too few bars or variants to test the winner for overfitting."
        winner, growths = self.table.index[0], self._figures[["log_growth", "drift_growth"]]
        lead = growths.loc[winner] - growths.median()
        if self.overfitting > _MOSTLY_LUCK:
            trust = "is mostly luck"
        elif lead["drift_growth"] > lead["log_growth"] / 2:
            trust = "mostly says that more leverage earned more of the market's drift"
        elif not self._judgement.is_proven[self._ran.get_loc(winner)]:
            trust = "rests on no proven skill"
        else:
            trust = "is partly luck" if self.overfitting > _PARTLY_LUCK else "is stable"
        return f"The probability of backtest overfitting is {self.overfitting:.0%}: the ranking {trust}."

    def _hindsight(self) -> str:
        best = self.table.iloc[0]
        deflated = "none" if math.isnan(best["deflated_sharpe"]) else f"{best['deflated_sharpe']:.0%}"
        return (
            f"The winner in hindsight, {describe_variant(self._winner)}, grew {best['log_growth']:+z.1%} a year; its "
            f"deflated Sharpe ratio is {deflated}, where 95% is evidence of an edge."
        )

    def report(self) -> str:
        """The page that `save` writes as sweep.html."""
        figures = [walk_forward_figure(self.walk_forward), *heat_maps(self.table, self._config.sweep)]
        config = self._config
        return render_page(
            "What did the sweep find?", self.verdict, self.notes, [self._leaders()], figures, config, config.digests()
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        writers = (
            csv_writer(lambda: [self.table.reset_index()]),
            yaml_writer(self._config_of(self._winner).resolved(Path(folder))),
            # Written either way, so that an earlier sweep's recommendation does not linger.
            yaml_writer(self._config_of(self._candidate).resolved(Path(folder)))
            if self.recommendation
            else text_writer(lambda: "# No variant is recommended.\n"),
            text_writer(self.report),
        )
        write_folder(Path(folder), dict(zip(FILES, writers, strict=True)), self._config.input_files())

    def _leaders(self) -> Table:
        guide = "In hindsight, so these figures flatter. Deflated Sharpe allows for how many variants were tried."
        return Table("The best variants", guide, self.leaders(20), tables.SWEEP)

    def __repr__(self) -> str:
        return "\n".join([*self.notes, self.verdict])

    def _repr_html_(self) -> str:
        return render("notebook.html", verdict=self.verdict, table=self._leaders())
