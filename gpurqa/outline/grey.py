"""Arrays of any type and layout to grey values, colours and masks in a few plain types."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import MAX_PIXELS, Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.outline.image_stats import border, median

_WIDENING, _FEW_VALUES = 257, 3
_MIN_COUNT = 2  # floats that reach this are counts that were never divided
_OVERSHOOT = 0.1  # of an image's range: so far may a filter carry values past black or white
_MIN_VALUE = -(2**16)  # anything lower stands for missing data
_HOT_RANGE = 8  # times the range of all other pixels
_HALF_OPAQUE = 128
_FADED = 9 / 255  # of white: an edge this near to the tone behind it is that tone's own noise
_HOT_PIXELS = 16  # so many may lie far above white, where they are clipped
_MIN_RANGE = 100  # levels that a deep image spans at least, once reduced to 8 bits
_BLOCK = 1 << 20  # samples converted at a time, so that no float copy of a whole image is made


class Picture(NamedTuple):
    """An image as unsigned integers, writable and C-contiguous."""

    grey: Pixels
    """uint8 or uint16."""
    white: int
    """The top of the grey range."""
    gain: float
    """Levels of `grey` to one unit of the image's own scale."""
    colour: NDArray[np.uint8] | None
    """RGB, unless the image is grey, however it was stored."""
    black: float = 0.0
    """The value, in the image's own scale, that is 0 in `grey`."""
    cut_out: NDArray[np.uint8] | None = None
    """1 on what is opaque, if the background is transparent."""

    def changed(self, change: Callable[[Pixels], Pixels]) -> "Picture":
        """Change all of the picture's images alike."""
        colour, cut_out = (None if each is None else change(each) for each in (self.colour, self.cut_out))
        return self._replace(grey=change(self.grey), colour=colour, cut_out=cut_out)


def as_image(pixels: ArrayLike, status: Status = Status.UNREADABLE, name: str = "image") -> Pixels:
    """Check that an array is an image within the limits."""
    try:
        image = np.asarray(pixels)
    except ValueError as error:
        raise Unmeasurable(status, f"the {name} is not an array: {error}") from None
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)) or image.size == 0:
        raise Unmeasurable(
            status, f"the {name} has shape {image.shape}, not (height, width[, 1 to 4 channels])"
        )
    if image.dtype.kind not in "buif":
        raise Unmeasurable(status, f"the {name} holds {image.dtype} values, not real numbers")
    height, width = image.shape[:2]
    if height * width > MAX_PIXELS:
        raise Unmeasurable(
            Status.TOO_LARGE, f"the {name} has {width} x {height} pixels, more than {MAX_PIXELS:,}"
        )
    if image.dtype.kind == "f" and not np.isfinite([image.min(), image.max()]).all():
        raise Unmeasurable(status, f"the {name} holds NaN or infinity")
    return image


def as_mask(mask: ArrayLike) -> NDArray[np.uint8]:
    """Give a fresh image that is 1 wherever the mask is neither zero nor transparent."""
    image = as_image(mask, Status.BAD_MASK, "mask")
    if image.ndim == 2:
        held = image != 0
    elif image.shape[2] % 2:
        held = image.any(axis=2)
    else:
        alpha, held = image[..., -1], image[..., :-1].any(axis=2)
        if alpha.any() and not alpha.all():  # paint of any colour, even black, on a transparent sheet
            held = (held & (alpha != 0)) if held.any() else alpha != 0
    return np.ascontiguousarray(held).view(np.uint8)


def bits_needed(image: Pixels) -> int | None:
    """Give the even number of bits that an image's values fill, or None if its type says what is white."""
    if image.dtype in (np.uint8, bool):
        return None
    high = float((image[..., :-1] if image.shape[2:] in ((2,), (4,)) else image).max())
    if image.dtype.kind == "f" and not _MIN_COUNT <= high < np.inf:
        return None
    # Widening 8 bits to 16 multiplies by 257, and no camera gives only multiples of that.
    if high % _WIDENING == 0 and _are_multiples(image, _WIDENING) and _has_many_values(image):
        return 16
    bits = min(max(8, int(high).bit_length()), 64)
    return bits + bits % 2


def as_picture(image: Pixels, bit_depth: int | None = None) -> Picture:
    """Convert an array that has passed `as_image`. The default `bit_depth` is what this image needs."""
    if image.ndim == 2 and image.dtype == np.uint8:
        return Picture(_own(image), 255, 1.0, None)
    alpha = None
    if image.ndim == 3:
        if image.shape[2] % 2 == 0:
            image, alpha = image[..., :-1], image[..., -1]
        if image.shape[2] == 1:
            image = image[..., 0]
    levels, white, gain, black = _levels(image, bit_depth)
    grey = levels if levels.ndim == 2 else cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)
    if alpha is not None and alpha.min() != alpha.max():
        opacity = _scaled(alpha, 255 / float(alpha.max()), 255)
        if not _is_keyed(grey, white, opacity):
            return Picture(_flatten(grey, white, opacity), white, gain, None, black, _cut_out(opacity))
    colour: Pixels | None = None
    if levels.ndim == 3 and _has_colour(levels, grey):
        colour = levels if white == 255 else cv2.convertScaleAbs(levels, alpha=255 / white)
    return Picture(grey, white, gain, colour, black)


