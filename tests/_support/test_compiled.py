import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from markets import market, run

import calibrated_sizing as cs
from calibrated_sizing._support.compiled import compiled, inlined
from calibrated_sizing._support.kernels import crew
from calibrated_sizing._support.kernels.dispatcher import Kernel

UNTOUCHED = """
import importlib, pkgutil
import numba, numpy as np
from numba.core.types import Record

def state():
    return [dict(vars(kind)) for kind in Record.__mro__]

theirs = numba.from_dtype(np.dtype([("price", "f8")]))
before = state(), theirs.mangling_args
import calibrated_sizing
for module in pkgutil.walk_packages(calibrated_sizing.__path__, "calibrated_sizing."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
later = numba.from_dtype(np.dtype([("volume", "f8")]))
print(before == (state(), theirs.mangling_args), later._code < 2**30)
"""
NAMES = """
import sys, numba
from numba.core.itanium_mangler import mangle_type
from calibrated_sizing._support.records import Record

kinds = {field: type("Row", (Record,), {"__annotations__": {field: float}}) for field in sys.argv[1:]}
print(*(mangle_type(numba.from_dtype(kinds[field].DTYPE)) for field in ("bid", "ask")))
"""


def printed(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()


def test_importing_the_package_leaves_other_programs_records_alone():
    assert printed(UNTOUCHED) == ["True", "True"]


def test_each_record_type_has_a_name_of_its_own_in_every_process():
    bid, ask = printed(NAMES, "bid", "ask")
    assert bid != ask
    assert printed(NAMES, "ask", "last", "bid") == [bid, ask]


KERNELS = """
from calibrated_sizing._support.compiled import compiled, inlined

FACTOR = {factor}
{padding}

@inlined
def scaled(x):
    return FACTOR * x

@compiled
def outer(x):
    return scaled(x) + 1

print(outer(10.0), sum(outer.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_again_only_when_something_in_it_changes(tmp_path):
    def result(factor, padding=""):
        (tmp_path / "kernels.py").write_text(KERNELS.format(factor=factor, padding=padding))
        return subprocess.check_output([sys.executable, "-B", tmp_path / "kernels.py"], text=True).split()

    assert result(2) == ["21.0", "0"]
    assert result(2, "UNUSED = 1\n") == ["21.0", "1"]
    assert result(3) == ["31.0", "0"]


@inlined
def _tail(values):
    return values[1:]


@compiled
def _sum_of_chosen(values, chosen):
    return values[chosen].sum() + _tail(values * 2)[0]


def test_arrays_that_a_kernel_makes_or_returns_stay_alive():
    assert _sum_of_chosen(np.arange(4.0), np.array([1, 3])) == 6
    kept = _tail(np.arange(1000.0))
    np.zeros(1000)
    assert kept.tolist() == list(range(1, 1000))


@pytest.mark.parametrize("symbols", ["A", "AB"])
def test_a_rehearsal_names_the_large_kernels_of_a_run_and_no_others(symbols, monkeypatch):
    def calls(work):
        found = set()

        def note(kernel, *arguments):
            if not crew._rehearsal.depth:
                found.add((kernel, tuple(map(kernel.typeof_pyval, arguments))))
            return call(kernel, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Kernel, "__call__", note)
            work()
        return found

    call, frames = Kernel.__call__, {name: market(300, ord(name)) for name in symbols}
    real = calls(lambda: run(frames, calibrators={"t": "temperature", "a": "adaptive"}, engine="fast").summary)
    rehearsed = calls(crew._expected[0])

    def work(jobs):
        return sum(crew.size(kernel) for kernel, _ in jobs)

    assert work(real - rehearsed) < 0.05 * work(real)
    assert work(rehearsed - real) < 0.02 * work(real)


def test_a_rehearsal_never_calls_the_users_own_classes():
    class Loud(cs.Temperature):
        def start(self, *arguments):
            started.append(self)
            return super().start(*arguments)

    started = []
    cs.Pipeline(calibrator=Loud()).step("2024-01-01", 100, 1.0)
    before = len(started)
    crew.rehearsed(crew._expected[0])
    assert len(started) == before > 0


SHARED = """
from calibrated_sizing._support.compiled import compiled
from calibrated_sizing._support.records import Record, Floats

class Row(Record):
    values: Floats

@compiled
def total(rows):
    return rows[0].values.sum()

@compiled
def first(x):
    return x
"""
HELPED = """
import joblib, time
from shared import *
from calibrated_sizing._support.kernels import crew

joblib.cpu_count, crew._BYTECODE_FOR_A_HELPER = lambda: 2, 1
rows = Row.zeros(1, values=3)
rows["values"] = 2
crew.expect(lambda: total(rows))
first(1)
job, deadline = crew._ahead[0], time.time() + 100
while not job.is_done and time.time() < deadline:
    time.sleep(0.05)
print(total(rows), sum(total.stats.cache_hits.values()))
"""


def test_another_process_compiles_what_lies_ahead(tmp_path):
    (tmp_path / "shared.py").write_text(SHARED)
    settings = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}}
    result = subprocess.run([sys.executable, "-c", HELPED], capture_output=True, text=True, check=True, **settings)
    assert result.stdout.split() == ["6.0", "1"]
    assert result.stderr.count("Compiling for this machine") == 1


def test_a_helper_ends_when_its_parent_does():
    script = "from calibrated_sizing._support.kernels import crew; import time; "
    script += "crew._compile_if_free = lambda job: time.sleep(100); crew.serve()"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps([crew.Job(None, ())]), timeout=60, check=True)
