"""A folder of results: written whole or not at all, and never over a file that is not ours."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.files import digest, naming_write_errors, replacing
from calibrated_sizing._support.yaml_text import dump_yaml

Writer: TypeAlias = Callable[[BinaryIO], object]

_MANIFEST = ".calibrated-sizing.json"


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> dict[str, list[str]]:
    """Refuse to replace an input, or any file that is not as we left it. Returns our files' digests."""
    if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{blocker} is a file, so results cannot go in {folder}; choose another folder")
    ours: dict[str, list[str]] = {}
    with suppress(OSError, ValueError, TypeError):
        ours = dict(json.loads((folder / _MANIFEST).read_bytes()))
    for path in filter(Path.exists, (folder / name for name in names)):
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is one of this run's inputs; write the results to another folder")
        if not path.is_file() or digest(path) not in ours.get(path.name, ()):
            raise InputError(f"{path} is not an earlier result, or has been edited; move it, or choose another folder")
    return ours


def set_aside(folder: Path, names: Iterable[str], inputs: Sequence[Path]) -> list[str]:
    """Rename earlier results that a copy of the folder left without the list of what is ours. Returns notes."""
    notes = []
    for path in () if (folder / _MANIFEST).exists() else (folder / name for name in names):
        aside = path.with_name(f"earlier-{path.name}")
        if path.is_file() and not aside.exists() and path.resolve() not in map(Path.resolve, inputs):
            path.rename(aside)
            notes.append(f"{path} may have been edited, so it is kept as {aside.name}.")
    return notes


def write_folder(
    folder: Path,
    writers: Mapping[str, Writer],
    inputs: Iterable[Path] = (),
    outdated: Iterable[str] = (),
    aside: Container[str] = (),
) -> None:
    """Earlier results by the `outdated` names are removed, so that they are not taken for this run's.

    The files named in `aside` are written by another thread, while this one works out the others.
    """
    inputs = list(inputs)
    ours = check_folder(folder, writers, inputs)

    def complete(name: str, file: BinaryIO) -> list[str]:
        with naming_write_errors(folder / name):
            writers[name](file)
            file.flush()
            os.fsync(file.fileno())
        # The old digest stays, so that a crash between two renames leaves every file recognised.
        return [digest(Path(file.name)), *([digest(folder / name)] if (folder / name).exists() else [])]

    with ExitStack() as all_written:
        files = {name: all_written.enter_context(replacing(folder / name)) for name in writers}
        with ThreadPoolExecutor(1) as other:
            coming = {name: other.submit(complete, name, file) for name, file in files.items() if name in aside}
            ours |= {name: complete(name, file) for name, file in files.items() if name not in aside}
            ours |= {name: digests.result() for name, digests in coming.items()}
        with replacing(folder / _MANIFEST) as file:
            file.write(json.dumps(ours, indent=1).encode())
    for name in set(outdated) - set(writers):
        with suppress(InputError, OSError):  # one that is not as we left it is the user's
            check_folder(folder, [name], inputs)
            (folder / name).unlink()


def text_writer(make: Callable[[], str]) -> Writer:
    return lambda file: file.write(make().encode())


def yaml_writer(content: Any) -> Writer:
    return text_writer(lambda: dump_yaml(content))


def csv_writer(frames: Callable[[], Iterable[pd.DataFrame]]) -> Writer:
    """Writes the frames one after another under one header, without their indexes."""

    def write(file: BinaryIO) -> None:
        for number, frame in enumerate(frames()):
            columns = [_column(frame.iloc[:, i]) for i in range(frame.shape[1])]
            table = pa.table(columns, names=[as_text(str(name)) for name in frame.columns])
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=number == 0))

    return write


class ParquetFile:
    """Takes frames with the same columns one after another, without their indexes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._writer: Any = None

    def add(self, frame: pd.DataFrame) -> None:
        from pyarrow.parquet import ParquetWriter

        # NaN is left as a value, since finding the missing ones would take as long as writing them.
        arrays = {name: pa.array(column, from_pandas=column.dtype.kind != "f") for name, column in frame.items()}
        fields = [pa.field(name, array.type, not pa.types.is_floating(array.type)) for name, array in arrays.items()]
        table = pa.table(arrays, pa.schema(fields))
        if self._writer is None:
            labels = [field.name for field in fields if pa.types.is_dictionary(field.type)]
            options = {"use_dictionary": labels, "write_statistics": [field.name for field in fields if field.nullable]}
            self._writer = ParquetWriter(self._file, table.schema, compression="lz4", write_batch_size=2**16, **options)
        self._writer.write_table(table)

    def close(self) -> None:
        self._writer.close()


def parquet_writer(frames: Callable[[], Iterable[pd.DataFrame]]) -> Writer:
    def write(file: BinaryIO) -> None:
        table = ParquetFile(file)
        for frame in frames():
            table.add(frame)
        table.close()

    return write


class Spool:
    """A table that is made before its folder may be written, in a nameless file on the same disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.has_rows = folder, False

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=next(filter(Path.is_dir, (self._folder, *self._folder.resolve().parents))))

    @cached_property
    def _table(self) -> ParquetFile:
        return ParquetFile(self._file)

    def add(self, frame: pd.DataFrame) -> None:
        with naming_write_errors(self._folder):
            self._table.add(frame)
        self.has_rows = True

    def move_to(self, file: BinaryIO) -> None:
        self.has_rows = False
        with self._file:
            self._table.close()
            self._file.seek(0)
            shutil.copyfileobj(self._file, file, 1 << 20)


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def _column(values: pd.Series) -> Any:
    if values.dtype.kind == "O":
        codes, names = pd.factorize(values.map(_flatten) if values.dtype == object else values)
        return pa.array([as_text(name) if isinstance(name, str) else str(name) for name in names], pa.string()).take(
            pa.array(codes, mask=codes < 0)
        )
    if values.dtype.kind == "M" and values.dt.tz is not None:
        values = values.dt.tz_convert("UTC")
    cells = pa.array(values, from_pandas=True)
    if values.dtype.kind == "M" and values.dt.tz is None and (values == values.dt.normalize()).all():
        return cells.cast(pa.date32())
    if values.dtype.kind == "M" and (values.dt.microsecond == 0).all():
        return cells.cast(pa.timestamp("s", cells.type.tz))
    return cells


def _flatten(cell: Any) -> Any:
    """A swept setting may be null, a list or a mapping."""
    return json.dumps(cell, default=str) if isinstance(cell, Mapping | list | None) else cell
