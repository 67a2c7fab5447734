"""Numba's cache of compiled code, made to load without the compiler.

Before it loads anything, Numba imports its implementation of every function that it can compile, and SciPy's
linear algebra with them. That takes as long as measuring a thousand images, and compiled code can do without.
"""

from contextlib import suppress
from functools import cache, partial
from typing import Any

from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.environment import Environment
from numba.core.runtime import rtsys


class _LeanEntry(CompileResultCacheImpl):  # type: ignore[misc]
    """One compiled function, as it is stored and loaded."""

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Leave out the empty environments of Numba's own functions, which import their modules."""
        return tuple(
            tuple(each for each in part if not _is_idle(each)) if type(part) is tuple else part
            for part in super().reduce(compiled)
        )

    def rebuild(self, context: Any, stored: tuple[Any, ...]) -> Any:
        """Load the machine code alone. Its bitcode takes thrice as long, and only a new caller needs that."""
        (name, kind, (machine_code, bitcode)), function, *rest = stored
        if not hasattr(JITCodeLibrary, "_get_module_for_linking"):
            raise AttributeError("Numba links in another way")
        context.codegen()._engine._defined_symbols.update(
            (function.llvm_func_name, function.llvm_cpython_wrapper_name)
        )
        library = name, kind, (machine_code, llvm.parse_assembly("").as_bitcode())
        compiled = super().rebuild(context, (library, function, *rest))
        compiled.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return compiled


def _is_idle(part: object) -> bool:
    is_numbas = isinstance(part, Environment) and part.globals.get("__name__", "").startswith("numba.")
    return is_numbas and not part.consts  # type: ignore[attr-defined]


class QuickCache(FunctionCache):  # type: ignore[misc]
    """The cache of one function. It relies on Numba's internals, and goes the slow way if they have moved."""

    _impl_class = _LeanEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(AttributeError, TypeError, ValueError, OSError):
            rtsys.initialize(context)  # the memory allocator
            return self._load_overload(signature, context)
        return FunctionCache(self._py_func).load_overload(signature, context)
