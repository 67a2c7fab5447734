"""The seam between this package and CUDA: devices, their memory, the array module and the kernel loader."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from gpurqa._core.arrays import Array

THREADS = 128
"""Threads in a block, for every kernel."""
OPTIONS = ("--std=c++17", "--fmad=false", f"-DTHREADS={THREADS}")
"""NVRTC's options. A fused multiply-add would change the verdict on cells at the threshold."""

_MOST_BYTES = 4 << 30  # a batch of this size already has far more threads than any GPU runs at once
_LIBRARIES = ("cupy", "cucim", "cuml", "dask-cuda")
_PROBE = 'extern "C" __global__ void probe(int* flag) { if (threadIdx.x == 0) *flag = 1; }'


@dataclass
class _Share:
    device: int | None = None
    sharers: int = 1


_share = _Share()


def device_count() -> int:
    """Count the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible: 0 without CuPy or a driver."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


def use(device: int, sharers: int = 1) -> None:
    """Give this process a GPU, and its part of that GPU's memory. Call it before anything else here.

    Parameters
    ----------
    device : int
        From 0 to `device_count() - 1`.
    sharers : int
        The number of processes that use this GPU.
    """
    _share.device, _share.sharers = device, sharers
    activate()


def activate() -> Any:
    """Return the `cupy` module, set to the GPU that `use` chose. CUDA keeps that choice for each thread."""
    import cupy

    if _share.device is not None:
        cupy.cuda.Device(_share.device).use()
    return cupy


@cache
def unavailable() -> str | None:
    """Say why CUDA cannot be used here and what to install, or return None if it can."""
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            return "CuPy is not installed; install gpurqa with the extra `cuda12` or `cuda13`"
        return f"CuPy does not load ({_gist(error)}); install the extra, `cuda12` or `cuda13`, that fits"
    try:
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "CuPy finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    except RuntimeError as error:
        return f"CuPy finds no GPU ({_gist(error)}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    try:
        # One of CuPy's own kernels, which need the toolkit's headers, and one built as ours are.
        flag = activate().arange(1, dtype=np.int32)
        launch(cupy.RawModule(code=_PROBE, options=OPTIONS).get_function("probe"), 1, flag)
        flag.get()
    except Exception as error:  # a missing library, header or architecture each raises a type of its own
        return (
            f"CuPy cannot compile or run a kernel ({_gist(error)}); check the driver, and install the "
            "toolkit with `pip install 'cupy-cuda12x[ctk]'` or `pip install 'cupy-cuda13x[ctk]'`"
        )
    return None


def is_cuda_error(exception: BaseException) -> bool:
    """Say whether CUDA itself failed, after which this process may be unable to use its GPU again.

    Running out of memory in CuPy's pool is a `MemoryError` instead, and does no lasting harm.
    """
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(
        exception, (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)
    )


def describe() -> list[str]:
    """List the GPUs and the versions of the driver and the GPU libraries, a line each."""
    lines = []
    if count := device_count():
        runtime = activate().cuda.runtime
        for device in range(count):
            card = runtime.getDeviceProperties(device)
            lines.append(
                f"GPU {device}: {card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.1f} GiB, "
                f"compute capability {card['major']}.{card['minor']}"
            )
        for part, version in ("driver", runtime.driverGetVersion()), ("runtime", runtime.runtimeGetVersion()):
            lines.append(f"CUDA {part} {version // 1000}.{version % 1000 // 10}")
    installed = {f"{package.name} {package.version}" for package in metadata.distributions()}
    return lines + sorted(line for line in installed if line.replace("_", "-").startswith(_LIBRARIES))


def memory_budget() -> int:
    """Return the bytes that one batch may take: this process's part of half the GPU's free memory."""
    cupy = activate()
    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    return min(int(free) // (2 * _share.sharers), _MOST_BYTES)


def release_excess() -> None:
    """Hand idle memory back to a shared GPU, if CuPy's pool keeps more of it than the budget."""
    pool = activate().get_default_memory_pool()
    if _share.sharers > 1 and pool.free_bytes() > memory_budget():
        pool.free_all_blocks()


def source(folder: Path) -> str:
    """Join a folder's CUDA files, headers first. CuPy caches by this text, so it notices every edit."""
    files = [*sorted(folder.glob("*.cuh")), *sorted(folder.glob("*.cu"))]
    return "".join(f'#line 1 "{file.name}"\n{file.read_text(encoding="utf-8")}' for file in files)


@cache
def kernel(folder: Path, name: str) -> Any:
    """Load a kernel from a folder of CUDA files. CuPy compiles them once, and keeps the result on disk."""
    return activate().RawModule(code=source(folder), options=OPTIONS).get_function(name)


def launch(function: Any, threads: int, *arguments: Array | int) -> None:
    """Start at least `threads` threads, in whole blocks. Arrays must be contiguous; integers are 32-bit."""
    typed = tuple(np.int32(value) if isinstance(value, int) else value for value in arguments)
    function((-(-threads // THREADS),), (THREADS,), typed)


def _gist(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
    return lines[-1] if lines else type(error).__name__
