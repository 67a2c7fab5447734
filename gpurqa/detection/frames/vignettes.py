"""A frame's pixels in 8 bits, and each object's own picture."""

import mmap

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import bands, contrast_of_pixel
from gpurqa.detection.frames.grain import without_grain
from gpurqa.detection.frames.labelling import Integers
from gpurqa.detection.frames.lighting import MIN_LIGHT, WHITE, Lighting, light_of_pixel
from gpurqa.detection.frames.sampling import Singles, median_of
from gpurqa.outline import Box, as_image, as_picture, bits_needed

MARGIN = 8
"""The pixels of background round an object, where the frame has them."""
MAX_BRIGHTEST = 2
"""Nothing in a bright field is so many times as bright as its median."""
_SPARSE = 997  # Every so many values give that median.
_RGB = 3
_TINT_SAMPLES = 8  # along each side of a box

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_eight_bit(pixels: Pixels, bit_depth: int | None) -> Bytes:
    """Give a frame as grey or RGB bytes, without any alpha. A deep one is converted a band at a time."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    if pixels.dtype == np.uint8:
        return np.require(pixels, requirements=["C", "W"])
    reduced, parts = np.empty(pixels.shape, np.uint8), list(bands(len(pixels), pixels[0].size))

    def wide(rows: slice) -> Pixels:
        """Lay channels side by side, so that each is converted as grey is."""
        _release(pixels)
        return pixels[rows].reshape(rows.stop - rows.start, -1)

    bits = [bits_needed(as_image(wide(rows))) for rows in parts]
    bit_depth = bit_depth or max(filter(None, bits), default=None)
    gain = 1
    if bit_depth and any(bits):
        # A hot pixel has no bright neighbour below it.
        brightest = max(np.minimum(band[:-1], band[1:]).max(initial=0) for band in map(wide, parts))
        usual = median_of(wide(parts[len(parts) // 2]).ravel()[::_SPARSE])
        gain = _exposure_gain(float(brightest), usual, bit_depth)
    for rows, own_bits in zip(parts, bits, strict=True):
        if bit_depth and not own_bits and any(bits):  # a black band among counts that are stored as floats
            reduced[rows] = 0
        else:
            picture = as_picture(wide(rows), bit_depth)
            levels = cv2.convertScaleAbs(picture.grey, alpha=gain * 255 / picture.white)
            reduced[rows] = levels.reshape(-1, *pixels.shape[1:])
    return reduced


def _exposure_gain(brightest: float, usual: float, bit_depth: int) -> int:
    """Give the factor that spreads a dim bright field over enough levels. A dark field keeps its levels."""
    is_bright_field = 0 < brightest < MAX_BRIGHTEST * usual
    return max(int(2**bit_depth / (2 * brightest)), 1) if is_bright_field else 1


def _release(pixels: Pixels) -> None:
    """Give back the memory of what has been read of a frame that is mapped from a file."""
    owner = pixels
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # A private mapping would lose its changes.
    if (
        isinstance(owner.base, mmap.mmap)
        and getattr(owner, "mode", "c") != "c"
        and hasattr(mmap, "MADV_DONTNEED")
    ):
        owner.base.madvise(mmap.MADV_DONTNEED)


def cut_vignette(pixels: Bytes, lighting: Lighting, runs: Integers) -> Bytes:
    """Cut an object out, with its lighting evened, and everything else in its box made background."""
    if pixels.ndim == 2:
        return _even_out(pixels, 1, *lighting, runs)
    vignette = _even_out(pixels.reshape(len(pixels), -1), _RGB, *lighting, runs)
    return vignette.reshape(len(vignette), -1, _RGB)


def cut_grainy_vignette(pixels: Bytes, lighting: Lighting, runs: Integers, box: Box, grain: float) -> Bytes:
    """Cut an object out of a noisy frame, given its box and the noise in grey levels."""
    box = box.grown(MARGIN)  # Slices end with the frame.
    lighting = lighting.within(box)
    light = np.maximum(lighting.at(slice(None)), MIN_LIGHT)
    part = pixels[box.slices]
    cleaned = (
        ~without_grain(~part, light, grain) if lighting.is_dark_field else without_grain(part, light, grain)
    )
    return cut_vignette(cleaned, lighting, runs - np.array([box.top, box.left, box.left], np.int32))


@inner
def _tints(box: Bytes) -> tuple[np.float32, np.float32, np.float32]:
    """Give the red, green and blue of the background round an object, over its grey value."""
    height, width = box.shape[0], box.shape[1] // _RGB
    border = np.empty((_RGB, 4 * _TINT_SAMPLES), np.uint8)
    for step in range(_TINT_SAMPLES):
        y, x = step * height // _TINT_SAMPLES, step * width // _TINT_SAMPLES
        sides = (0, x), (y, width - 1), (height - 1, width - 1 - x), (height - 1 - y, 0)
        for side, (row, column) in enumerate(sides):
            for channel in range(_RGB):
                border[channel, 4 * step + side] = box[row, _RGB * column + channel]
    # One is added to each, so that black has a tint too.
    red, green, blue = _median(border[0]) + 1, _median(border[1]) + 1, _median(border[2]) + 1
    grey = _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue
    return np.float32(red / grey), np.float32(green / grey), np.float32(blue / grey)


@inner
def _median(values: Bytes) -> int:
    median = 0
    for bit in range(7, -1, -1):
        trial, below = np.uint8(median | 1 << bit), np.uint8(0)
        for at in range(len(values)):
            below = np.uint8(below + (values[at] < trial))
        median |= int(below <= len(values) // 2) << bit
    return median


@jit
def _even_out(
    wide: Bytes,
    depth: int,
    profiles: Singles,
    above: Indices,
    weights: Singles,
    gains: Singles,
    is_dark_field: bool,
    runs: Integers,
) -> Bytes:
    """Cut from a frame whose `depth` channels lie side by side."""
    height, width = len(wide), wide.shape[1] // depth
    top, bottom = max(runs[0, 0] - MARGIN, 0), min(runs[-1, 0] + 1 + MARGIN, height)
    left, right = width, 0
    for run in range(len(runs)):
        left, right = min(left, max(runs[run, 1] - MARGIN, 0)), max(right, min(runs[run, 2] + MARGIN, width))
    one = np.float32(1)
    tints = _tints(wide[top:bottom, depth * left : depth * right]) if depth == _RGB else (one, one, one)
    vignette = np.full((bottom - top, depth * (right - left)), 0 if is_dark_field else 255, np.uint8)
    for run in range(len(runs)):
        y, start, stop = np.uint64(runs[run, 0]), np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        first, weight, gain, row = np.uint64(above[y]), weights[y], gains[y], np.uint64(runs[run, 0] - top)
        second = first + np.uint64(1)
        if depth == 1:
            for x in range(start, stop):
                light = light_of_pixel(profiles[first, x], profiles[second, x], weight, gain)
                vignette[row, x - np.uint64(left)] = _evened(wide[y, x], light, one, is_dark_field)
        else:
            for x in range(start, stop):
                light = light_of_pixel(profiles[first, x], profiles[second, x], weight, gain)
                for channel in range(_RGB):
                    at = np.uint64(_RGB) * x + np.uint64(channel)
                    level = _evened(wide[y, at], light, tints[channel], is_dark_field)
                    vignette[row, at - np.uint64(_RGB * left)] = level
    return vignette


@inner
def _evened(value: np.uint8, light: np.float32, tint: np.float32, is_dark_field: bool) -> np.uint8:
    """Give a pixel's level in one channel, on black or on white."""
    light = WHITE - (WHITE - light) * tint if is_dark_field else light * tint
    contrast = contrast_of_pixel(np.float32(value), light, is_dark_field)
    level = np.int32(min(max(contrast + np.float32(0.5), np.float32(0)), WHITE))
    return np.uint8(level if is_dark_field else 255 - level)
