"""A segmented object: what every feature set starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Shape:
    """One image's object. The images are C-contiguous and share one frame: the picture less its footer."""

    pixels: NDArray[Any]
    """The picture as decoded, grey or in colour."""
    colour: NDArray[np.uint8] | None
    """The picture in 8-bit RGB, unless it is grey, however it was stored."""
    bright: NDArray[np.uint8] | NDArray[np.uint16]
    """Grey values with the object bright. Over `white`, they run from 0 to 1. Marks are painted out."""
    white: int
    """The top of the grey range: 2**bits - 1."""
    ground: float
    """The ground's value in `bright`."""
    mask: NDArray[np.bool_]
    """The object: one 8-connected component, with its holes filled."""
    foreground: NDArray[np.bool_]
    """All that stands out from the ground, in any number of pieces, without scale bars and brackets."""
    outline: NDArray[np.int32]
    """The object's N boundary pixels as (x, y), clockwise on screen, starting where `series` starts."""
    series: NDArray[np.float64]
    """The distance from the centroid to each outline pixel, over the largest, which comes first."""
    area: int
    centroid: tuple[float, float]
    """(x, y)."""
    touches_border: bool
