"""The names of array types, and helpers for code that is written once for NumPy and CuPy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.errors import Status, Unmeasurable

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""
Pixels: TypeAlias = NDArray[Any]
"""An image of any number type, shaped (height, width) or (height, width, channels)."""
Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]

MAX_PIXELS = 100_000_000
"""The limit on one image."""
_pixel_limit = ContextVar("pixel_limit", default=MAX_PIXELS)


def namespace(array: object) -> ModuleType:
    """Return `cupy` for a CuPy array and `numpy` for anything else, without importing CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> NDArray[Any]:
    """Return the array in host memory."""
    return np.asarray(array if namespace(array) is np else array.get())


@contextmanager
def allowing_pixels(limit: int) -> Iterator[None]:
    """Give `check_size` another limit in this thread, for decoding a whole frame."""
    token = _pixel_limit.set(limit)
    try:
        yield
    finally:
        _pixel_limit.reset(token)


def check_size(height: int, width: int) -> None:
    """Refuse an image of no pixels, or of more than `MAX_PIXELS`."""
    if height <= 0 or width <= 0:
        raise Unmeasurable(Status.DAMAGED, f"the image is {width} × {height} pixels")
    if height * width > (limit := _pixel_limit.get()):
        raise Unmeasurable(
            Status.TOO_LARGE, f"{width} × {height} pixels is past the limit of {limit:,} pixels"
        )
