"""A frame's pixels in 8 bits, and each object's own picture and area."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Floats, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import MIN_FAINT, bands, contrast_of_pixel
from gpurqa.detection.frames.grouping import Grouped
from gpurqa.detection.frames.labelling import Integers
from gpurqa.detection.frames.lighting import WHITE, Lighting, Singles, light_of_pixel
from gpurqa.outline import as_image, as_picture, bits_needed

MARGIN = 8
"""The pixels of background round an object, where the frame has them."""
EDGE_SHARE = 0.2
"""A pixel counts towards an object's area if it has this much of the object's mean contrast."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_eight_bit(pixels: Pixels, bit_depth: int | None) -> Bytes:
    """Give a frame as grey or RGB bytes, without any alpha. A deep one is converted a band at a time."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    if pixels.dtype == np.uint8:
        return np.require(pixels, requirements=["C", "W"])
    reduced = np.empty(pixels.shape, np.uint8)
    # Channels lie side by side, so that each is converted as grey is.
    wide, reduced_wide = pixels.reshape(len(pixels), -1), reduced.reshape(len(pixels), -1)
    parts = list(bands(*wide.shape))
    bits = [bits_needed(as_image(wide[rows])) for rows in parts]
    bit_depth = bit_depth or max(filter(None, bits), default=None)
    for rows, own_bits in zip(parts, bits, strict=True):
        if bit_depth and not own_bits and any(bits):  # a black band among counts that are stored as floats
            reduced_wide[rows] = 0
        else:
            picture = as_picture(wide[rows], bit_depth)
            reduced_wide[rows] = cv2.convertScaleAbs(picture.grey, alpha=255 / picture.white)
    return reduced


def cut_vignette(pixels: Bytes, lighting: Lighting, objects: Grouped, index: int) -> Bytes:
    """Cut an object out, with its lighting evened, and everything else in its box made background."""
    channels = pixels if pixels.ndim == 3 else pixels[..., None]
    vignette = _even_out(channels, *lighting, objects.runs_of(index))
    return vignette if pixels.ndim == 3 else vignette[..., 0]


@inner
def _tints(box: Bytes) -> Singles:
    """Give each channel of the background round an object, over its grey value."""
    height, width, channels = box.shape
    if channels == 1:
        return np.ones(1, np.float32)
    counts = np.zeros((channels, 256), np.int32)
    for y in range(height):
        for x in range(0, width, 1 if y in (0, height - 1) else max(width - 1, 1)):
            for channel in range(channels):
                counts[channel, box[y, x, channel]] += 1
    medians, grey = np.zeros(channels, np.float32), np.float32(0)
    for channel in range(channels):
        to_pass, level = counts[channel].sum() // 2, 0
        while to_pass >= 0:
            to_pass -= counts[channel, level]
            level += 1
        medians[channel] = level  # This is one above the median, so that black has a tint too.
        grey += _LUMA[channel] * medians[channel]
    for channel in range(channels):
        medians[channel] /= grey
    return medians


@jit
def _even_out(
    channels: Bytes,
    profiles: Singles,
    above: Indices,
    weights: Singles,
    gains: Singles,
    is_dark_field: bool,
    runs: Integers,
) -> Bytes:
    height, width, depth = channels.shape
    top, bottom = max(runs[0, 0] - MARGIN, 0), min(runs[-1, 0] + 1 + MARGIN, height)
    left, right = max(runs[:, 1].min() - MARGIN, 0), min(runs[:, 2].max() + MARGIN, width)
    tints = _tints(channels[top:bottom, left:right])
    vignette = np.full((bottom - top, right - left, depth), 0 if is_dark_field else 255, np.uint8)
    for run in range(len(runs)):
        y, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        first, second, weight, gain = profiles[above[y]], profiles[above[y] + 1], weights[y], gains[y]
        values, row = channels[y], vignette[y - top]
        for channel in range(depth):
            for column in range(start, stop):
                x = np.uint64(column)
                light = light_of_pixel(first[x], second[x], weight, gain) * tints[channel]
                contrast = contrast_of_pixel(np.float32(values[x, channel]), light, is_dark_field)
                level = int(min(max(contrast, 0), WHITE) + 0.5)
                row[np.uint64(column - left), channel] = level if is_dark_field else 255 - level
    return vignette


def true_areas(grey: Bytes, lighting: Lighting, objects: Grouped) -> Floats:
    """Count each object's pixels that stand out by themselves, and not only beside a dense neighbour."""
    limits = np.maximum(EDGE_SHARE * objects.regions.contrast / objects.regions.area, MIN_FAINT)
    return _count_beyond(grey, *lighting, objects.runs, objects.firsts, limits.astype(np.float32))


@jit
def _count_beyond(
    grey: Bytes,
    profiles: Singles,
    above: Indices,
    weights: Singles,
    gains: Singles,
    is_dark_field: bool,
    runs: Integers,
    firsts: Indices,
    limits: Singles,
) -> Floats:
    areas = np.zeros(len(limits))
    for index in range(len(limits)):
        count = 0
        for run in range(firsts[index], firsts[index + 1]):
            y, limit = runs[run, 0], limits[index]
            first, second, weight, gain = profiles[above[y]], profiles[above[y] + 1], weights[y], gains[y]
            for column in range(runs[run, 1], runs[run, 2]):
                x = np.uint64(column)
                light = light_of_pixel(first[x], second[x], weight, gain)
                count += contrast_of_pixel(np.float32(grey[y, x]), light, is_dark_field) > limit
        areas[index] = count
    return areas
