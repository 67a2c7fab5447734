"""The current GPU's memory: how much a batch may take, and copies that run beside the kernels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, namespace

if TYPE_CHECKING:
    from cupy.cuda import Stream

Element = TypeVar("Element", bound=np.generic)

MAX_BUDGET = 4 << 30
"""A batch of this many bytes already has far more threads than any GPU runs at once."""


def budget() -> int:
    """Return the bytes that one batch may take. Two are under way at once, in half of the free memory."""
    cupy = gpu.load()
    free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    return min(int(free) // (4 * gpu.share.sharers), MAX_BUDGET)


def release_excess() -> None:
    """Hand idle memory back to a shared GPU, if CuPy's pool keeps more of it than two batches may take."""
    pool = gpu.load().get_default_memory_pool()
    if gpu.share.sharers > 1 and pool.free_bytes() > 2 * budget():
        pool.free_all_blocks()


def pinned(shape: tuple[int, ...], dtype: type[Element]) -> NDArray[Element]:
    """Return an empty host array that the GPU can copy to and from while the host does something else."""
    memory = gpu.load().cuda.alloc_pinned_memory(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, memory)


def upload(array: Array) -> Array:
    """Start copying an array to the GPU, beside the kernels that are queued. Later ones wait for it.

    Keep the result until those have finished, since the next upload may take its memory at once.
    """
    cupy = gpu.load()
    with _copy_stream(cupy.cuda.runtime.getDevice()) as stream:
        on_gpu = cupy.asarray(array)
    cupy.cuda.get_current_stream().wait_event(stream.record())
    return on_gpu


@contextmanager
def download(array: Array) -> Iterator[Array]:
    """Copy an array to the host while the block runs. The copy can be read only after the block."""
    if namespace(array) is np:
        yield array
        return
    on_host = pinned(array.shape, array.dtype)
    array.get(out=on_host, blocking=False)
    copied = gpu.load().cuda.get_current_stream().record()
    try:
        yield on_host
    finally:
        copied.synchronize()  # Even after an error, lest the copy land in memory that has been reused.


@cache
def _copy_stream(_device: int) -> "Stream":
    """One for each GPU, since CuPy's pool reuses memory only on the stream that it was taken for."""
    return gpu.load().cuda.Stream(non_blocking=True)
