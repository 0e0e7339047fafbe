"""Run a config, and look at or save what came of it."""

import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from calibrated_sizing._support.errors import InputError, SizingWarning, suggest
from calibrated_sizing.backtest import chunks
from calibrated_sizing.backtest.config import Config, ConfigLike, load_config
from calibrated_sizing.backtest.side_by_side import SideBySide
from calibrated_sizing.backtest.workers import Progress
from calibrated_sizing.report.figures import FIGURES, NAMES
from calibrated_sizing.report.figures.canvas import Canvas
from calibrated_sizing.report.folder import Spool, csv_writer, parquet_writer, text_writer, write_folder, yaml_writer
from calibrated_sizing.report.page import render, render_page
from calibrated_sizing.report.parts import headline_table, parts, picker
from calibrated_sizing.report.verdict import headline_run, verdict

FILES = "summary.csv", "equity.csv", "decisions.csv", "orders.csv", "config.yaml", "report.html"
_TABLES = "equity", "decisions", "orders"


def run(config: ConfigLike, changes: Mapping[str, Any] | None = None) -> "Comparison":
    """Run every calibrator with every rule.

    Parameters
    ----------
    config : path, mapping or Config
        A YAML file, a mapping of the same shape, or a result's `config`.
    changes : mapping, optional
        Dotted keys to set first, as `--set` does: `{"rules.kelly.fraction": 0.5}`.
    """
    comparison = Comparison(load_config(config, changes))
    for caution in comparison.cautions:
        warnings.warn(caution, SizingWarning, stacklevel=2)
    return comparison


class Comparison(SideBySide):
    """The results of `run`. Runs are named "calibrator/rule". docs/report.md lists its tables.

    Examples
    --------
    >>> comparison = cs.run("configs/nasdaq.yaml", {"engine": "fast"})
    >>> comparison.summary.index[0]
    'raw/kelly'
    """

    def __init__(
        self, config: Config, progress: Progress = lambda items, total: items, folder: Path | None = None
    ) -> None:
        """`folder` is where it will be saved, if that is known."""
        self._spool = folder and Spool(folder)
        super().__init__(config, progress, self._spool.add if self._spool else None)

    @cached_property
    def verdict(self) -> str:
        """Three lines: whether the model has skill, whether calibration helped, and what to trade."""
        paired = self._evidence
        return verdict(self.summary, paired.skill_p_value, paired.advice, paired.drawdowns, self._lost_skill)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the files that the `run` command writes."""
        is_large = len(self.backtester.market.bars) > chunks.MOST_ROWS_WHOLE
        form, writer = ("parquet", parquet_writer) if is_large else ("csv", csv_writer)
        equity = self.equity.reset_index()
        tables = lambda: [equity], self.decisions_in_parts, self.orders_in_parts
        writers = {"summary.csv": csv_writer(lambda: [self.summary.reset_index()])}
        writers |= {f"{name}.{form}": writer(frames) for name, frames in zip(_TABLES, tables, strict=True)}
        # Decisions after ruin were spooled before they were known to be void.
        aside = {f"equity.{form}", f"orders.{form}", "decisions.csv"}  # none of these runs the user's own classes
        if self._spool and self._spool.has_rows and not any(one.execution.ruined for one in self.runs.values()):
            writers["decisions.parquet"] = self._spool.move_to
            aside.add("decisions.parquet")
        writers |= {
            "config.yaml": yaml_writer(self.config.resolved(Path(folder))),
            "report.html": text_writer(self.report),
        }
        either_form = [f"{name}.{form}" for name in _TABLES for form in ("csv", "parquet")]
        write_folder(Path(folder), writers, self.config.input_files(), either_form, aside)

    def report(self) -> str:
        """The page that `save` writes as report.html."""
        canvas = self._canvas
        content = self.verdict, self.notes, [headline_table(self, canvas.shown)], (), self.config, self.digests
        return render_page(
            "Did calibration pay?", *content, cautions=self.cautions, parts=parts(canvas), picker=picker(canvas)
        )

    def figure(self, name: str = "equity") -> Any:
        """One of the report's figures, as a Plotly figure. See docs/report.md for their names."""
        from plotly.graph_objects import Figure

        if name not in NAMES:
            raise InputError(f"there is no figure {name!r}; {suggest(name, NAMES)}")
        figure = FIGURES[name](self._canvas)
        return Figure(figure.data, figure.layout | {"template": "none"})

    @cached_property
    def _canvas(self) -> Canvas:
        name = headline_run(self.summary)
        leaders = self.recommendation, name, self.baselines.get(name)
        return Canvas(self, [leader for leader in leaders if leader])

    def _repr_html_(self) -> str:
        return render("notebook.html", verdict=self.verdict, table=headline_table(self, list(self.runs)))

    def __repr__(self) -> str:
        table = self.summary[["log_growth", "pnl", "volatility", "max_drawdown", "skill_sharpe"]].to_string()
        return "\n".join([*self.notes, table, self.verdict])
