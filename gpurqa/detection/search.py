"""The search of one field for all its objects."""

from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import MAX_PIXELS, Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, check_whole
from gpurqa.detection.background import find_background
from gpurqa.detection.candidates import find_candidates
from gpurqa.detection.ellipses import find_ellipses
from gpurqa.detection.found import Floats, Found
from gpurqa.detection.lettering import without_lettering
from gpurqa.detection.straight import trace_straight
from gpurqa.outline import above_data_bar, as_image, as_picture

MIN_SIZE = 16
MAX_SIDE = 32_000  # OpenCV interpolates in no larger image


@dataclass(frozen=True)
class Search:
    """What to look for. `detect` describes each setting."""

    min_size: float = MIN_SIZE
    max_size: float | None = None
    background: str = "dark"
    footer: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.min_size, Real) or not MIN_SIZE <= self.min_size < np.inf:
            raise GpurqaError(f"min_size={self.min_size!r} must be at least {MIN_SIZE} pixels")
        if self.max_size is not None and not (
            isinstance(self.max_size, Real) and self.min_size < self.max_size < np.inf
        ):
            raise GpurqaError(f"max_size={self.max_size!r} must be more than min_size={self.min_size!r}")
        if self.background not in ("dark", "light"):
            raise GpurqaError(f"background={self.background!r} must be 'dark' or 'light'")
        check_whole("footer", self.footer or 0, 0)


@dataclass(frozen=True)
class Scene:
    """A field without its data bar, and its objects from the top down."""

    pixels: Pixels
    """Grey in 8 or 16 bits, or RGB in 8."""
    is_background: NDArray[np.bool_]
    objects: list[Found]


def search_field(pixels: ArrayLike, search: Search) -> Scene:
    """Find a field's objects, or raise `Unmeasurable` if it is not an image within the limits."""
    picture = as_picture(as_image(pixels))
    if max(picture.grey.shape) > MAX_SIDE or picture.grey.size > MAX_PIXELS:
        limit = f"{MAX_SIDE:,} pixels a side or {MAX_PIXELS:,} in all"
        raise Unmeasurable(Status.TOO_LARGE, f"the limit for a field is {limit}")
    rows = above_data_bar(picture.grey) if search.footer is None else len(picture.grey) - search.footer
    if rows <= 0:
        raise Unmeasurable(Status.BLANK, f"a footer of {search.footer} rows leaves nothing of the field")
    grey = picture.grey[:rows]
    shown = grey if picture.colour is None else picture.colour[:rows]
    if min(grey.shape) < search.min_size / 2:
        return Scene(shown, np.ones(grey.shape, bool), [])

    field = _levelled(grey, search.background)
    candidates = find_candidates(field, search.min_size)
    background = find_background(field)
    ellipses = find_ellipses(field, candidates["ellipse"])
    objects = ellipses + trace_straight(field, background, candidates, ellipses)
    objects = [found for found in objects if search.min_size <= found.length <= (search.max_size or np.inf)]
    objects = without_lettering(objects, grey, search.background)
    objects.sort(key=lambda found: float(found.outline.imag.mean()))
    return Scene(shown, background.is_bare, objects)


def _levelled(grey: Pixels, background: str) -> Floats:
    """Scale a field to about 0 to 1, with its background dark, whatever its hot pixels."""
    low, high = cv2.minMaxLoc(cv2.medianBlur(grey, 3))[:2]
    field = (grey.astype(np.float32).clip(low, high) - np.float32(low)) / np.float32(max(high - low, 16))
    return np.asarray(field if background == "dark" else 1 - field, np.float32)
