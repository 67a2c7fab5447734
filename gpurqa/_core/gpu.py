"""The machine's GPUs: loading CuPy and its kin, choosing a device, and telling when any of that fails."""

import atexit
import io
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from gpurqa._core.arrays import Array

THREADS = 128
"""Threads in a block, for every kernel."""
OPTIONS = ("--std=c++17", "--fmad=false", f"-DTHREADS={THREADS}")
"""NVRTC's options. A fused multiply-add would change the verdict on cells at the threshold."""

_DISTRIBUTIONS = ("cupy", "cucim", "cuml", "dask-cuda", "torch")
_GPU_PACKAGES = {
    "cuda",
    "cucim",
    "cuml",
    "cupy",
    "cupy_backends",
    "cupyx",
    "nvmath",
    "pylibraft",
    "rmm",
    "torch",
}
_PROBE = 'extern "C" __global__ void probe(int* flag) { if (threadIdx.x == 0) *flag = 1; }'


@dataclass
class Share:
    """A worker's place among those of its machine, which take the GPUs in turn. Setting it opens no GPU."""

    worker: int | None = None
    workers: int = 1

    @property
    def device(self) -> int | None:
        """Its GPU. None in a process that is no worker, which keeps the GPU that it has."""
        return None if self.worker is None else self.worker % max(device_count(), 1)

    @property
    def sharers(self) -> int:
        """The number of workers that use that GPU."""
        return len(range(self.device or 0, self.workers, max(device_count(), 1)))


share = Share()


def load() -> ModuleType:
    """Import CuPy, with a temporary folder for its compiled kernels if the usual one cannot be written."""
    if "cupy" not in sys.modules and find_spec("cupy"):
        try:
            folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except (OSError, RuntimeError):  # The latter means that there is no home folder at all.
            os.environ["CUPY_CACHE_DIR"] = private = tempfile.mkdtemp(prefix="gpurqa-kernels-")
            atexit.register(shutil.rmtree, private, ignore_errors=True)
    return import_module("cupy")


@contextmanager
def importing_library() -> Iterator[None]:
    """Guard the import of cuCIM, which prints, or of cuML, which takes away CuPy's memory pool."""
    cupy = activate() if device_count() else None
    allocator = cupy and cupy.cuda.get_allocator()
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        if cupy and cupy.cuda.get_allocator() != allocator:
            cupy.cuda.set_allocator(allocator)


def device_count() -> int:
    """Count the GPUs that `CUDA_VISIBLE_DEVICES` leaves visible: 0 without CuPy or a driver."""
    try:
        return int(load().cuda.runtime.getDeviceCount())
    except Exception:  # `unavailable` gives the reason.
        return 0


def activate() -> ModuleType:
    """Return the `cupy` module, set to the GPU of this worker. CUDA keeps that choice for each thread."""
    cupy = load()
    if share.device is not None:
        cupy.cuda.Device(share.device).use()
    return cupy


def launch(kernel: Callable[..., None], threads: int, *arguments: Array | int) -> None:
    """Start at least `threads` threads, in whole blocks. Arrays must be contiguous; integers are 32-bit."""
    typed = tuple(np.int32(value) if isinstance(value, int) else value for value in arguments)
    kernel((-(-threads // THREADS),), (THREADS,), typed)


def unavailable() -> str | None:
    """Say why CUDA cannot be used here and what to do about it, or return None if it can."""
    return _try_device(share.device)


@cache
def _try_device(_device: int | None) -> str | None:
    # A missing library, header or architecture each raises a type of its own, so all are caught.
    try:
        cupy = load()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "CuPy is not installed; install gpurqa with the extra `cuda12` or `cuda13`"
        return f"CuPy does not load ({_gist(error)}); install the extra, `cuda12` or `cuda13`, that fits"
    try:
        cupy.cuda.runtime.getDeviceCount()  # Without a GPU this is an error, and not 0.
    except Exception as error:
        return f"CuPy finds no GPU ({_gist(error)}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    try:
        flag = activate().empty(1, np.int32)
    except Exception as error:
        return f"the GPU is full or taken ({_gist(error)}); see in `nvidia-smi` what else is using it"
    try:
        # One of CuPy's own kernels, which need the toolkit's headers, and one built as ours are.
        flag.fill(2)
        launch(cupy.RawModule(code=_PROBE, options=OPTIONS).get_function("probe"), 1, flag)
        flag.get()
    except Exception as error:
        return (
            f"CuPy cannot compile or run a kernel ({_gist(error)}); check the driver, and install the "
            "toolkit with `pip install 'cupy-cuda12x[ctk]'` or `pip install 'cupy-cuda13x[ctk]'`"
        )
    return None


def is_cuda_error(error: BaseException) -> bool:
    """Say whether the machine's GPU or its software failed, or caused this error. A full GPU counts."""
    modules = [type(error).__module__]
    # The libraries report a missing header or library, and errors from C++, with Python's own types.
    if isinstance(error, RuntimeError | MemoryError | OSError | ImportError):
        modules += [
            frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
        ]
    if any(module.partition(".")[0] in _GPU_PACKAGES for module in modules):
        return True
    return error.__cause__ is not None and is_cuda_error(error.__cause__)


def describe() -> list[str]:
    """List the GPUs and the versions of the driver and the GPU libraries, a line each."""
    lines = []
    if count := device_count():
        runtime = load().cuda.runtime
        lines += [f"GPU {device}: {_card(device)}" for device in range(count)]
        lines.append(f"CUDA driver {_dotted(runtime.driverGetVersion())}")
        lines.append(f"CUDA runtime {_dotted(runtime.runtimeGetVersion())}")
    installed = {f"{package.name} {package.version}" for package in metadata.distributions()}
    return lines + sorted(line for line in installed if line.replace("_", "-").startswith(_DISTRIBUTIONS))


def identity() -> str:
    """Name the current card, the driver, CuPy and cuCIM: what a measurement of the GPU holds good for."""
    if not device_count():
        return "no GPU"
    cupy = load()
    card = _card(cupy.cuda.runtime.getDevice() if share.device is None else share.device)
    try:
        cucim = f"cuCIM {import_module('cucim').__version__}"
    except ImportError:
        cucim = "no cuCIM"
    driver = _dotted(cupy.cuda.runtime.driverGetVersion())
    return f"{card}; CUDA driver {driver}; CuPy {cupy.__version__}; {cucim}"


def _card(device: int) -> str:
    try:
        card = load().cuda.runtime.getDeviceProperties(device)
    except RuntimeError as error:
        return f"does not answer ({_gist(error)})"
    capability = f"compute capability {card['major']}.{card['minor']}"
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.1f} GiB, {capability}"


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _gist(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
    return lines[-1] if lines else type(error).__name__
