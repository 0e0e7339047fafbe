"""The one gateway to numba. With NUMBA_DISABLE_JIT=1, kernels run as plain Python."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from calibrated_sizing._support.kernels.dispatcher import Kernel

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to.

    Arithmetic is IEEE's either way: dividing by zero gives an infinity or NaN, and no warning. The `options` are
    numba's, and `unrolls`, for a kernel whose loops are too short to vectorise.
    """
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    return cast(Function, Kernel(function, {"fastmath": False} | options | {"error_model": "numpy", "nogil": True}))


def inlined(function: Function) -> Function:
    """For small helpers of hot loops, where a call would cost more than the work."""
    return compiled(function, forceinline=True)


def fused(function: Function) -> Function:
    """`inlined`, where a product and a sum may be rounded once together."""
    return compiled(function, forceinline=True, fastmath={"contract"})


def summing(function: Function) -> Function:
    """Where sums may be taken in any order, so that they can be vectorised."""
    return compiled(function, fastmath={"reassoc", "contract", "nsz"})


def interpreted(kernel: Function) -> Function:
    """A small kernel as plain Python, for callers to whom passing it a record would cost more than its work."""
    return cast(Function, getattr(kernel, "py_func", kernel))
