"""The seam between this package and CUDA: the array module and the kernel loader."""

from functools import cache


@cache
def unavailable() -> str | None:
    """Say why CUDA cannot be used here and what to install, or return None if it can."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed; install gpurqa with the extra `cuda12` or `cuda13`"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no GPU ({error})"
    return None
