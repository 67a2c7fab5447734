"""Numba's cache of compiled code, made to load without the compiler.

Before it loads anything, Numba imports its implementation of every function that it can compile, and SciPy's
linear algebra with them. That takes as long as measuring a thousand images, and compiled code can do without.
"""

from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.environment import Environment
from numba.core.runtime import rtsys


class _LeanEntry(CompileResultCacheImpl):  # type: ignore[misc]
    """Leaves out the empty environments of Numba's own functions, which import their modules when loaded."""

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        return tuple(
            tuple(each for each in part if not _is_idle(each)) if type(part) is tuple else part
            for part in super().reduce(compiled)
        )


def _is_idle(part: object) -> bool:
    is_numbas = isinstance(part, Environment) and part.globals.get("__name__", "").startswith("numba.")
    return is_numbas and not part.consts  # type: ignore[attr-defined]


class QuickCache(FunctionCache):  # type: ignore[misc]
    """The cache of one function. It relies on Numba's internals, and goes the slow way if they have moved."""

    _impl_class = _LeanEntry

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(AttributeError, TypeError, OSError):
            rtsys.initialize(context)  # the memory allocator
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)
