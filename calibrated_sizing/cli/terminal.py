"""Progress and tables. Everything printed is plain text, never markup."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import pandas as pd
from numba.core import event
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn
from rich.table import Table

from calibrated_sizing.cli.text import printable
from calibrated_sizing.data.clock import show_time
from calibrated_sizing.report import tables
from calibrated_sizing.report.folder import csv_writer
from calibrated_sizing.report.tables import Column

if TYPE_CHECKING:
    from calibrated_sizing.evaluation.audit import Audit
    from calibrated_sizing.evaluation.score_audit import ScoreAudit
    from calibrated_sizing.evening.next_orders import Orders
    from calibrated_sizing.report.comparison import Comparison
    from calibrated_sizing.report.sweep import Sweep

_MOST_IDLE_ROWS, _WIDEST_NAME = 20, 24
_out = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
_status = Console(markup=False, highlight=False, stderr=True)
_COLUMNS = "{task.description}", BarColumn(), TimeElapsedColumn(), "{task.fields[detail]}"
_bar = Progress(*_COLUMNS, console=_status, transient=True, redirect_stdout=False)


def say(text: str) -> None:
    _out.print(printable(text), soft_wrap=not _out.is_terminal)


def progress(items: Iterable[Any], total: int) -> Iterator[Any]:
    """Fills the bar of the `working` block that it is used in."""
    for task in _bar.task_ids:
        _bar.update(task, total=total, completed=0)
    for item in items:
        yield item
        for task in _bar.task_ids:
            _bar.advance(task)


class _Compilations(event.Listener):  # type: ignore[misc]
    depth = 0

    def on_start(self, started: Any) -> None:
        self.depth += 1
        self._show(f"compiling {started.data['dispatcher'].py_func.__name__.strip('_')}")

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if not self.depth:
            self._show("")

    def _show(self, detail: str) -> None:
        for task in _bar.task_ids:
            _bar.update(task, detail=detail)


_compilations = _Compilations()


@contextmanager
def working(what: str) -> Iterator[None]:
    """On a terminal, show that this is going on, and for how long. Print results after it."""
    task = _bar.add_task(what, total=None, detail="")
    try:
        with _bar if _status.is_terminal else nullcontext(), event.install_listener("numba:compile", _compilations):
            yield
    finally:
        _bar.remove_task(task)


def show_table(frame: pd.DataFrame, columns: Sequence[Column]) -> None:
    is_short = all(len(str(name)) <= _WIDEST_NAME for name in frame.index)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(str(frame.index.name).capitalize(), overflow="fold", no_wrap=is_short)
    for column in columns:
        table.add_column(column.heading, justify="right", overflow="fold")
    for name, row in frame.iterrows():
        table.add_row(printable(str(name)), *(column.text(row) for column in columns))
    _out.line()
    _out.print(table)


def show_comparison(comparison: "Comparison") -> None:
    summary = comparison.summary
    for note in comparison.notes:
        say(note)
    first = summary.iloc[0]
    held = f"buy and hold grew {first['buy_and_hold_growth']:+.1%} a year"
    say(f"Traded from {show_time(first['start'])} to {show_time(first['end'])}, when {held}.")
    show_table(summary, tables.HEADLINE)
    show_table(summary, tables.SOURCES + tables.CAUSES[:1] + tables.CAUSES[3:5])
    for line in comparison.verdict.splitlines():
        say(f"\n{line}")


def show_orders(orders: "Orders", form: str) -> None:
    """Cautions go to the standard error, where cron mails them and no program takes them for orders."""
    for caution in orders.cautions:
        _status.print(printable(caution), soft_wrap=True)
    table, health = orders.table, orders.health
    if form == "csv":
        csv_writer(lambda: [table.reset_index()])(sys.stdout.buffer)
    elif form == "json":
        rows = table.reset_index().astype(object).where(table.reset_index().notna(), None).to_dict("records")
        said = {
            "health": {"ok": health.ok, "alarms": health.alarms, "skill": health.skill},
            "cautions": orders.cautions,
        }
        print(json.dumps({"run": orders.run, "time": show_time(orders.time), "orders": rows} | said, indent=1))
    else:
        for note in orders.notes:
            say(note)
        say(f"Health: {health}")
        count = int((table["order"] != 0).sum())
        say(f"\n{orders.run} after the bar of {show_time(orders.time)}: {count} order{'s' * (count != 1)}.")
        idle = (table[["held", "order"]] == 0).all(axis=1)
        show_table(table[~idle] if len(table) > _MOST_IDLE_ROWS else table, tables.ORDERS)


def show_sweep(sweep: "Sweep") -> None:
    for note in sweep.notes:
        say(note)
    say(f"\n{sweep.verdict}")
    show_table(sweep.leaders(10), tables.SWEEP)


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
    show_table(
        diagram, [Column("outcome", "Happened", ".1%"), Column("rows", "Rows", ",d"), Column("diagram", heading, "s")]
    )
    table = pd.concat([pd.DataFrame([scores], ["raw, all rows"]), audit.calibrators]).rename_axis("calibrator")
    if len(audit.calibrators):
        say(f"\nEach calibrator, out of sample, on the last {audit.calibrators['rows'].iloc[0]:,} rows:")
    else:
        say("There are too few rows to try the calibrators out of sample.")
    show_table(table, tables.AUDIT_ERRORS)
    show_table(table, tables.AUDIT_SCORES)


def show_score_audit(audit: "ScoreAudit") -> None:
    say(f"Verdict: {audit.verdict}. {audit.explanation}\n")
    for note in audit.notes:
        say(note)
    if len(audit.by_date):
        say(f"The correlation was positive on {(audit.by_date['correlation'] > 0).mean():.1%} of dates.")
    if audit.overlap >= 1.5:
        say(f"The errors allow for returns that overlap about {audit.overlap:.0f} dates at a time.")
    if audit.decay.index.name == "horizon":
        say("\nAgainst the return over each horizon, in bars:")
    else:
        say("\nAgainst the return of a later date, that many dates on:")
    show_table(audit.decay, tables.AUDIT_DECAY)
    against = "the date's" if len(audit.by_date) else "the overall"
    say(f"\nMean return less {against} mean, from the lowest scores to the highest:")
    show_table(audit.quantiles, tables.AUDIT_QUANTILES)


def _reliability_line(row: pd.Series) -> str:
    low, high, stated, happened = (round(40 * row[key]) for key in ("low", "high", "probability", "outcome"))
    cells = ["-" if low <= cell <= high else "." if cell % 10 == 0 else " " for cell in range(41)]
    cells[stated], cells[happened] = "|", "o" if happened != stated else "+"
    return "".join(cells)
