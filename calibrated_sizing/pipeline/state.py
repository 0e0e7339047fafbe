"""A stream's state in a file: a zip of NumPy arrays with a JSON header, and never a pickle.

A stage's state is its public attributes: arrays, and other stages or lists of them. Renaming or
retyping one changes the format, and needs a new `FORMAT` with a migration.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from calibrated_sizing.errors import InputError, listed
from calibrated_sizing.files import replacing
from calibrated_sizing.pipeline.policy import Policy
from calibrated_sizing.pipeline.stream import UNNAMED, Stream

FORMAT = 1


def save_state(stream: Stream, path: Path) -> None:
    if path.exists():
        with _opened(path) as (header, _):
            _check_same(header, stream, path)
    header = {"format": FORMAT, "symbols": stream.symbols, "settings": _settings(stream.policy)}
    arrays = {name: getattr(owner, attribute) for name, owner, attribute in _arrays(stream)}
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load_state(stream: Stream, path: Path) -> None:
    """Continue `stream` from a file saved under the same settings."""
    with _opened(path) as (header, saved):
        _check_same(header, stream, path)
        loaded = []
        for name, owner, attribute in _arrays(stream):
            blank, array = getattr(owner, attribute), saved[name]
            if array.dtype != blank.dtype or array.shape[1:] != blank.shape[1:] or len(blank) not in (0, len(array)):
                raise ValueError(f"{name} has the wrong shape")
            loaded.append((owner, attribute, array.view(blank.dtype)))
    for owner, attribute, array in loaded:
        setattr(owner, attribute, array)


def saved_settings(path: Path) -> tuple[list[str], dict[str, Any]]:
    with _opened(path) as (header, _):
        return header["symbols"], header["settings"]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            if damaged := saved.zip and saved.zip.testzip():
                raise ValueError(f"{damaged} fails its checksum")
            header = json.loads(saved["header"].tobytes())
            if header["format"] > FORMAT:
                raise InputError(f"{path} has state format {header['format']}; upgrade calibrated-sizing to read it")
            yield header, saved
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole state file ({error}); restore a copy, or move it away and warm up again"
        ) from None


def _settings(policy: Policy) -> dict[str, Any]:
    return policy.changed(calibrator=policy.chosen_calibrator, max_gross=policy.gross).model_dump(mode="json")


def _check_same(header: dict[str, Any], stream: Stream, path: Path) -> None:
    now, then = _settings(stream.policy), header["settings"]
    changes = [f"{key} was {then[key]} and is now {value}" for key, value in now.items() if then[key] != value]
    names = list(stream.symbols), header["symbols"]
    if len(names[0]) != len(names[1]) or (names[0] != names[1] and [UNNAMED] not in names):
        changes.append(f"the symbols were {listed(names[1])} and are now {listed(names[0])}")
    if changes:
        raise InputError(f"{path} was saved under other settings: {'; '.join(changes)}. Restore them or use a new file")


def _arrays(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    for attribute, value in vars(owner).items():
        if attribute.startswith("_"):
            continue
        if isinstance(value, np.ndarray):
            yield prefix + attribute, owner, attribute
        elif isinstance(value, list):
            for number, item in enumerate(value):
                yield from _arrays(item, f"{prefix}{attribute}.{number}.")
        else:
            yield from _arrays(value, f"{prefix}{attribute}.")
