"""One frame's way from pixels to objects, each with a clean picture of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TypeAlias
from zlib import crc32

import cv2
import numpy as np

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, Bytes, Floats, Pixels, to_host
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError
from gpurqa._core.trials import Stage
from gpurqa.detection.frames import contrast as steps
from gpurqa.detection.frames.grouping import Grouped, group_pieces
from gpurqa.detection.frames.labelling import RunTable, label_runs
from gpurqa.detection.frames.lighting import WHITE, Lighting, estimate_lighting
from gpurqa.detection.frames.stills import MIN_STILL_FRAMES, remove_still, still_contrast
from gpurqa.detection.frames.vignettes import as_eight_bit, cut_vignette, true_areas
from gpurqa.outline import Segmentation

MIN_SIZE = 8.0
MAX_STILL_PIXELS = 50_000_000
"""Larger frames are scans, each of which stands alone: several would not fit in memory."""
TRIAL_PIXELS = 2048 * 2048

_Kind: TypeAlias = tuple[tuple[int, ...], bool]
"""Frames are compared if they have one shape, and are all or none of a dark field."""


@dataclass(frozen=True)
class Framing:
    """What a user can say about whole frames. `extract` describes each."""

    min_size: float = MIN_SIZE
    frame_volume: float | None = None
    keep_still: bool = False

    def __post_init__(self) -> None:
        for name, unit in ("min_size", "pixels"), ("frame_volume", "millilitres"):
            if (value := getattr(self, name)) is None:
                continue
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise GpurqaError(f"`{name}=` must be a positive number of {unit}, not {value!r}")
            object.__setattr__(self, name, float(value))
        object.__setattr__(self, "keep_still", bool(self.keep_still))


@dataclass(frozen=True)
class SearchedFrame:
    """A frame and its objects of every size, numbered in reading order."""

    pixels: Bytes
    """Grey or RGB."""
    lighting: Lighting
    objects: Grouped
    areas: Floats
    """Each object's pixels, without the rim that smoothing adds."""

    def at_least(self, min_size: float) -> list[int]:
        """List the objects with the area of a disc of this diameter, or more."""
        numbers: list[int] = np.flatnonzero(self.areas >= math.pi * min_size**2 / 4).tolist()
        return numbers

    def is_cut(self, index: int) -> bool:
        """Tell whether the frame's edge cuts an object."""
        left, top, right, bottom = self.objects.box(index)
        return left == 0 or top == 0 or right == self.pixels.shape[1] or bottom == len(self.pixels)

    def vignette(self, index: int) -> Bytes:
        """Give an object evenly lit and alone, on white or in a dark field on black."""
        return cut_vignette(self.pixels, self.lighting, self.objects, index)


class FrameFinder:
    """Finds the objects in the frames of one sequence. A `threshold` is a grey value of the vignettes."""

    def __init__(self, segmentation: Segmentation, backends: Backends) -> None:
        self._segmentation, self._backends = segmentation, backends
        self._references: dict[_Kind, dict[int, Bytes]] = {}
        self._stills: dict[_Kind, Bytes] = {}

    def add_reference(self, pixels: Pixels) -> bool:
        """Take a frame from along the sequence, and say whether it was small enough."""
        if pixels.shape[0] * pixels.shape[1] > MAX_STILL_PIXELS:
            return False
        _, grey, lighting = self._look(pixels)
        contrast = self._backends.run(FINDING, partial(_contrast_on_host, grey, lighting))
        # Copies of one frame say nothing of what moves, so they count once.
        self._references.setdefault((grey.shape, lighting.is_dark_field), {})[_digest(grey)] = contrast
        return True

    def learn_still(self) -> bool:
        """From now on, take what the references share for no object. Say whether there were enough."""
        while self._references:
            kind, contrasts = self._references.popitem()
            if len(contrasts) >= MIN_STILL_FRAMES:
                self._stills[kind] = still_contrast(list(contrasts.values()))
        return bool(self._stills)

    def find(self, pixels: Pixels) -> SearchedFrame:
        """Find the objects of a frame, or raise `Unmeasurable`."""
        pixels, grey, lighting = self._look(pixels)
        least = self._segmentation.threshold
        if least is not None and not lighting.is_dark_field:
            least = max(float(WHITE) - least, 0)
        still = self._stills.get((grey.shape, lighting.is_dark_field))
        runs = self._backends.run(FINDING, partial(_find_pieces, grey, lighting, still, least))
        objects = group_pieces(runs, *grey.shape)
        return SearchedFrame(pixels, lighting, objects, true_areas(grey, lighting, objects))

    def _look(self, pixels: Pixels) -> tuple[Bytes, Bytes, Lighting]:
        pixels = as_eight_bit(pixels, self._segmentation.bit_depth)
        grey: Pixels = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return pixels, grey, estimate_lighting(grey, self._segmentation.background)


def _digest(array: Pixels) -> int:
    return crc32(array.data)


def _on(backend: Backend, array: Bytes) -> Array:
    return gpu.activate().asarray(array) if backend == "cuda" else array


def _contrast_on_host(grey: Bytes, lighting: Lighting, backend: Backend) -> Bytes:
    return to_host(steps.flatten(_on(backend, grey), lighting, backend))


def _find_pieces(
    grey: Bytes, lighting: Lighting, still: Bytes | None, least_contrast: float | None, backend: Backend
) -> RunTable:
    """Do all the work that visits every pixel."""
    contrast = steps.flatten(_on(backend, grey), lighting, backend)
    limits = steps.find_limits(contrast, lighting, least_contrast)
    if still is not None:
        remove_still(contrast, _on(backend, still), backend)
    return label_runs(steps.threshold(contrast, limits, backend), contrast, backend)


def example_frame(side: int) -> Bytes:
    """Draw discs on a noisy slope."""
    rng = np.random.default_rng(0)
    grey = (np.linspace(120, 230, side) + rng.normal(0, 3, (side, side))).astype(np.uint8)
    for x, y in rng.integers(side, size=(side * side // 40_000 + 2, 2)).tolist():
        cv2.circle(grey, (x, y), 3 + x % 12, (y % 100,), cv2.FILLED)
    return np.asarray(grey)


def _example(pixels: int) -> Callable[[Backend], Floats]:
    grey = example_frame(math.isqrt(pixels))
    lighting = estimate_lighting(grey, "light")

    def work(backend: Backend) -> Floats:
        runs = _find_pieces(grey, lighting, None, None, backend)
        return np.array([_digest(column) for column in runs], np.float64)

    return work


FINDING = Stage("find objects in frames", _example, TRIAL_PIXELS, max_threads=1)
