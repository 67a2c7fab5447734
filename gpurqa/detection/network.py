"""A small convolutional network that marks the centres of coccoliths of one range of sizes, and their shapes.

`benchmarks/train_detector.py` trains it on drawn fields, and writes `network.npz`.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpurqa.detection.found import Floats

WEIGHTS = Path(__file__).with_name("network.npz")
KINDS = ("ellipse", "hammer", "plate")
SHORTEST, LONGEST = 15, 42
"""The lengths that it finds, in pixels."""
CELL = 4
"""It answers for every fourth pixel of every fourth row, from the first."""
UNIT = 12
"""Its offsets and semi-axes are multiples of this many pixels."""
OUTPUTS = len(KINDS) + 5
"""The log odds of each kind; the offset to the centre; and the log radius and two terms of elongation."""

LAYERS = {
    "edges": (1, 16, 5, 2),
    "strokes": (16, 32, 3, 2),
    "arcs": (32, 32, 3, 1),
    "coarse": (32, 64, 3, 2),
    "context1": (64, 64, 3, 1),
    "context2": (64, 64, 3, 1),
    "context3": (64, 64, 3, 1),
    "summary": (64, 32, 1, 1),
    "merged": (32, 48, 3, 1),
    "answer": (48, OUTPUTS, 1, 1),
}
"""Each convolution's channels in and out, the side of its kernel, and its stride."""

_NEIGHBOURHOOD = 4  # cells over which brightness and contrast are evened out, as a Gaussian's sigma
_LEAST_CONTRAST = 0.03  # of the field's range: anything fainter is not amplified
_TILE, _OVERLAP = 2048, 48  # pixels; the overlap is more than the network sees to each side
_WINDOWS_AT_ONCE = 1024  # so that their copy stays in the cache

Maps: TypeAlias = Any
"""Feature maps, as NumPy's arrays or, in training, PyTorch's."""


def wiring(picture: Maps, layer: Callable[[str, Maps], Maps], doubled: Callable[[Maps], Maps]) -> Maps:
    """Pass a picture through the layers, given how to apply one and how to double the size of a map."""
    fine = layer("arcs", layer("strokes", layer("edges", picture)))
    coarse = layer("coarse", fine)
    for name in ("context1", "context2", "context3"):
        coarse = coarse + layer(name, coarse)
    return layer("answer", layer("merged", fine + doubled(layer("summary", coarse))))


def evened(field: Floats) -> Floats:
    """Give a field whose range is 0 to 1 the same brightness and contrast everywhere."""

    def local_mean(image: Floats) -> Floats:
        cells = [max(side // CELL, 1) for side in image.shape[::-1]]
        mean = cv2.GaussianBlur(
            cv2.resize(image, cells, interpolation=cv2.INTER_AREA), (0, 0), _NEIGHBOURHOOD
        )
        return np.asarray(cv2.resize(mean, image.shape[::-1]), np.float32)

    detail = field - local_mean(field)
    return np.asarray(detail / np.sqrt(local_mean(detail**2) + _LEAST_CONTRAST**2), np.float32)


def answers(picture: Floats) -> Floats:
    """Give the network's `OUTPUTS` for each cell of an evened picture, a tile at a time."""
    height, width = picture.shape
    padded = np.pad(picture, ((0, -height % (2 * CELL)), (0, -width % (2 * CELL))))[..., None]

    def tile(top: int, left: int) -> Floats:
        above, before = min(top, _OVERLAP), min(left, _OVERLAP)
        window = padded[top - above : top + _TILE + _OVERLAP, left - before : left + _TILE + _OVERLAP]
        cells = wiring(window, _layer, lambda maps: maps.repeat(2, axis=0).repeat(2, axis=1))
        return np.asarray(cells[above // CELL :, before // CELL :][: _TILE // CELL, : _TILE // CELL])

    return np.vstack(
        [np.hstack([tile(top, left) for left in range(0, width, _TILE)]) for top in range(0, height, _TILE)]
    )


def answers_transposed(picture: Floats) -> Floats:
    """Give a second opinion, from the picture with its rows and columns exchanged."""
    answer = answers(np.ascontiguousarray(picture.T)).swapaxes(0, 1)
    x, y, _, straight, _ = range(len(KINDS), OUTPUTS)
    answer[..., [x, y]] = answer[..., [y, x]]
    answer[..., straight] *= -1
    return answer


@cache
def _weights() -> dict[str, Floats]:
    with np.load(WEIGHTS, allow_pickle=False) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


def _layer(name: str, maps: Floats) -> Floats:
    """Convolve maps of (rows, columns, channels) by matrix products, and rectify all but the answer."""
    channels, outputs, side, stride = LAYERS[name]
    weights, bias = _weights()[name], _weights()[f"{name}_bias"]
    height, width = (-(-length // stride) for length in maps.shape[:2])
    result, rows = (
        np.empty((height, width * outputs), np.float32),
        min(max(_WINDOWS_AT_ONCE // width, 1), height),
    )
    biases = np.tile(bias, width)
    # A few rows at a time are copied here, within a rim of zeros.
    rim, span = side // 2, (rows - 1) * stride + side
    padded = np.zeros((span, maps.shape[1] + 2 * rim, channels), np.float32)
    windows = sliding_window_view(padded, (side, side, channels))[::stride, ::stride, 0]
    for top in range(0, height, rows):
        first, part = top * stride - rim, result[top : top + rows]
        present, start = maps[max(first, 0) : first + span], max(-first, 0)
        padded[start : start + len(present), rim : rim + maps.shape[1]] = present
        padded[start + len(present) :] = 0
        np.matmul(_flat(windows[: len(part)]), weights, out=part.reshape(-1, outputs))
        part += biases
        if name != "answer":
            np.maximum(part, 0, out=part)
    return result.reshape(height, width, outputs)


def _flat(windows: Floats) -> Floats:
    """Give a row for each window. One channel is copied along the image's rows, which are far longer."""
    if windows.shape[-1] > 1:
        return windows.reshape(-1, math.prod(windows.shape[2:]))
    return windows.transpose(2, 3, 4, 0, 1).reshape(math.prod(windows.shape[2:]), -1).T
