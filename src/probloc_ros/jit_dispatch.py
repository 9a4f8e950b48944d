"""Dispatchers that generate machine code only for the kernels that Python calls.

numba links each callee into its caller, and optimizes and assembles it again there. By default it also does both for
the callee alone, with a wrapper for Python. For a kernel that only other kernels call, that work is omitted here.
"""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any

from numba.core import codegen, compiler, registry, types
from numba.core.compiler_lock import global_compiler_lock

_GC_THRESHOLD = 200_000  # allocations; by default, collections take 7 % of a compilation


class EntryDispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    """Compiles for calls from Python. Calls from other kernels resolve to a `_CalleeDispatcher`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], is_inlined: bool) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self._callee_compiler = _CalleeCompiler if is_inlined else _OutlinedCalleeCompiler

    @cached_property
    def _callee(self) -> Any:
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        return _CalleeDispatcher(self.py_func, targetoptions=options, pipeline_class=self._callee_compiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    def compile(self, signature: Any) -> Any:
        """Compile `signature`, or load it from the cache."""
        with global_compiler_lock:
            thresholds = gc.get_threshold()
            gc.set_threshold(_GC_THRESHOLD)
            try:
                return super().compile(signature)
            finally:
                gc.set_threshold(*thresholds)


class _CalleeDispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for all constant arguments, where numba would compile for each of their values."""
        return super().get_call_template(tuple(map(_remove_literals, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result


class _CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Simplify the functions, without numba's cost of building a pass manager for each declaration."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager(opt=1)
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Inline the callees and remove redundant reference counting, which would prevent vectorization."""
        manager, builder = self._codegen._module_pass_manager(opt=0, cost="cheap")
        manager.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _OutlinedCalleeLibrary(_CalleeLibrary):
    """numba's `forceinline` option cannot do this: NumPy's functions inherit it, and would be compiled twice."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" in function.attributes:
                function.attributes.remove("alwaysinline")
                function.attributes.add("noinline")
        super().add_ir_module(module)


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    library_class = _CalleeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)._replace(entry_point=object())  # It only identifies the overload.


class _OutlinedCalleeCompiler(_CalleeCompiler):
    library_class = _OutlinedCalleeLibrary


def _remove_literals(numba_type: Any) -> Any:
    if isinstance(numba_type, types.BaseAnonymousTuple):
        return types.BaseTuple.from_types([_remove_literals(element) for element in numba_type])
    return types.unliteral(numba_type)
