"""A stream's state in a file: a zip of NumPy arrays with a JSON header, and never a pickle.

The schema is what `Stream.SAVED` declares, down to each record's fields. A test holds it still: to change it,
raise `FORMAT` and add a step to migrations.py.
"""

import json
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrated_sizing._support.errors import InputError, SizingWarning, listed
from calibrated_sizing._support.files import replacing
from calibrated_sizing._support.history import History
from calibrated_sizing._support.user_code import UserClass
from calibrated_sizing.calibration.base import Remembering
from calibrated_sizing.pipeline.migrations import Columns, SavedState, migrated
from calibrated_sizing.pipeline.settings import UNNAMED, RunSettings
from calibrated_sizing.pipeline.stream import Stream
from calibrated_sizing.signals.outputs import Output

FORMAT = 2

_FREE_TO_CHANGE = "account", "cost", "usual_side", "usual_output", "reverse", *Output.model_fields
"""Settings that nothing learned depends on."""


def save_state(stream: Stream, path: Path) -> None:
    if path.exists():
        _check_same(read_state(path), stream, path)
    header = {"format": FORMAT, "symbols": stream.symbols, "settings": _written(stream.settings)}
    header["passed"] = _keys_passed(stream.settings)
    arrays = {name: getattr(owner, attribute) for name, owner, attribute in stream.saved_arrays()}
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_state(path: Path) -> SavedState:
    """The file's content, in today's format."""
    with _naming_damage(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
        header = json.loads(saved["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(f"{path} has state format {header['format']}; upgrade calibrated-sizing to read it")
        if damaged := saved.zip and saved.zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        arrays = {name: _by_column(saved[name]) for name in saved.files if name != "header"}
        return migrated(
            SavedState(header["symbols"], header["settings"], arrays, header.get("passed")), header["format"]
        )


def resume(
    settings: RunSettings, symbols: Sequence[str], state: SavedState, path: Path, standalone: bool = False
) -> Stream:
    """A stream that continues from what `path` held, which was saved under the same settings."""
    stream = Stream(_with_saved_memory(settings, state), symbols, standalone)
    _check_same(state, stream, path)
    with _naming_damage(path):
        for name, owner, attribute in stream.saved_arrays():
            if name in state.arrays or not state.is_partial:
                blank = _blank(owner, attribute)
                setattr(owner, attribute, _shaped_like(blank, state.arrays[name], name, state.is_partial))
    if state.is_partial and settings.has_track_record:
        warnings.warn(
            f"{path} is from a release with no track record. Its calibration, payoffs, open trades and correlations "
            "go on, with the window and pooling that it had. The record starts afresh, at smaller sizes "
            "and without the market's drift; for a full one, warm up a new pipeline on your history",
            SizingWarning,
            stacklevel=3,
        )
    return stream


def _with_saved_memory(settings: RunSettings, state: SavedState) -> RunSettings:
    """Where `pooled` and `window` were left to us, those of the file."""
    calibrator, saved = settings.chosen_calibrator, state.settings["calibrator"]
    if isinstance(calibrator, Remembering) and calibrator.window == "auto" != saved.get("window", "auto"):
        calibrator = calibrator.with_saved_window(saved["window"])
    pooled = state.settings["pooled"] if settings.pooled is None else settings.pooled
    return settings.changed(calibrator=calibrator, pooled=pooled)


def _blank(owner: Any, attribute: str) -> NDArray[Any]:
    """A history may have grown to any length, even one that starts with a row."""
    array: NDArray[Any] = getattr(owner, attribute)
    return array[:0] if isinstance(owner, History) else array


def _by_column(array: NDArray[Any]) -> NDArray[Any] | Columns:
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else array


def _shaped_like(blank: NDArray[Any], saved: NDArray[Any] | Columns, name: str, is_partial: bool) -> NDArray[Any]:
    """An array of `blank`'s type. Only one that starts empty may have another length."""
    columns = saved if isinstance(saved, dict) else {"": saved}
    array = blank.copy() if len(blank) else np.zeros((len(next(iter(columns.values()))), *blank.shape[1:]), blank.dtype)
    for field in columns if is_partial else blank.dtype.names or [""]:
        column = array[field] if field else array
        if columns[field].shape != column.shape or columns[field].dtype != column.dtype:
            raise ValueError(f"{name} has the wrong shape")
        column[...] = columns[field]
    return array


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole state file ({error}); restore a copy, or move it away and warm up again"
        ) from None


def _written(settings: RunSettings) -> dict[str, Any]:
    whole = settings.changed(calibrator=settings.chosen_calibrator, max_gross=settings.gross)
    whole = whole.changed(signal=settings.kind.name, classes=settings.kind.classes)
    if settings.account:
        whole = whole.changed(account=settings.account.resolved())
    return whole.model_dump(mode="json")


def _keys_passed(settings: RunSettings) -> list[str]:
    """A key of ours, such as `window`, reaches the user's class only if it was given."""
    parts: tuple[object, ...] = settings.calibrator, settings.rule
    return [key for part in parts if isinstance(part, UserClass) for key in sorted(part.arguments)]


def _check_same(state: SavedState, stream: Stream, path: Path) -> None:
    now = {key: value for key, value in _written(stream.settings).items() if key not in _FREE_TO_CHANGE}
    then = RunSettings().model_dump(mode="json") | state.settings  # a file may be older than a setting
    changes = [f"{key} was {then.get(key)} and is now {value}" for key, value in now.items() if then.get(key) != value]
    if state.passed not in (None, passed := _keys_passed(stream.settings)):
        changes.append(f"your class was given {state.passed} and is now given {passed}")
    names = list(stream.symbols), state.symbols
    if len(names[0]) != len(names[1]) or (names[0] != names[1] and [UNNAMED] not in names):
        changes.append(f"the symbols were {listed(names[1])} and are now {listed(names[0])}")
    if changes:
        raise InputError(f"{path} was saved under other settings: {'; '.join(changes)}. Restore them or use a new file")
