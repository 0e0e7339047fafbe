"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from calibrated_sizing.cli.text import printable

app = typer.Typer(
    help="Calibrated probabilities and Kelly position sizes for backtrader.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML file.", show_default=False)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write.  [default: results/<config name>]")]
Engine = Annotated[str | None, typer.Option(metavar="backtrader|fast", help="In place of the config's.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as rules.kelly.fraction=0.5."),
]


@app.command()
def run(config: ConfigFile, out: Out = None, engine: Engine = None, assignments: Set = None) -> None:
    """Backtest every calibrator with every sizing rule, and compare them."""
    from calibrated_sizing._support.errors import InputError
    from calibrated_sizing._support.yaml_text import parse_assignments
    from calibrated_sizing.backtest.config import load_config
    from calibrated_sizing.cli import terminal
    from calibrated_sizing.report.comparison import FILES, Comparison
    from calibrated_sizing.report.folder import check_folder

    settings = load_config(config, parse_assignments(assignments) | ({"engine": engine} if engine else {}))
    out = out or Path("results", config.stem)
    check_folder(out, FILES, settings.input_files())
    with terminal.working("Running"):
        comparison = Comparison(settings, terminal.progress, out)
    try:
        with terminal.working("Writing"):
            comparison.save(out)
    except InputError:
        terminal.show_comparison(comparison)
        raise
    terminal.show_comparison(comparison)
    terminal.say(f"\nWrote {out / 'report.html'} and its tables.")