def eight_bit(picture: Picture) -> NDArray[np.uint8]:
    """Give the grey values in the 8 bits that segmentation works in, with a narrow deep range stretched."""
    grey, white = picture.grey, picture.white
    if white == 255:
        return grey
    low, high = cv2.minMaxLoc(grey)[:2]
    if np.count_nonzero(grey == int(low)) + np.count_nonzero(grey == int(high)) >= grey.size:
        return (grey > low).view(np.uint8) * np.uint8(255)  # two values stay two
    usual = cv2.minMaxLoc(cv2.medianBlur(grey, 3))[:2]
    if 0 < _HOT_RANGE * (usual[1] - usual[0]) < high - low:  # hot pixels would set the range
        low, high = usual
    gain = min(max(255 / white, _MIN_RANGE / (high - low)), 1)
    room = white - (high - low)
    offset = (255 - (high - low) * gain) * (low / room if room else 0) - low * gain
    reduced: Pixels = cv2.addWeighted(grey, gain, grey, 0, offset, dtype=cv2.CV_8U)
    return reduced


def _has_colour(rgb: Pixels, grey: Pixels) -> bool:
    """Tell whether any pixel is not grey. The middle row usually settles that."""
    middle = slice(len(grey) // 2, len(grey) // 2 + 1)
    return any(
        cv2.norm(rgb[rows], cv2.cvtColor(grey[rows], cv2.COLOR_GRAY2RGB), cv2.NORM_INF)
        for rows in (middle, slice(None))
    )


def _own(image: Pixels) -> Pixels:
    """Copy an array that would cost Numba a second signature."""
    return image if image.flags.carray else image.copy()


def _levels(image: Pixels, bit_depth: int | None) -> tuple[Pixels, int, float, float]:
    """Give an image as uint8 or uint16, with its white, its gain and its black."""
    if image.dtype == np.uint8:
        return _own(image), 255, 1.0, 0.0
    if image.dtype == bool:
        return _scaled(image, 255, 255), 255, 255.0, 0.0
    low, high, needed = float(image.min()), float(image.max()), bits_needed(image)
    if low < _MIN_VALUE:
        raise Unmeasurable(Status.UNREADABLE, f"the image holds negative grey values, down to {low:g}")
    top = 2.0 ** (bit_depth or needed) - 1 if needed else 1.0
    if high > 2 * top and np.count_nonzero(image > 2 * top) > _HOT_PIXELS:
        raise GpurqaError(
            f"an image has grey values up to {high:g}, and white is {top:g} at bit_depth={bit_depth}. "
            "Extract, and train any model, with the camera's `bit_depth=`"
        )
    # Counts above white are saturated, whereas other floats there have only been shifted or scaled.
    black, span = _window(low, min(high, top) if needed else high, top)
    if span == 255 and (image.dtype.kind != "f" or _are_multiples(image, 1)):
        return _scaled(image, 1, 255, black), 255, 1.0, black
    if span in (1, 65535) and not black and high <= top and _are_multiples(image, top / 255):
        return _scaled(image, 255 / top, 255), 255, 255 / top, 0.0  # 8-bit data in a wider type
    white = min(int(top), 65535) if top > 255 else 65535
    if image.dtype == np.uint16 and high <= top == white:
        return _own(image), white, 1.0, 0.0
    return _scaled(image, white / span, white, black), white, white / span, black


def _window(low: float, high: float, top: float) -> tuple[float, float]:
    """Give the black and the range that hold some values: 0 and `top`, moved and widened only as needed."""
    slack = _OVERSHOOT * (high - low)
    if low >= -slack and high <= top + slack:
        return 0.0, top
    span = max(top, high - low)
    return (low if low < 0 else high - span), span


def _blocks(image: Pixels) -> list[slice]:
    rows = max(1, _BLOCK // image[0].size)
    return [slice(top, top + rows) for top in range(0, len(image), rows)]


def _has_many_values(image: Pixels) -> bool:
    seen = accumulate((np.unique(image[rows]) for rows in _blocks(image)), np.union1d)
    return any(len(values) > _FEW_VALUES for values in seen)


def _are_multiples(image: Pixels, step: float) -> bool:
    steps = (image[rows].astype(np.float64) / step for rows in _blocks(image))
    return all(np.abs(block - np.rint(block)).max() < 1e-3 for block in steps)


def _scaled(image: Pixels, gain: float, white: int, black: float = 0.0) -> Pixels:
    result = np.empty(image.shape, np.min_scalar_type(white))
    for rows in _blocks(image):
        result[rows] = np.rint((image[rows].astype(np.float64) - black) * gain).clip(0, white)
    return result


def _is_keyed(grey: Pixels, white: int, opacity: Pixels) -> bool:
    """Tell whether one tone of a whole picture was declared transparent, so that the rest fades into it."""
    clear = (opacity == 0).view(np.uint8)
    tone, highest = cv2.minMaxLoc(grey, clear)[:2]
    if tone != highest or not clear.any() or (grey[opacity > 0] == tone).any():
        return False
    edge = grey[cv2.dilate(clear, np.ones((3, 3), np.uint8)) > clear]
    return median(np.abs(edge - np.float32(tone))) <= _FADED * white


def _cut_out(opacity: Pixels) -> NDArray[np.uint8] | None:
    """Mark what is opaque, unless the background is opaque too, or the object is mostly see-through."""
    opaque: Pixels = (opacity >= _HALF_OPAQUE).view(np.uint8)
    is_solid = 2 * np.count_nonzero(opacity == 255) > np.count_nonzero(opacity)
    return opaque if is_solid and not median(border(opaque)) else None


def _flatten(grey: Pixels, white: int, opacity: Pixels) -> Pixels:
    """Lay a partly transparent image on a plain background."""
    background = white if cv2.mean(grey, opacity)[0] < white / 2 else 0  # whichever shows the object better
    flat = np.empty_like(grey)
    for rows in _blocks(grey):
        flat[rows] = np.rint(background + (grey[rows].astype(np.float64) - background) * opacity[rows] / 255)
    return flat
