"""The names of array types, and helpers for code that is written once for NumPy and CuPy."""

import sys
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


def namespace(array: object) -> ModuleType:
    """Return `cupy` for a CuPy array and `numpy` for anything else, without importing CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> NDArray[Any]:
    """Return the array in host memory."""
    return np.asarray(array if namespace(array) is np else array.get())


def check_size(height: int, width: int) -> None:
    """Refuse an image of no pixels, or of more than `MAX_PIXELS`."""
    if height <= 0 or width <= 0:
        raise Unmeasurable(Status.DAMAGED, f"the image is {width} × {height} pixels")
    if height * width > MAX_PIXELS:
        raise Unmeasurable(
            Status.TOO_LARGE, f"{width} × {height} pixels is past the limit of {MAX_PIXELS:,} pixels"
        )