@app.command()
def orders(
    config: ConfigFile,
    holdings: Annotated[Path, typer.Option(metavar="FILE", help="Symbols and units, as your broker exports them.")],
    equity: Annotated[float, typer.Option(metavar="AMOUNT", help="What the account is worth, with its positions.")],
    run: Annotated[str | None, typer.Option(metavar="NAME", help="calibrator/rule, if there are several.")] = None,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="When the job runs.  [default: now]")] = None,
    peak: Annotated[float | None, typer.Option(metavar="AMOUNT", help="The highest equity, for max_drawdown.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The holdings' decimal mark, if unclear.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    fail_on_alarm: Annotated[bool, typer.Option("--fail-on-alarm", help="Exit with 3 on a health alarm.")] = False,
    assignments: Set = None,
) -> None:
    """Say what to trade after the last bar, to take your holdings to a run's targets."""
    from calibrated_sizing._support.errors import InputError
    from calibrated_sizing._support.yaml_text import parse_assignments
    from calibrated_sizing.backtest.config import load_config
    from calibrated_sizing.cli import terminal
    from calibrated_sizing.evening.next_orders import plan

    if as_json and as_csv:
        raise InputError("both --json and --csv are given; keep one")
    source = {"path": holdings, "decimal": decimal} if decimal else holdings
    with terminal.working("Running"):
        result = plan(load_config(config, parse_assignments(assignments)), source, equity, run, as_of, peak)
    terminal.show_orders(result, "json" if as_json else "csv" if as_csv else "table")
    if fail_on_alarm and not result.health.ok:
        raise typer.Exit(3)


@app.command()
def sweep(
    config: ConfigFile,
    out: Out = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Workers.  [default: all cores, if it pays]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
    engine: Annotated[str, typer.Option(metavar="fast|backtrader", help="What runs the variants.")] = "fast",
    assignments: Set = None,
) -> None:
    """Run the grid under `sweep:`, and say how much of its best result is luck. Resumes if interrupted."""
    from calibrated_sizing._support.yaml_text import parse_assignments
    from calibrated_sizing.cli import terminal
    from calibrated_sizing.report.sweep import sweep as run_sweep

    out = out or Path("results", f"{config.stem}-sweep")
    with terminal.working("Running"):
        changes = parse_assignments(assignments)
        result = run_sweep(config, out, jobs, scheduler, engine=engine, changes=changes, progress=terminal.progress)
    terminal.show_sweep(result)
    terminal.say(f"\nWrote {out / 'sweep.html'}, its table, and the winner's config {out / 'best.yaml'}.")
    if result.recommendation:
        terminal.say(f"The variant to trade, at the size tested, is in {out / 'recommended.yaml'}.")


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of predictions.")],
    probability: Annotated[str | None, typer.Option(metavar="COLUMN", help="The model's probabilities.")] = None,
    logit: Annotated[str | None, typer.Option(metavar="COLUMN", help="Its logits, instead.")] = None,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", help="Or any number that rises with returns.")] = None,
    outcome: Annotated[
        str, typer.Option(metavar="COLUMN", help="1, 0, or 0.5 for a tie; A=B for whether two agree.")
    ] = "outcome",
    returns: Annotated[str | None, typer.Option(metavar="COLUMN", help="The return that followed, instead.")] = None,
    prices: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a score: prices to take returns from.")
    ] = None,
    horizon: Annotated[int | None, typer.Option(metavar="N", help="Bars that a return spans.  [default: 1]")] = None,
    fill: Annotated[
        str | None, typer.Option(metavar="next_open|close|next_close", help="Where it starts.  [default: next_open]")
    ] = None,
    quantiles: Annotated[int | None, typer.Option(metavar="N", help="Groups of scores.  [default: 5]")] = None,
    bins: Annotated[int, typer.Option(metavar="N", help="Bins for ECE, MCE and the diagram.")] = 10,
    delay: Annotated[int, typer.Option(metavar="N", help="Rows (or times) until an outcome is known.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="How to read the file, such as decimal=','; prices.KEY for the prices."
        ),
    ] = None,
) -> None:
    """Say whether a model's probabilities are fit to size on, or whether its scores rank returns."""
    from calibrated_sizing._support.errors import InputError
    from calibrated_sizing._support.yaml_text import parse_assignments
    from calibrated_sizing.cli import terminal
    from calibrated_sizing.evaluation import audit as auditing
    from calibrated_sizing.evaluation.score_audit import ScoreAudit

    settings = parse_assignments(assignments)
    of_prices = {key.removeprefix("prices."): settings.pop(key) for key in list(settings) if key.startswith("prices.")}
    if of_prices and prices is None:
        raise InputError(f"--set prices.{next(iter(of_prices))} needs --prices; name the file")
    options: dict[str, Any] = {
        "probability": probability,
        "logit": logit,
        "score": score,
        "outcome": outcome,
        "returns": returns,
        "prices": {"path": prices} | of_prices if of_prices else prices,
        "horizon": horizon,
        "fill": fill,
        "quantiles": quantiles,
        "bins": bins,
        "delay": delay,
    }
    if repeated := sorted(settings.keys() & options.keys()):
        raise InputError(f"--set is for how to read the file; give {repeated[0]} as --{repeated[0]}")
    with terminal.working("Running"):
        result: auditing.Audit | ScoreAudit = auditing.audit(file, **options, **settings)
    if as_json:
        typer.echo(json.dumps(result.to_dict(), indent=1))
    elif isinstance(result, ScoreAudit):
        terminal.show_score_audit(result)
    else:
        terminal.show_audit(result)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or existing folder.")]) -> None:
    """Write the example configs, data and strategies into a folder."""
    from calibrated_sizing.cli.examples import write_examples

    typer.echo(f"Wrote {write_examples(folder)} files. In {folder}, try: calibrated-sizing run configs/quickstart.yaml")


@app.command()
def schema() -> None:
    """Print the JSON Schema of the YAML config, for an editor to complete and check it."""
    from calibrated_sizing.backtest.config import Config

    typer.echo(json.dumps(Config.model_json_schema(), indent=1))


def main() -> None:
    from calibrated_sizing._support.errors import InputError

    # Importing makes a million objects that last, and each collection, even the one at exit, would visit them all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="calibrated-sizing")
    except InputError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        raise SystemExit(2) from None
