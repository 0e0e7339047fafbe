"""Compiling on several cores.

At the first kernel that is not on disk, the work ahead is rehearsed on a few bars in plain Python, to list the kernels
that it will call. Other processes compile those, the largest first. A lock on each lets only one process do so.
"""

import atexit
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numba
import numpy as np

from calibrated_sizing._support.kernels.cache import size

_BYTECODE_FOR_A_HELPER = 20_000  # about three seconds, of which a helper spends one in starting
_MOST_HELPERS = 3  # the largest kernel is a third of the work


class Job(NamedTuple):
    kernel: Any
    signature: tuple[Any, ...]

    @property
    def is_done(self) -> bool:
        return bool(self.signature in self.kernel.overloads or self.kernel.store.has(self.signature))


class _Rehearsal(threading.local):
    jobs: list[Job] | None = None
    depth = 0


_rehearsal = _Rehearsal()
_expected: list[Callable[[], object]] = []
_ahead: list[Job] = []
_numbered: list[Any] = []
_has_said = threading.Event()


def expect(rehearse: Callable[[], object]) -> None:
    """Name a small piece of work that calls the same kernels as what is about to be done. It may never be run."""
    if _rehearsal.jobs is None:
        _expected[:] = [rehearse]


def number_record(dtype: Any) -> None:
    """Give one of our record types the same number in every process.

    numba names machine code for a record type by a counter that restarts in each process. Code cached by two
    processes for two types could share a name, and one would run in the other's place. Numbers from 2**30 up
    are beyond the counter's reach, and other programs' types are left as they are.
    """
    record = dtype if isinstance(dtype, numba.types.Record) else numba.from_dtype(dtype)
    record._code = 2**30 + zlib.crc32(record.name.encode()) % 2**30
    _numbered.append(record)  # numba holds its types weakly


def stand_in(kernel: Any, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    """In a rehearsal, what to call in place of a kernel that has no machine code for these arguments."""
    if _rehearsal.jobs is None:
        return None
    if not _rehearsal.depth:
        job = Job(kernel, tuple(map(kernel.typeof_pyval, arguments)))
        if job.is_done:
            return None
        _rehearsal.jobs.append(job)

    def interpret(*given: Any) -> Any:
        _rehearsal.depth += 1
        try:
            return kernel.py_func(*given)
        finally:
            _rehearsal.depth -= 1

    return interpret


def rehearsed(work: Callable[[], object]) -> list[Job]:
    """The kernels that it would have to compile, in the order of their first calls."""
    jobs = _rehearsal.jobs = []
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            work()
    finally:
        _rehearsal.jobs = None
    return list(dict.fromkeys(jobs))


@contextmanager
def turn_for(job: Job) -> Iterator[None]:
    """Wait until no other process is compiling it, and compile others that lie ahead meanwhile."""
    if not _has_said.is_set():
        _has_said.set()
        print("Compiling for this machine; later runs skip this.", file=sys.stderr)
    if _expected and job.kernel.store.lock_path(job.signature):
        with suppress(Exception):  # the real work will meet the same error, and report it
            _ahead[:] = rehearsed(_expected.pop())
            _start_helpers([*sorted(_ahead, key=lambda one: size(one.kernel))[-1:], *_ahead])
    for other in list(_ahead):
        with _claim(job, waits=False) as is_ours:
            if is_ours:
                yield
                return
        _compile_if_free(other)
    with _claim(job, waits=True):
        yield


@contextmanager
def _claim(job: Job, waits: bool) -> Iterator[bool]:
    import filelock

    path = job.kernel.store.lock_path(job.signature)
    lock = filelock.FileLock(path or "", timeout=-1 if waits else 0)
    try:
        if path:
            lock.acquire()
    except filelock.Timeout:
        yield False
        return
    except (OSError, NotImplementedError):  # a file system with no locks, where each process compiles its own
        pass
    try:
        yield True
    finally:
        lock.release()


def _compile_if_free(job: Job) -> None:
    with _claim(job, waits=False) as is_ours:
        if is_ours and not job.is_done:
            job.kernel.build(job.signature)


def _start_helpers(jobs: list[Job]) -> None:
    import joblib

    work = sum(size(job.kernel) for job in set(jobs))
    is_worker = multiprocessing.parent_process() is not None
    count = 0 if is_worker else min(joblib.cpu_count() - 1, work // _BYTECODE_FOR_A_HELPER, _MOST_HELPERS)
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for _ in range(count):
        line = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        helper = subprocess.Popen(line, stdin=subprocess.PIPE, env=os.environ | settings, **quiet)
        atexit.register(_dismiss, helper)
        threading.Thread(target=_brief, args=(helper.stdin, pickle.dumps(jobs)), daemon=True).start()


def _brief(pipe: IO[bytes], jobs: bytes) -> None:
    with suppress(OSError, ValueError):
        pipe.write(jobs)
        pipe.flush()


def _dismiss(helper: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), helper:
        helper.kill()


def _end_with_parent() -> None:
    """Its end of our input closes however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def serve() -> None:
    """A helper's life."""
    jobs: list[Job] = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for kind in {getattr(kind, "dtype", kind) for job in jobs for kind in job.signature}:
        if isinstance(kind, numba.types.Record):
            number_record(kind)
    for job in jobs:
        _compile_if_free(job)
