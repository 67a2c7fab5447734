"""Helpers for code that is written once for NumPy and CuPy."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""


def namespace(array: object) -> Any:
    """Return `cupy` for a CuPy array and `numpy` for anything else, without importing CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> NDArray[Any]:
    """Return the array in host memory."""
    return np.asarray(array if namespace(array) is np else array.get())
