"""The one way that this package compiles a function with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL or fast-math."""
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    return cast(F, compiler(function))


def inner(function: F) -> F:
    """Compile a function that only compiled code calls. Leaving out its Python wrapper saves compile time."""
    compiler = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(F, compiler(function))
