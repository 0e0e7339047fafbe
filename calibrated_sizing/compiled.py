"""The one gateway to numba, and the array types that its kernels take."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

Function = TypeVar("Function", bound=Callable[..., Any])


def _fingerprint() -> str:
    """Of every file with kernels. numba checks only a kernel's own, though it compiles in what it calls."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return format(
        zlib.crc32(b"".join(code for code in sources if b"\n@compiled" in code or b"\n@inlined" in code)), "x"
    )


_FINGERPRINT = _fingerprint()

# numba names machine code for a record type by a counter that restarts in each process. Code cached by two
# processes for two types could share a name, and one would run in the other's place. So name it by its fields.
numba.types.Record.mangling_args = property(lambda record: ("Record", (zlib.crc32(record.name.encode()),)))


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to."""
    function.__qualname__ += f"_{_FINGERPRINT}"  # part of the cache file's name
    options |= {"error_model": "numpy", "nogil": True}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:
        return cast(Function, numba.njit(function, **options))


def inlined(function: Function) -> Function:
    """For small helpers of hot loops, where a call would cost more than the work."""
    return compiled(function, forceinline=True)


def record(floats: str = "", ints: str = "", **arrays: tuple[Any, ...]) -> np.dtype[np.void]:
    """A record type from space-separated field names; `arrays` maps a name to (type, shape)."""
    fields: list[Any] = [(name, np.float64) for name in floats.split()]
    fields += [(name, np.int64) for name in ints.split()]
    return np.dtype(fields + [(name, *kind) for name, kind in arrays.items()], align=True)
