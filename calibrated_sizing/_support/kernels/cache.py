"""Machine code on disk, under a digest of all that went into it, where numba would go by one file's date."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

_COMPILER = 1
"""Raise it when a change to compiler.py should reach the kernels that are already on disk."""


class Cache(caching.NullCache):
    """A file for each kernel and signature, in numba's usual folder, if there is one to write to."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @cached_property
    def _format(self) -> Any:
        with suppress(RuntimeError):
            return caching.CompileResultCacheImpl(self._kernel.py_func)
        return None

    def _stem(self, signature: Any) -> Path:
        """The part of the file's name that stays when the source changes."""
        function = self._kernel.py_func
        machine = _short(signature, self._kernel.targetctx.codegen().magic_tuple(), sys.version_info[:2])
        return Path(self._format.locator.get_cache_path(), f"{function.__module__}.{function.__name__}-{machine}-")

    def _file(self, signature: Any) -> Any:
        stem = self._stem(signature)
        return caching.IndexDataCacheFile(str(stem.parent), stem.name + digest(self._kernel), None)

    def lock_path(self, signature: Any) -> str | None:
        return self._format and f"{self._stem(signature)}.lock"

    def has(self, signature: Any) -> bool:
        return bool(self._format) and Path(f"{self._stem(signature)}{digest(self._kernel)}.1.nbc").exists()

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that machine code needs; the tables for compiling take ten times as long
        saved = self._format and self._file(signature).load("")
        return saved and self._format.rebuild(context, saved)

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._format and self._format.check_cachable(result):
            stem = self._stem(signature)
            with suppress(OSError):
                for old in stem.parent.glob(f"{stem.name}*.nb?"):
                    if digest(self._kernel) not in old.name:
                        old.unlink()
                self._file(signature).save("", self._format.reduce(result))


@cache
def digest(kernel: Any) -> str:
    """Of its code, and of every kernel and constant that this uses."""
    function = kernel.py_func
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [*_parts(function.__code__, function.__globals__), *cells, function.__defaults__]
    return _short(numba.__version__, _COMPILER, sorted(map(_text, kernel.options.items())), *map(_text, parts))


def size(kernel: Any) -> int:
    """The bytecode of it and of all that it calls, which the time to compile it follows."""
    found, waiting = set(), [kernel]
    while waiting:
        found.add(last := waiting.pop())
        parts = _parts(last.py_func.__code__, last.py_func.__globals__)
        waiting += {one for one in parts if isinstance(one, CPUDispatcher)} - found
    return sum(len(one.py_func.__code__.co_code) for one in found)


def _parts(code: CodeType, known: dict[str, Any]) -> Iterator[Any]:
    yield from (code.co_code, code.co_names)
    yield from (known.get(one.argval) for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        yield from _parts(constant, known) if isinstance(constant, CodeType) else [constant]


def _text(part: Any) -> str:
    if isinstance(part, CPUDispatcher):
        return digest(part)
    if isinstance(part, np.ndarray):
        return repr((part.dtype, part.shape, part.tobytes()))
    if isinstance(part, tuple):
        return repr([*map(_text, part)])
    return repr(sorted(part)) if isinstance(part, set | frozenset) else getattr(part, "__name__", None) or repr(part)


def _short(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
