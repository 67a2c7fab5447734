"""Choosing the back end."""

import os
from typing import Literal, get_args

from gpurqa._core import gpu
from gpurqa._core.errors import GpurqaError

Backend = Literal["cuda", "cpu", "numpy"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


def unavailable(backend: Backend) -> str | None:
    """Say why a back end cannot run here and what to install, or return None if it can."""
    if backend == "cuda":
        return gpu.unavailable()
    if backend == "cpu":
        try:
            import numba  # noqa: F401
        except ImportError as error:
            return f"Numba does not load ({error}); install it with `pip install numba`"
    return None


def resolve(name: str) -> Backend:
    """Turn `auto` into the best back end here. A back end asked for by name works, or this raises."""
    if name == "auto":
        return next(backend for backend in BACKENDS if unavailable(backend) is None)
    if name not in BACKENDS:
        raise GpurqaError(f"backend={name!r} is unknown; choose auto, {', '.join(BACKENDS)}")
    if reason := unavailable(name):
        raise GpurqaError(f"the {name} back end cannot run: {reason}")
    return name


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
