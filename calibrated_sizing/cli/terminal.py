"""Progress and tables. Everything printed is plain text, never markup."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pandas as pd
from numba.core import event
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from calibrated_sizing.bars import show_time

if TYPE_CHECKING:
    from calibrated_sizing.auditing import Audit
    from calibrated_sizing.comparison import Comparison

_out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
_status = Console(markup=False, highlight=False, stderr=True)

_RETURNS = {
    "log_growth": ("Log growth\na year", "+.2%"),
    "pnl": ("P&L", "+,.0f"),
    "sharpe": ("Sharpe", ".2f"),
    "max_drawdown": ("Drawdown", ".1%"),
    "costs": ("Costs", ",.0f"),
}
_CAUSES = {
    "exposure": ("Exposure", ".2f"),
    "turnover": ("Turnover\na year", ".1f"),
    "at_limit": ("At a\nlimit", ".0%"),
    "ece": ("ECE", ".4f"),
    "log_loss": ("Log loss", ".4f"),
}
_ERRORS = {
    "ece": ("ECE", ".4f"),
    "ece_noise_floor": ("Noise\nfloor", ".4f"),
    "ece_equal_mass": ("ECE, equal\nmass", ".4f"),
    "smooth_ece": ("Smooth\nECE", ".4f"),
    "mce": ("MCE", ".4f"),
    "accuracy": ("Accuracy", ".2%"),
}
_SCORES = {
    "log_loss": ("Log\nloss", ".4f"),
    "auc": ("AUC", ".4f"),
    "brier": ("Brier", ".4f"),
    "brier_miscalibration": ("= Miscal-\nibration", ".4f"),
    "brier_resolution": ("- Reso-\nlution", ".4f"),
    "brier_uncertainty": ("+ Uncer-\ntainty", ".4f"),
}


def say(text: str) -> None:
    _out.print(text, soft_wrap=not _out.is_terminal)


def progress(items: Iterable[Any], total: int) -> Iterable[Any]:
    return track(items, "Running", total, console=_status, transient=True, disable=not _status.is_terminal)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            _status.print("Compiling for this machine; later runs skip this.")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing_compilation() -> Iterator[None]:
    with event.install_listener("numba:compile", _FirstCompilation()):
        yield


def show_table(frame: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> None:
    """`columns` maps each column to its heading and its format."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(str(frame.index.name).capitalize(), overflow="fold")
    for heading, _ in columns.values():
        table.add_column(heading, justify="right", overflow="fold")
    for name, row in frame.iterrows():
        table.add_row(str(name), *(_cell(row[key], form) for key, (_, form) in columns.items()))
    _out.print(table)


def _cell(value: Any, form: str) -> str:
    if pd.isna(value):
        return "-"
    return format(value, ".2e" if isinstance(value, float) and abs(value) >= 1e10 else form)


def show_comparison(comparison: "Comparison") -> None:
    summary = comparison.summary
    for note in comparison.notes:
        say(note)
    say(f"Traded from {show_time(summary['start'].iloc[0])} to {show_time(summary['end'].iloc[0])}.")
    show_table(summary, _RETURNS)
    show_table(summary, _CAUSES)


def show_audit(audit: "Audit") -> None:
    diagnosis, scores = audit.diagnosis, audit.scores
    say(f"Verdict: {diagnosis.verdict}. {diagnosis.explanation}\n")
    say(f"Read {audit.rows:,} rows ({scores['base_rate']:.2%} wins, {audit.ties:,} ties); skipped {audit.skipped:,}.")
    say(f"p-values: {diagnosis.skill_p_value:.2g} for no skill, {diagnosis.calibration_p_value:.2g} for calibrated.")
    say(
        f"ECE {scores['ece']:.6f}, MCE {scores['mce']:.5f}. On this many rows a perfectly calibrated model would show "
        f"an ECE of {scores['ece_noise_floor']:.4f}, and over {scores['ece_noise_95']:.4f} one time in twenty."
    )
    diagram = audit.reliability.assign(diagram=audit.reliability.apply(_reliability_line, axis=1))
    diagram.index = pd.Index([f"{p:.1%}" for p in diagram["probability"]], name="stated")
    heading = "o happened, --- its 95% band, | stated"
    show_table(diagram, {"outcome": ("Happened", ".1%"), "rows": ("Rows", ",d"), "diagram": (heading, "s")})
    table = pd.concat([pd.DataFrame([scores], ["raw, all rows"]), audit.calibrators]).rename_axis("calibrator")
    if len(audit.calibrators):
        say(f"Each calibrator, out of sample, on the last {audit.calibrators['rows'].iloc[0]:,} rows:")
    else:
        say("There are too few rows to try the calibrators out of sample.")
    show_table(table, _ERRORS)
    show_table(table, _SCORES)


def _reliability_line(row: pd.Series) -> str:
    low, high, stated, happened = (round(40 * row[key]) for key in ("low", "high", "probability", "outcome"))
    cells = ["-" if low <= cell <= high else "." if cell % 10 == 0 else " " for cell in range(41)]
    cells[stated], cells[happened] = "|", "o" if happened != stated else "+"
    return "".join(cells)
