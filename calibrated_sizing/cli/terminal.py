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
