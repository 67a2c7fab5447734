"""The set `coccolith`: the outline, filled-object and interior features of Brechner & Ade (1998)."""

from collections.abc import Sequence

import numpy as np

from gpurqa._core import gpu
from gpurqa._core.backends import Backend
from gpurqa.features import coccolith_interior, coccolith_shape
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline import Shape
from gpurqa.recurrence import Parameters

_CPU_BLOCK = 24
"""Objects whose samples fit in a core's cache."""
_GPU_BLOCK = 2048


def _measure(shapes: Sequence[Shape], _parameters: Parameters, backend: Backend) -> Measured:
    outer, ellipses = coccolith_shape.measure(shapes)
    xp, size = (gpu.activate(), _GPU_BLOCK) if backend == "cuda" else (np, _CPU_BLOCK)
    inner = [
        coccolith_interior.measure(shapes[block], ellipses.take(block), xp)
        for block in (slice(start, start + size) for start in range(0, len(shapes), size))
    ]
    return Measured(np.hstack([outer, np.vstack(inner)]), {})


MEASURER = Measurer((*coccolith_shape.COLUMNS, *coccolith_interior.COLUMNS), _measure)
