"""The names of array types, and helpers for code that is written once for NumPy and CuPy."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
