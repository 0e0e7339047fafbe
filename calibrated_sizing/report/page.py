"""One HTML file that works offline."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from calibrated_sizing import __version__
from calibrated_sizing._support.yaml_text import dump_yaml
from calibrated_sizing.backtest.config import Config
from calibrated_sizing.report.drawing import Figure
from calibrated_sizing.report.tables import Column


class Table(NamedTuple):
    title: str
    guide: str
    frame: pd.DataFrame
    columns: Sequence[Column]


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(**content)


def render_page(
    title: str,
    verdict: str,
    notes: Iterable[str],
    tables: Iterable[Table],
    figures: Iterable[Figure],
    config: Config,
    digests: Mapping[str, str],
    **picker: Any,
) -> str:
    """`picker` is the runs' `styles` and those `shown` at first, if the reader may choose among them."""
    plotly = find_spec("plotly")
    assert plotly is not None and plotly.origin is not None
    versions = {name: version(name) for name in ("backtrader", "numba", "numpy", "pandas")}
    return render(
        "page.html",
        title=title,
        verdict=verdict,
        notes=notes,
        tables=[table for table in tables if len(table.frame)],
        figures=[figure for figure in figures if figure.data],
        config=dump_yaml(config.resolved()),
        versions={"calibrated-sizing": __version__, "Python": platform.python_version()} | versions,
        digests=digests,
        plotly=Markup(Path(plotly.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")),
        **{"styles": {}, "shown": []} | picker,
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates
