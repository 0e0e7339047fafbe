"""What a compiled function is."""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from calibrated_sizing._support.kernels import crew
from calibrated_sizing._support.kernels.cache import Cache
from calibrated_sizing._support.kernels.compiler import (
    CalleeCompiler,
    LeanCompiler,
    UnrollingCompiler,
    remembering_signatures,
)


class Kernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.options = options
        target = options | {"nopython": True, "no_cfunc_wrapper": True}
        pipeline = UnrollingCompiler if target.pop("unrolls", False) else LeanCompiler
        super().__init__(function, targetoptions=target, pipeline_class=pipeline)
        self.store = self._cache = Cache(self)

    @cached_property
    def _as_callee(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, targetoptions=options, pipeline_class=CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._as_callee._numba_type_

    def _compile_for_args(self, *arguments: Any) -> Any:
        return crew.stand_in(self, arguments) or super()._compile_for_args(*arguments)

    def compile(self, signature: Any) -> Any:
        if (job := crew.Job(self, signature)).is_done:
            return self.build(signature)
        with crew.turn_for(job):
            return self.build(signature)

    def build(self, signature: Any) -> Any:
        """Load or compile it. That makes millions of objects that stay in use, so no garbage is collected meanwhile."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with global_compiler_lock, remembering_signatures(self.typingctx):
                return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)


numba.extending.typeof_impl.register(Kernel)(lambda kernel, context: kernel._numba_type_)


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile it again for each constant that it is passed, even a loop's first value."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)
