"""A source's cells, column by column, with the place of each for error messages."""

import copy
import gzip
import re
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from calibrated_sizing._support.errors import InputError, listed, suggest
from calibrated_sizing.data.layout import SAMPLE_LINES, Layout, find_layout, is_value
from calibrated_sizing.data.names import SYNONYMS, is_known, key, plain
from calibrated_sizing.data.sources import Source

MAX_CHARACTERS = 2_000_000_000
_SAMPLE_CHARACTERS, _HEADER_CHARACTERS = 20_000_000, 200_000


class Table:
    def __init__(self, source: Source, name: str) -> None:
        """`name` stands for a DataFrame in messages."""
        self.source, self.name = source, source.path.name if source.path else name
        self.separator, self._unit = "", "row"
        self.tickers: list[str] = []
        if source.path is None:
            self._take_frame(source.frame)
        elif source.path.suffix.lower() in (".parquet", ".pq"):
            self._take_frame(_read(source.path, pd.read_parquet))
        else:
            self._take_text(_read(source.path, self._read_text))
        if not len(self):
            raise InputError(f"{self.name} has no rows of data; check that the export finished")

    def __len__(self) -> int:
        return len(self._places)

    @property
    def has_header(self) -> bool:
        return any(self.names)

    def cells(self, column: int) -> Any:
        """An Arrow array: text from a text file, and otherwise of the column's own type."""
        cells = self._columns[column]
        if isinstance(cells, pd.Series):
            is_plain = cells.dtype.kind in "fiubM" and not isinstance(cells.dtype, pd.CategoricalDtype)
            cells = pa.array(cells if is_plain else cells.astype("str").fillna(""), from_pandas=True)
            cells = cells if is_plain else cells.cast(pa.string())
        return cells if self._rows is None else cells.take(self._rows)

    def keep(self, wanted: NDArray[np.bool_]) -> Self:
        if wanted.all():
            return self
        part, rows = copy.copy(self), np.flatnonzero(wanted)
        part._rows, part._places = rows if self._rows is None else self._rows[rows], self._places[rows]
        return part

    def error(self, row: int, column: int, problem: str) -> InputError:
        value = self.cells(column)[int(row)].as_py()
        shown = "blank" if value in ("", None) else repr(value[:60]) if isinstance(value, str) else value
        return InputError(f"{self.place(row)}: {self.names[column] or f'column {column}'} is {shown}, {problem}")

    def place(self, row: int) -> str:
        return f"{self.name}, {self._unit} {self._places[row]}"

    def named(self, wanted: str | int, setting: str) -> int:
        """The column that a setting names, whatever its case and padding."""
        if isinstance(wanted, int) and 0 <= wanted < len(self.names):
            return wanted
        for form in str, plain:
            if found := [i for i, name in enumerate(self.names) if name and form(name) == form(str(wanted))]:
                return self._only(found, setting)
        hint = suggest(wanted, self.names)
        raise self.missing(f"{wanted!r} (for {setting})", hint if hint.endswith("?") else f"correct `{setting}`")

    def find(self, role: str, among: Sequence[int] | None = None) -> int | None:
        """The column that `columns` gives for a role, or else the one with the best synonym."""
        if (chosen := self.source.columns.get(role)) is not None:  # type: ignore[call-overload]
            return self.named(chosen, f"columns.{role}")
        keys = {i: key(self.names[i]) for i in (range(len(self.names)) if among is None else among)}
        for synonym in SYNONYMS[role].split():
            if found := [i for i, its_key in keys.items() if its_key == synonym]:
                return self._only(found, f"columns.{role}")
        return None

    def missing(self, what: str, fix: str) -> InputError:
        found = f"among {listed(filter(None, self.names))}" if self.has_header else "and no header"
        return InputError(f"{self.name} has no column {what} {found}; {fix}")

    def _only(self, found: list[int], setting: str) -> int:
        if any(not self.cells(other).equals(self.cells(found[0])) for other in found[1:]):
            raise InputError(
                f"{self.name} has {len(found)} columns named {self.names[found[0]]!r}; rename all but one ({setting})"
            )
        return found[0]

    def _take_frame(self, frame: Any) -> None:
        levels = [] if isinstance(frame.index, pd.RangeIndex) else range(frame.index.nlevels)
        index = [pd.Series(frame.index.get_level_values(level)) for level in levels]
        rows = [[str(name) for name in frame.columns.get_level_values(n)] for n in range(frame.columns.nlevels)]
        rows.sort(key=lambda row: -sum(map(is_known, row)))
        self.names = [str(level.name or "") for level in index] + rows[0]
        self.tickers = [""] * len(index) + rows[1] if len(rows) > 1 else []
        self._columns = index + [frame.iloc[:, i] for i in range(frame.shape[1])]
        self._places: NDArray[Any] = np.arange(len(frame))
        self._rows: NDArray[Any] | None = None

    def _read_text(self, path: Path) -> str:
        text = ""
        if path.stat().st_size <= MAX_CHARACTERS:
            with _open_text(path, self.source.encoding) as file:
                text = file.read(MAX_CHARACTERS + 1)
        if max(path.stat().st_size, len(text)) > MAX_CHARACTERS:
            raise InputError(f"{path} holds over {MAX_CHARACTERS // 10**9} GB of text; split it, or use Parquet")
        return text

    def _take_text(self, text: str) -> None:
        if not re.search(r"[^\s,;]", text):
            raise InputError(f"{self.name} is empty; check that the export finished")
        lines = text[:_SAMPLE_CHARACTERS].split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
        layout = find_layout(lines, self.name)
        self.separator, _, self.names, self.tickers = layout
        body = text[sum(len(line) + 1 for line in lines[: layout.first_row]) :]
        if self.separator == " ":
            body = re.sub(r"(?m)^ +| +$| +(?= )", "", body)
        table, skipped = self._parse(body.encode(), layout)
        self._columns, self._rows, self._unit = table.columns, None, "line"
        self._places = np.delete(np.arange(len(table) + len(skipped)), skipped) + layout.first_row + 1

    def _parse(self, body: bytes, layout: Layout) -> tuple[Any, list[int]]:
        skipped, uneven = [], []

        def on_uneven_row(row: Any) -> str:
            """A note or a lone date is passed over, but a row of values never is."""
            cells = row.text.split(layout.separator)
            if (any(map(is_value, cells[1:])) and not row.text.startswith("#")) or len(
                re.findall(r"\d[;,\t|]\W*\d", row.text)
            ) > 0:
                uneven.append(row)
                return "error"
            skipped.append(row.number - 1)
            return "skip"

        names = [str(i) for i in range(len(layout.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(body),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_uneven_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid as error:
            if not uneven:
                raise InputError(f"{self.name} is not a table ({str(error)[:80]}); export it as CSV") from None
            row = uneven[0]
            raise InputError(
                f"{self.name}, line {layout.first_row + row.number} has {row.actual_columns} fields, not "
                f"{row.expected_columns}: {row.text[:80]!r}; complete it, and quote values that hold the separator"
            ) from None
        return table, skipped


def column_names(source: Source) -> list[str]:
    """From the start of the table alone. A table that cannot be read has none, and says why when it is read whole."""
    if source.path is None:
        return [] if source.frame is None else [str(name) for name in source.frame.columns]
    try:
        return _first_names(source.path, source.encoding, source.path.stat().st_mtime_ns)
    except (InputError, OSError):
        return []


@lru_cache
def _first_names(path: Path, encoding: str, modified: int) -> list[str]:
    if path.suffix.lower() in (".parquet", ".pq"):
        return list(_read(path, pyarrow.parquet.read_schema).names)
    with _open_text(path, encoding) as file:
        return find_layout(
            _read(path, lambda _: file.read(_HEADER_CHARACTERS)).split("\n")[:SAMPLE_LINES], path.name
        ).names


def _open_text(path: Path, encoding: str) -> Any:
    return gzip.open(path, "rt", encoding=encoding) if path.suffix.lower() == ".gz" else path.open(encoding=encoding)


def _read(path: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(path)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not UTF-8 text; save it as CSV UTF-8, or set `encoding` (such as cp1252 or utf-16)"
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}; check the path and the file") from None
