"""numba's compiler, without the work that our kernels do not need.

numba builds machine code for every function, and again inside each of its callers. Here a function is built only when
Python calls it. One that makes no arrays also counts no references, which are most of the code of a small helper.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import BuiltinFunctionType
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, ir, types
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NopythonRewrites

_UNUSED_PASSES = {
    "AnnotateTypes",
    "FindLiterallyCalls",
    "InlineInlinables",
    "InlineOverloads",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "RewriteDynamicRaises",
    "RewriteSemanticConstants",
    "WithLifting",
}
_VIEWS = {"build_tuple", "cast", "exhaust_iter", "getattr", "getiter", "iternext", "null", "pair_first", "phi"}


def _is_view(expression: Any, kinds: Any) -> bool:
    if expression.op not in ("getitem", "static_getitem"):
        return expression.op in _VIEWS
    parts = (kinds[one.name] for one in expression.list_vars() if one is not expression.value)
    indices = (one for kind in parts for one in getattr(kind, "types", [kind]))
    return not any(isinstance(one, types.Array) for one in indices)


@register_pass(mutates_CFG=False, analysis_only=False)
class _CountOnlyNewArrays(NopythonRewrites):
    """The caller holds every argument until the end, so views of them need no counting, unless they are returned."""

    _name = "count_only_new_arrays"

    def run_pass(self, state: Any) -> bool:
        context = state.targetctx

        def is_counted(kind: Any) -> bool:
            return bool(context.data_model_manager[kind].contains_nrt_meminfo())

        made = (
            state.typemap[one.target.name]
            for block in state.func_ir.blocks.values()
            for one in block.find_insts(ir.Assign)
            if isinstance(one.value, ir.Expr) and not _is_view(one.value, state.typemap)
        )
        if is_counted(state.return_type) or any(map(is_counted, made)):
            return bool(super().run_pass(state))
        state.targetctx = context.subtarget(enable_nrt=False)
        return False


class LeanCompiler(compiler.Compiler):
    level = 2  # 3 unrolls short loops before they can be vectorised

    def define_pipelines(self) -> Any:
        self.state.library = self._library()
        [passes] = super().define_pipelines()
        kept = [(kind, what) for kind, what in passes.passes if kind.__name__ not in _UNUSED_PASSES]
        passes.passes = [(_CountOnlyNewArrays if kind is NopythonRewrites else kind, what) for kind, what in kept]
        passes.finalize()
        return [passes]

    def _library(self) -> Any:
        library = _Built(self.state.targetctx.codegen(), "kernel")
        library.level = self.level
        library.enable_object_caching()
        return library


class UnrollingCompiler(LeanCompiler):
    level = 3


class CalleeCompiler(LeanCompiler):
    def _library(self) -> Any:
        return _Unbuilt(self.state.targetctx.codegen(), "callee")


class _Built(codegen.JITCodeLibrary):
    level: int

    def _optimize_functions(self, module: Any) -> None:
        """They are all optimised again once they are linked."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Once, where numba does it twice."""
        options = llvm.create_pipeline_tuning_options(speed_level=self.level)
        options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = True
        options.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _Unbuilt(_Built):
    """Code that is only ever linked into its callers', and is optimised and built there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironment(self._codegen) if self._finalized else self._codegen


class _WithoutEnvironment:
    """Unbuilt code has no address at which to keep Python objects, and kernels use none."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


_signatures: dict[Any, Any] = {}


@contextmanager
def remembering_signatures(typing_context: Any) -> Iterator[None]:
    """numba searches all of an operator's forms for each use of it, on every round of typing."""
    typing_context.resolve_function_type = partial(_signature, typing_context.resolve_function_type)
    try:
        yield
    finally:
        del typing_context.resolve_function_type


def _signature(resolve: Callable[..., Any], function: Any, arguments: Any, keywords: Any) -> Any:
    if keywords or not isinstance(function, BuiltinFunctionType | types.Function):
        return resolve(function, arguments, keywords)
    key = function, *arguments
    if key not in _signatures:
        _signatures[key] = resolve(function, arguments, keywords)
    return _signatures[key]
