"""Figures as plain Plotly specifications. Plotly's own objects would take longer than the backtests."""

import html
from typing import Any, NamedTuple

import numpy as np

from calibrated_sizing._support.compiled import Floats, Ints

# Okabe and Ito's colours for colour-blind readers, less the yellow that vanishes on white.
_COLOURS = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_DASHES = "solid", "dash", "dot", "dashdot", "longdash", "longdashdot"
GREY = "#8a8f98"
PERCENT = {"tickformat": "~%", "hoverformat": ".2%"}


class Figure(NamedTuple):
    title: str
    guide: str
    """How to read it."""
    data: list[dict[str, Any]]
    layout: dict[str, Any]
    wide: bool = False


def style(number: int) -> dict[str, str]:
    return {"color": _COLOURS[number % len(_COLOURS)], "dash": _DASHES[number // len(_COLOURS) % len(_DASHES)]}


def hatching(line: dict[str, str]) -> dict[str, Any]:
    """What tells bars of one colour apart, as dashes do lines."""
    return {"pattern": {"shape": ("", "/", ".", "x", "-", "|")[_DASHES.index(line["dash"])]}}


def label(text: object) -> str:
    """Plotly reads tags in its labels."""
    return html.escape(str(text), quote=False)


def values(array: Any) -> list[Any]:
    """To five figures, with a gap for what is not finite."""
    return [float(f"{value:.5g}") if abs(value) < np.inf else None for value in np.asarray(array, float).tolist()]


def extremes(series: Floats, buckets: int) -> Ints:
    """The rows to draw: the ends, and the lowest and highest of each bucket, so no trough is lost."""
    size = -(-len(series) // buckets)
    table = np.pad(series, (0, -len(series) % size), "edge").reshape(-1, size)
    starts = np.arange(len(table)) * size
    rows = np.concatenate([[0, len(series) - 1], starts + table.argmin(axis=1), starts + table.argmax(axis=1)])
    return np.unique(np.minimum(rows, len(series) - 1))


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    plain = {"gridcolor": "#e9ebef", "zerolinecolor": "#b9bec7", "automargin": True}
    return plain | {"title": {"text": title, "standoff": 8}} | settings


def layout(
    x: dict[str, Any], y: dict[str, Any], lower: dict[str, Any] | None = None, **settings: Any
) -> dict[str, Any]:
    """With `lower`, a second panel under the first shares its x axis."""
    panels = {"xaxis": x, "yaxis": y}
    if lower:
        panels = {
            "xaxis": x | {"anchor": "y2"},
            "yaxis": y | {"domain": [0.32, 1]},
            "yaxis2": lower | {"domain": [0, 0.26]},
        }
    return {
        "height": 460 if lower else 360,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#23272e"},
        "plot_bgcolor": "white",
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
        "showlegend": True,
        **panels,
        **settings,
    }
