"""The search of one field for all its objects."""

from dataclasses import dataclass
from numbers import Real

import cv2
import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import MAX_PIXELS, Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, check_whole
from gpurqa.detection.edges import Edges
from gpurqa.detection.ellipses import find_ellipses
from gpurqa.detection.found import Floats, Found, as_contour, paint
from gpurqa.detection.hammers import find_hammers
from gpurqa.detection.plates import find_plates
from gpurqa.outline import above_data_bar, as_image, as_picture

MIN_SIZE = 16
MAX_SIDE = 32_000  # OpenCV interpolates in no larger image
_FINE_SIZE = 36  # the pixels that the smallest object spans at the scale on which outlines are traced

_CELLS = 96  # samples along the field's longer side


@dataclass(frozen=True)
class Search:
    """What to look for. `detect` describes each setting."""

    min_size: float = 36
    max_size: float = 400
    background: str = "dark"
    footer: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = (self.min_size, self.max_size)
        if not all(isinstance(size, Real) for size in sizes) or not MIN_SIZE <= sizes[0] < sizes[1] < np.inf:
            raise GpurqaError(
                f"min_size={self.min_size!r} must be at least {MIN_SIZE} pixels, and less than "
                f"max_size={self.max_size!r}"
            )
        if self.background not in ("dark", "light"):
            raise GpurqaError(f"background={self.background!r} must be 'dark' or 'light'")
        check_whole("seed", self.seed, 0)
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
    zoom = max(_FINE_SIZE / search.min_size, 1)
    if zoom * max(picture.grey.shape) > MAX_SIDE or zoom**2 * picture.grey.size > MAX_PIXELS:
        limit = f"{MAX_SIDE / zoom:,.0f} pixels a side or {MAX_PIXELS / zoom**2:,.0f} in all"
        raise Unmeasurable(Status.TOO_LARGE, f"with min_size={search.min_size:g}, the limit is {limit}")
    rows = above_data_bar(picture.grey) if search.footer is None else len(picture.grey) - search.footer
    if rows <= 0:
        raise Unmeasurable(Status.BLANK, f"a footer of {search.footer} rows leaves nothing of the field")
    grey = picture.grey[:rows]
    shown = grey if picture.colour is None else picture.colour[:rows]
    if min(grey.shape) < search.min_size / 2:
        return Scene(shown, np.ones(grey.shape, bool), [])

    field = _levelled(grey, search.background)
    fine = Edges(field, search.min_size / _FINE_SIZE)
    objects = find_ellipses(field, fine, search.min_size, np.random.default_rng(search.seed))
    background, particles = find_background(fine.grey)
    is_background = cv2.resize(particles, grey.shape[::-1], interpolation=cv2.INTER_NEAREST) == 0
    for ellipse in (found for found in objects if not _may_be_a_head(found)):
        outline = fine.from_field(ellipse.outline)
        paint(particles, outline + 1.5 * np.exp(1j * np.angle(outline - outline.mean())), 0)
    straight = find_hammers(fine, background, particles, search.max_size) + find_plates(
        fine, particles, search.min_size
    )
    straight += filter(_may_be_a_head, objects)
    objects = [found for found in objects if not _may_be_a_head(found)] + _apart(straight, grey.shape)
    objects = [found for found in objects if search.min_size <= _length(found) <= search.max_size]
    return Scene(shown, is_background, sorted(objects, key=lambda found: float(found.outline.imag.mean())))


def _levelled(grey: Pixels, background: str) -> Floats:
    """Scale a field to about 0 to 1, with its background dark, whatever its hot pixels."""
    low, high = cv2.minMaxLoc(cv2.medianBlur(grey, 3))[:2]
    field = (grey.astype(np.float32).clip(low, high) - np.float32(low)) / np.float32(max(high - low, 16))
    return np.asarray(field if background == "dark" else 1 - field, np.float32)


def _length(found: Found) -> float:
    return 2 * cv2.minEnclosingCircle(as_contour(found.outline))[1]


def _may_be_a_head(found: Found) -> bool:
    """Tell whether an ellipse is as narrow as the disc of a hammer that lies on its side."""
    minor, major = sorted(cv2.minAreaRect(as_contour(found.outline))[1])
    return major > 1.75 * minor


def _apart(objects: list[Found], shape: tuple[int, ...]) -> list[Found]:
    """Keep the best of those that cover one another: the one with most outline on an edge."""
    taken = np.zeros(shape, np.uint8)
    kept = []
    for found in sorted(objects, key=lambda found: -found.seen * _length(found)):
        x, y, width, height = cv2.boundingRect(as_contour(found.outline))
        x, y = max(x, 0), max(y, 0)
        window = taken[y : y + height, x : x + width]
        own = np.zeros_like(window)
        if own.size:
            paint(own, found.outline - complex(x, y), 1)
        if np.count_nonzero(own & window) < 0.3 * np.count_nonzero(own):
            window |= own
            kept.append(found)
    return kept


def find_background(grey: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """Give the background's slowly changing grey across a smoothed field, and a mask of particles."""
    stride = max(1, max(grey.shape) // _CELLS)
    cells = grey[stride // 2 :: stride, stride // 2 :: stride] if min(grey.shape) > stride else grey
    level = scipy.ndimage.percentile_filter(cells, 25, size=_CELLS // 5, mode="reflect")
    for _ in range(4):
        spread = max(2.5 * float(np.percentile(abs(cells - level), 30)), 1e-3)
        is_background = (abs(cells - level) < 3 * spread).astype(np.float32) + np.float32(1e-5)
        total, weight = (
            cv2.GaussianBlur(each, (0, 0), _CELLS / 24) for each in (cells * is_background, is_background)
        )
        level = total / weight
    height = cells - level
    raised = height[height > 5 * spread]
    least = max(4 * spread, 0.3 * float(np.median(raised)) if len(raised) else np.inf)
    background = np.asarray(cv2.resize(level, grey.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
    return background, (grey > background + np.float32(least)).view(np.uint8)
