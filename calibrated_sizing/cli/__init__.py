"""The command line. Each command imports what it needs, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Calibrated probabilities and Kelly position sizes for backtrader.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML file.", show_default=False)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write.  [default: results/<config name>]")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as rules.kelly.fraction=0.5."),
]


@app.callback()
def _commands() -> None:
    pass


@app.command()
def run(config: ConfigFile, out: Out = None, assignments: Set = None) -> None:
    """Backtest every calibrator with every sizing rule, and compare them."""
    from calibrated_sizing.cli import terminal
    from calibrated_sizing.comparison import FILES, Comparison
    from calibrated_sizing.config import load_config, parse_assignment
    from calibrated_sizing.outputs import check_folder

    settings = load_config(config, dict(map(parse_assignment, assignments or [])))
    out = out or Path("results", config.stem)
    check_folder(out, FILES, settings.input_files())
    with terminal.announcing_compilation():
        comparison = Comparison(settings, terminal.progress)
        terminal.show_comparison(comparison)
        comparison.save(out)
    terminal.say(f"Wrote {out}")


def main() -> None:
    from calibrated_sizing.errors import InputError

    try:
        app(prog_name="calibrated-sizing")
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
