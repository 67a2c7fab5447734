"""What a user can say about segmentation, and the segmented object that every feature set starts from."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import GpurqaError, check_whole

Background = Literal["auto", "dark", "light"]


@dataclass(slots=True)
class Shape:
    """One image's object. The images are C-contiguous and share one frame, without margin or footer."""

    pixels: Pixels
    """The picture as decoded, grey or in colour."""
    colour: NDArray[np.uint8] | None
    """The picture in 8-bit RGB, unless it is grey, however it was stored."""
    bright: NDArray[np.uint8] | NDArray[np.uint16]
    """Grey values with the object bright. Over `white`, they run from 0 to 1. Marks and shading are gone."""
    white: int
    """The top of the grey range: 2**bits - 1."""
    background: float
    """The background's value in `bright`."""
    mask: NDArray[np.bool_]
    """The object: one 8-connected component, with its holes filled."""
    foreground: NDArray[np.bool_]
    """All that stands out from the background, in any number of pieces, without scale bars and brackets."""
    outline: NDArray[np.int32]
    """The object's N boundary pixels as (x, y), clockwise on screen, starting where `series` starts."""
    series: NDArray[np.float64]
    """The distance from the centroid to each outline pixel, over the largest, which comes first."""
    area: int
    centroid: tuple[float, float]
    """(x, y)."""
    touches_border: bool
    mask_is_exact: bool = True
    """Whether a mask, a threshold or a two-valued image says what is object. If not, `mask` is generous."""
    origin: tuple[int, int] = (0, 0)
    """The (x, y) in the decoded image at which this frame starts. A margin moves it."""
    inverted: bool = False
    """Whether the object is darker than its background, so that `bright` is the picture's negative."""


@dataclass(frozen=True, slots=True)
class Segmentation:
    """How objects are told from the background. The defaults work it out from each image.

    Parameters
    ----------
    background : {"auto", "dark", "light"}
        With "dark", only what is brighter than the background is object; with "light", only what is darker.
    threshold : float, optional
        A grey value in the image's own scale. The object is what lies strictly beyond it.
    footer : int, optional
        Rows to cut from the bottom. By default a footer is detected; 0 says that there is none.
    bit_depth : int, optional
        The bits that a camera fills in images of more than 8. White is 2 ** bit_depth - 1.
    """

    background: Background = "auto"
    threshold: float | None = None
    footer: int | None = None
    bit_depth: int | None = None

    def __post_init__(self) -> None:
        if self.background not in get_args(Background):
            raise GpurqaError(f"background must be auto, dark or light, not {self.background!r}")
        # Plain Python numbers, so that the settings can be stored as JSON.
        if self.threshold is not None:
            if not (_is(self.threshold, Real) and 0 <= self.threshold < math.inf):
                raise GpurqaError(f"threshold must be a grey value of 0 or more, not {self.threshold!r}")
            object.__setattr__(self, "threshold", float(self.threshold))
        if self.footer is not None:
            if not (_is(self.footer, Integral) and self.footer >= 0):
                raise GpurqaError(f"footer must be a whole number of rows, 0 or more, not {self.footer!r}")
            object.__setattr__(self, "footer", int(self.footer))
        if self.bit_depth is not None:
            check_whole("bit_depth", self.bit_depth, 8, 64)
            object.__setattr__(self, "bit_depth", int(self.bit_depth))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
