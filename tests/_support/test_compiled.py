import subprocess
import sys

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
