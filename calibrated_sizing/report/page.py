"""One HTML file that works offline."""

import base64
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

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


class Finding(NamedTuple):
    subject: str
    text: str
    is_alarm: bool


class Part(NamedTuple):
    """A part of the page below the first screen, with a link to it."""

    title: str
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    findings: Sequence[Finding] = ()


class Picker(NamedTuple):
    """The runs that the reader may choose among."""

    styles: Mapping[str, Mapping[str, str]]
    shown: Sequence[str]
    pairs: Sequence[tuple[str, str]]
    """Each run's calibrator and rule."""
    recommended: str | None = None

    def grid(self) -> tuple[list[str], dict[str, list[str]]]:
        """The columns' headings, and each row's runs. The longer list goes down the page, to fit a phone."""
        calibrators, rules = (list(dict.fromkeys(names)) for names in zip(*self.pairs, strict=True))
        if len(rules) > len(calibrators):
            return calibrators, {rule: [f"{calibrator}/{rule}" for calibrator in calibrators] for rule in rules}
        return rules, {calibrator: [f"{calibrator}/{rule}" for rule in rules] for calibrator in calibrators}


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
    *,
    cautions: Sequence[str] | None = None,
    parts: Iterable[Part] = (),
    picker: Picker | None = None,
) -> str:
    """`tables` and `figures` come first, and then the `parts`. Given the `cautions`, the other notes are folded."""
    drawn = [_without_blanks(part) for part in (Part("", list(figures)), *parts)]
    drawn = [part for part in drawn if part.figures or part.tables or part.findings]
    plotly = find_spec("plotly")
    assert plotly is not None and plotly.origin is not None
    versions = {name: version(name) for name in ("backtrader", "numba", "numpy", "pandas")}
    return render(
        "page.html",
        title=title,
        verdict=verdict,
        cautions=cautions or (),
        notes=[note for note in notes if note not in (cautions or ())],
        notes_are_folded=cautions is not None,
        tables=[table for table in tables if len(table.frame)],
        parts=drawn,
        picker=picker,
        drawings=_packed([figure for part in drawn for figure in part.figures]),
        config=dump_yaml(config.resolved()),
        versions={"calibrated-sizing": __version__, "Python": platform.python_version()} | versions,
        digests=digests,
        plotly=Markup(Path(plotly.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")),
    )


def _without_blanks(part: Part) -> Part:
    return part._replace(
        figures=[figure for figure in part.figures if figure.data],
        tables=[table for table in part.tables if len(table.frame)],
    )


def _packed(figures: Sequence[Figure]) -> dict[str, Any]:
    """Arrays go in as their bytes, which is exact and quick, and once each, since most traces share their dates."""
    numbers: dict[int, int] = {}
    arrays: list[dict[str, Any]] = []

    def pack(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if id(value) not in numbers:
            numbers[id(value)] = len(arrays)
            encoded = base64.b64encode(value.astype(f"<f{value.itemsize}").tobytes()).decode()
            arrays.append({"bytes": encoded, "size": value.itemsize, "shape": value.shape})
        return {"packed": numbers[id(value)]}

    specifications = [
        figure._asdict() | {"data": [{key: pack(value) for key, value in trace.items()} for trace in figure.data]}
        for figure in figures
    ]
    return {"figures": specifications, "arrays": arrays}


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.filters["with_code"] = _with_code
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def _with_code(text: str) -> Markup:
    """Messages put the names of settings in backticks."""
    return Markup(re.sub(r"`([^`\s]+)`", r"<code>\1</code>", str(escape(text))))
