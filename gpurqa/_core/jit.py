"""The one way that this package compiles a function with Numba."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from gpurqa._core.jit_cache import QuickCache

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL or fast-math."""
    # Numba's cache notices changes only in the function's own file, and would run an outdated callee after an
    # upgrade. It files code under the function's name, so the name takes a digest of the whole sub-package.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled._cache = QuickCache(function)
    except RuntimeError:
        _say_once("No folder for compiled code can be written, so every run compiles; set NUMBA_CACHE_DIR.")
    return cast(F, compiled)


def inner(function: F) -> F:
    """Compile a function that only compiled code calls. Leaving out its Python wrapper saves compile time."""
    compiler = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(F, compiler(function))


@cache
def _digest(folder: Path) -> int:
    files = [*sorted(folder.glob("*.py")), *map(Path(__file__).with_name, ("geometry.py", "jit_cache.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@cache
def _say_once(message: str) -> None:
    logging.getLogger("gpurqa").warning(message)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait when code is not in the cache."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("gpurqa."):
            _say_once("Compiling for this machine. This takes some seconds, and later runs reuse it.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
