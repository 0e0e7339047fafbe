"""Run a config, and look at or save what came of it."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrated_sizing.config import ConfigLike, load_config
from calibrated_sizing.errors import SizingWarning
from calibrated_sizing.outputs import csv_writer, write_folder, yaml_writer
from calibrated_sizing.results import Results

FILES = ("summary.csv", "equity.csv", "decisions.csv", "orders.csv", "config.yaml")


def run(config: ConfigLike, changes: Mapping[str, Any] | None = None) -> "Comparison":
    """Run every calibrator with every rule, from a YAML file or a mapping of the same shape.

    `changes` sets dotted keys first, as `--set` does: `{"rules.kelly.fraction": 0.5}`.
    """
    comparison = Comparison(load_config(config, changes))
    for caution in comparison.cautions:
        warnings.warn(caution, SizingWarning, stacklevel=2)
    return comparison


class Comparison(Results):
    """The results of `run`. Runs are named "calibrator/rule"."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the files that the `run` command writes."""
        writers = (
            csv_writer(lambda: [self.summary.reset_index()]),
            csv_writer(lambda: [self.equity.reset_index()]),
            csv_writer(self.decisions_by_run),
            csv_writer(lambda: [self.orders]),
            yaml_writer(self.config.resolved()),
        )
        write_folder(Path(folder), dict(zip(FILES, writers, strict=True)), self.config.input_files())

    def __repr__(self) -> str:
        return "\n".join(
            [*self.notes, self.summary[["log_growth", "pnl", "sharpe", "max_drawdown", "ece"]].to_string()]
        )
