"""Run a config's sweep, and look at or save what it found."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrated_sizing._support.errors import SizingWarning
from calibrated_sizing.backtest.config import ConfigLike, Draft
from calibrated_sizing.backtest.sweeps.findings import Findings
from calibrated_sizing.backtest.sweeps.runner import DATABASE, run_variants
from calibrated_sizing.backtest.workers import Progress
from calibrated_sizing.report import tables
from calibrated_sizing.report.folder import check_folder, csv_writer, set_aside, text_writer, write_folder, yaml_writer
from calibrated_sizing.report.heat_maps import heat_maps, walk_forward_figure
from calibrated_sizing.report.page import Table, render, render_page

FILES = "sweep.csv", "best.yaml", "sweep.html"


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
    """Run the grid under the config's `sweep:`. With `out`, results are saved there and a rerun resumes.

    `jobs` is the number of local workers (by default all cores, if the sweep is long enough to repay
    them), and `scheduler` the address of a Dask cluster to use instead.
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
            yaml_writer(self.best_config),
            text_writer(self.report),
        )
        write_folder(Path(folder), dict(zip(FILES, writers, strict=True)), self._config.input_files())

    def _leaders(self) -> Table:
        guide = "In hindsight, so these figures flatter. Deflated Sharpe allows for how many variants were tried."
        return Table("The best variants", guide, self.leaders(20), tables.SWEEP)

    def _repr_html_(self) -> str:
        return render("notebook.html", verdict=self.verdict, table=self._leaders())
