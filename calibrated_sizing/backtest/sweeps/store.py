"""A sweep's results, saved as they arrive. Keys include the inputs' digests, so stale ones never match."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from calibrated_sizing._support.errors import InputError
from calibrated_sizing.backtest.sweeps.work import VariantResult

FORMAT = 1

_OURS = 0x43534957


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, results: Sequence[VariantResult]) -> None:
        with self._database:
            self._database.executemany("replace into outcomes values (?, ?, ?, ?)", results)

    def finished(self) -> set[str]:
        """Failures are left out, so that they are tried again."""
        return {key for (key,) in self._database.execute("select key from outcomes where error = ''")}

    def count(self) -> int:
        return int(self._database.execute("select count(*) from outcomes").fetchone()[0])

    def read(self, keys: Collection[str]) -> dict[str, VariantResult]:
        return {
            row[0]: VariantResult(*row) for row in self._database.execute("select * from outcomes") if row[0] in keys
        }


@contextmanager
def open_store(path: Path | None) -> Iterator[Store]:
    """In memory if there is no path."""
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path or ":memory:", timeout=60)) as database:
            owner, version, tables = (
                database.execute(query).fetchone()[0]
                for query in ("pragma application_id", "pragma user_version", "select count(*) from sqlite_master")
            )
            if tables and (owner != _OURS or version > FORMAT):
                raise InputError(f"{path} is not a sweep's, or is from a later release; upgrade, or use another folder")
            if not tables:
                database.executescript(
                    f"begin; pragma application_id = {_OURS}; pragma user_version = {FORMAT};"
                    "create table outcomes (key text primary key, figures text, periods blob, error text); commit"
                )
            yield Store(database)
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"cannot keep results in {path}: {error}; use another folder") from None
