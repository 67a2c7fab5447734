"""Arrays of any type and layout to grey values, colours and masks in a few plain types."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.errors import Status, Unmeasurable

MAX_PIXELS = 100_000_000
_LEAST_RANGE = 100  # levels that a deep image spans at least, once reduced to 8 bits
_BLOCK = 1 << 20  # samples converted at a time, so that no float copy of a whole image is made


class Picture(NamedTuple):
    """An image as unsigned integers, writable and C-contiguous."""

    grey: NDArray[Any]
    """uint8 or uint16."""
    white: int
    """The top of the grey range."""
    gain: float
    """Levels of `grey` to one unit of the image's own scale."""
    colour: NDArray[np.uint8] | None
    """RGB, unless the image is grey, however it was stored."""


def as_image(pixels: ArrayLike, status: Status = Status.UNREADABLE, name: str = "image") -> NDArray[Any]:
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


def as_picture(image: NDArray[Any]) -> Picture:
    """Convert an array that has passed `as_image`."""
    if image.ndim == 2 and image.dtype == np.uint8:
        return Picture(_own(image), 255, 1.0, None)
    alpha = None
    if image.ndim == 3:
        if image.shape[2] % 2 == 0:
            image, alpha = image[..., :-1], image[..., -1]
        if image.shape[2] == 1:
            image = image[..., 0]
    levels, white, gain = _levels(image)
    grey = levels if levels.ndim == 2 else cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)
    colour: NDArray[Any] | None = None
    if alpha is not None and alpha.min() != alpha.max():
        grey = _flatten(grey, white, alpha)
    elif levels.ndim == 3 and cv2.norm(levels, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), cv2.NORM_INF):
        colour = levels if white == 255 else cv2.convertScaleAbs(levels, alpha=255 / white)
    return Picture(grey, white, gain, colour)


def eight_bit(picture: Picture) -> NDArray[np.uint8]:
    """Give the grey values in the 8 bits that segmentation works in, with a narrow deep range stretched."""
    grey, white = picture.grey, picture.white
    if white == 255:
        return grey
    low, high = cv2.minMaxLoc(grey)[:2]
    if np.count_nonzero(grey == int(low)) + np.count_nonzero(grey == int(high)) >= grey.size:
        return (grey > low).view(np.uint8) * np.uint8(255)  # two values stay two
    usual = cv2.minMaxLoc(cv2.medianBlur(grey, 3))[:2]
    if 0 < 8 * (usual[1] - usual[0]) < high - low:  # hot pixels would set the range
        low, high = usual
    gain = min(max(255 / white, _LEAST_RANGE / (high - low)), 1)
    room = white - (high - low)
    offset = (255 - (high - low) * gain) * (low / room if room else 0) - low * gain
    reduced: NDArray[Any] = cv2.addWeighted(grey, gain, grey, 0, offset, dtype=cv2.CV_8U)
    return reduced


def _own(image: NDArray[Any]) -> NDArray[Any]:
    """Copy an array that would cost Numba a second signature."""
    return image if image.flags.carray else image.copy()


def _levels(image: NDArray[Any]) -> tuple[NDArray[Any], int, float]:
    """Give an image as uint8 or uint16, with its white and its gain."""
    if image.dtype == np.uint8:
        return _own(image), 255, 1.0
    if image.dtype == bool:
        return _scaled(image, 255, 255), 255, 255.0
    low, high = float(image.min()), float(image.max())
    # Filters overshoot 0 and 1 a little. Floats far above 1 are counts that were never divided.
    fractions = image.dtype.kind == "f" and high < 2
    if low < (-0.5 if fractions else -0.5 * high):
        raise Unmeasurable(Status.UNREADABLE, f"the image holds negative grey values, down to {low:g}")
    if fractions:
        top, step = 1.0, 1 / 255
    else:
        bits = max(8, int(high).bit_length())
        top, step = 2.0 ** (bits + bits % 2) - 1, 257
    if top == 255:
        return _scaled(image, 1, 255), 255, 1.0
    if high < 256 * step and _are_multiples(image, step):  # 8-bit data in a wider type
        return _scaled(image, 1 / step, 255), 255, 1 / step
    white = 65535 if fractions else min(int(top), 65535)
    if image.dtype == np.uint16:
        return _own(image), white, 1.0
    return _scaled(image, white / top, white), white, white / top


def _blocks(image: NDArray[Any]) -> list[slice]:
    rows = max(1, _BLOCK // image[0].size)
    return [slice(top, top + rows) for top in range(0, len(image), rows)]


def _are_multiples(image: NDArray[Any], step: float) -> bool:
    steps = (image[rows].astype(np.float64) / step for rows in _blocks(image))
    return all(np.abs(block - np.rint(block)).max() < 1e-3 for block in steps)


def _scaled(image: NDArray[Any], gain: float, white: int) -> NDArray[Any]:
    result = np.empty(image.shape, np.min_scalar_type(white))
    for rows in _blocks(image):
        result[rows] = np.rint(image[rows].astype(np.float64) * gain).clip(0, white)
    return result


def _flatten(grey: NDArray[Any], white: int, alpha: NDArray[Any]) -> NDArray[Any]:
    """Lay a partly transparent image on a plain ground."""
    opacity = _scaled(alpha, 255 / float(alpha.max()), 255)
    ground = white if cv2.mean(grey, opacity)[0] < white / 2 else 0  # whichever shows the object better
    flat = np.empty_like(grey)
    for rows in _blocks(grey):
        flat[rows] = np.rint(ground + (grey[rows].astype(np.float64) - ground) * opacity[rows] / 255)
    return flat
