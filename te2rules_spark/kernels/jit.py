"""The one place that says how kernels are compiled."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import lower_builtin, type_callable

from te2rules_spark.kernels.code_cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: sums must come out the same on every machine.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    return cast(Function, _Kernel(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither makes nor returns an array.

    It runs faster with no reference counts. Numba's own decorators would turn it into machine
    code by itself and again in each caller, up to the kernel, which takes twice as long.
    """
    return _linked(function, is_inlined=False)


def inlined(function: Function) -> Function:
    """A helper that becomes part of its one caller, which saves passing it dozens of arrays."""
    return _linked(function, is_inlined=True)


def _linked(function: Function, is_inlined: bool) -> Function:
    @cache
    def translated(*kinds: types.Type) -> Any:
        flags: Any = compiler.Flags()
        target = cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        library = _HelperCode(target.codegen(), function.__name__)
        return compiler.compile_extra(
            cpu_target.typing_context, target, function, kinds, None, flags, {}, library
        )

    def signature_for(*kinds: types.Type) -> Any:
        # A constant argument would have a type, and so a translation, of its own.
        return translated(*map(types.unliteral, kinds)).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = translated(*signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, arguments)

    cast(Any, signature_for).pysig = inspect.signature(function)
    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


class _Kernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=dict(_OPTIONS), pipeline_class=_KernelCompiler)
        self._cache = CodeCache(function)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, self._cache.turn_to_compile(signature), _collecting_later():
            return super().compile(signature)


class _KernelCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _KernelCode(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


class _Code(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba optimises each function by itself first, which the whole module's turn repeats."""
        module.data_layout = self._codegen._data_layout


class _KernelCode(_Code):
    """A kernel, which is optimised once its helpers have been linked into it."""

    def _optimize_final_module(self) -> None:
        # LLVM drops the arguments that a function does not use only if it sees every call of it.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _HelperCode(_Code):
    """A helper, which is only linked into kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextmanager
def _collecting_later() -> Iterator[None]:
    """Compiling makes millions of objects, and looking for garbage among them takes seconds."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
