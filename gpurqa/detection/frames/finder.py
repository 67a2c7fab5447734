"""One frame's way from pixels to objects, each with a clean picture of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from operator import eq
from typing import NamedTuple, TypeAlias
from zlib import crc32

import cv2
import numpy as np

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, Bytes, Floats, Pixels, to_host
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError
from gpurqa._core.trials import Stage
from gpurqa.detection.frames import contrast as steps
from gpurqa.detection.frames.grain import harmful_grain
from gpurqa.detection.frames.grouping import group_pieces
from gpurqa.detection.frames.labelling import RunTable, label_runs
from gpurqa.detection.frames.lighting import WHITE, Lighting, estimate_lighting
from gpurqa.detection.frames.regions import Grouped
from gpurqa.detection.frames.stills import MIN_STILL_FRAMES, remove_still, still_contrast
from gpurqa.detection.frames.vignettes import as_eight_bit, cut_grainy_vignette, cut_vignette
from gpurqa.outline import Box, Segmentation, within_margins

MIN_SIZE = 8.0
MAX_STILL_PIXELS = 50_000_000
"""Larger frames are scans, each of which stands alone: several would not fit in memory."""
MIN_PICTURE_SHARE = 0.25
"""A rectangle within flat margins is the picture if it has this much of the frame. Else it is an object."""
MAX_MARGIN_RIPPLE, _EDGE_STEP = 8, 32
"""Margins are sought only if one edge, of which every so many pixels are tried, is even to within this."""
MIN_SOLID = 14
"""A pixel counts towards an object's size if it has more contrast than this by itself, in 255ths."""
TRIAL_PIXELS = 2048 * 2048

_Kind: TypeAlias = tuple[Box, bool]
"""Frames are compared if they have one view, and are all or none of a dark field."""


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
    view: Box
    """The picture, without any flat margins round it."""
    lighting: Lighting
    objects: Grouped
    grain: float
    """The noise in grey levels that is taken out of vignettes, or 0 if there is too little to matter."""

    @property
    def areas(self) -> Floats:
        """Each object's pixels, without the rim that smoothing adds."""
        return self.objects.regions.solid

    def at_least(self, min_size: float) -> list[int]:
        """List the objects with the area of a disc of this diameter, or more."""
        numbers: list[int] = np.flatnonzero(self.areas >= math.pi * min_size**2 / 4).tolist()
        return numbers

    def is_cut(self, index: int) -> bool:
        """Tell whether the frame's edge cuts an object."""
        return any(map(eq, self.objects.box(index), self.view))

    def vignette(self, index: int) -> Bytes:
        """Give an object evenly lit and alone, on white or in a dark field on black."""
        runs = self.objects.runs_of(index)
        if self.grain:
            return cut_grainy_vignette(self.pixels, self.lighting, runs, self.objects.box(index), self.grain)
        return cut_vignette(self.pixels, self.lighting, runs)


class _Look(NamedTuple):
    """A frame in 8 bits, and the grey values and lighting of its view."""

    pixels: Bytes
    view: Box
    grey: Bytes
    lighting: Lighting

    @property
    def kind(self) -> _Kind:
        return self.view, self.lighting.is_dark_field


class FrameFinder:
    """Finds the objects in the frames of one sequence. A `threshold` is a grey value of the vignettes."""

    def __init__(self, segmentation: Segmentation, backends: Backends) -> None:
        self._segmentation, self._backends = segmentation, backends
        self._references: dict[_Kind, list[Bytes]] = {}
        self._stills: dict[_Kind, Bytes] = {}

    def add_reference(self, pixels: Pixels) -> bool:
        """Take a frame from along the sequence, and say whether it was small enough."""
        if pixels.shape[0] * pixels.shape[1] > MAX_STILL_PIXELS:
            return False
        look = self._look(pixels)
        contrast = self._backends.run(FINDING, partial(_contrast_on_host, look.grey, look.lighting))
        alike = self._references.setdefault(look.kind, [])
        # Copies of one frame say nothing of what moves, so they count once.
        if not any(all(map(np.array_equal, contrast, other)) for other in alike):
            alike.append(contrast)
        return True

    def learn_still(self) -> bool:
        """From now on, take what the references share for no object. Say whether there were enough."""
        while self._references:
            kind, contrasts = self._references.popitem()
            if len(contrasts) >= MIN_STILL_FRAMES:
                self._stills[kind] = still_contrast(contrasts)
        return bool(self._stills)

    def find(self, pixels: Pixels) -> SearchedFrame:
        """Find the objects of a frame, or raise `Unmeasurable`."""
        pixels, view, grey, lighting = look = self._look(pixels)
        least = self._segmentation.threshold
        if least is not None and not lighting.is_dark_field:
            least = max(float(WHITE) - least, 0)
        still, grain = self._stills.get(look.kind), harmful_grain(grey, lighting.is_dark_field)
        is_spare = not np.may_share_memory(grey, pixels)
        runs = self._backends.run(FINDING, partial(_find_pieces, grey, lighting, still, least, is_spare))
        if grey.shape != pixels.shape[:2]:
            runs = runs._replace(
                row=runs.row + view.top, start=runs.start + view.left, stop=runs.stop + view.left
            )
            lighting = lighting.with_margins(view, *pixels.shape[:2])
        return SearchedFrame(pixels, view, lighting, group_pieces(runs, view), grain)

    def _look(self, pixels: Pixels) -> _Look:
        pixels = as_eight_bit(pixels, self._segmentation.bit_depth)
        grey: Pixels = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        view = _view(grey)
        grey = np.ascontiguousarray(grey[view.slices])
        return _Look(pixels, view, grey, estimate_lighting(grey, self._segmentation.background))


def _view(grey: Bytes) -> Box:
    """Box the picture within any flat margins, such as the black bars of a video."""
    edges = grey[0], grey[-1], grey[::_EDGE_STEP, 0], grey[::_EDGE_STEP, -1]
    if any(np.ptp(edge) <= MAX_MARGIN_RIPPLE for edge in edges):
        view = within_margins(grey, int(WHITE))
        if view.width * view.height >= MIN_PICTURE_SHARE * grey.size:
            return view
    return Box(0, 0, *grey.shape[::-1])


def _on(backend: Backend, array: Bytes) -> Array:
    return gpu.activate().asarray(array) if backend == "cuda" else array


def _contrast_on_host(grey: Bytes, lighting: Lighting, backend: Backend) -> Bytes:
    return to_host(steps.flatten(_on(backend, grey), lighting, backend))


def _find_pieces(
    grey: Bytes,
    lighting: Lighting,
    still: Bytes | None,
    least_contrast: float | None,
    is_spare: bool,
    backend: Backend,
) -> RunTable:
    """Do all the work that visits every pixel. Grey values that are spare may be overwritten."""
    contrast = steps.flatten(_on(backend, grey), lighting, backend, is_spare)
    limits = steps.find_limits(contrast, lighting, least_contrast)
    if still is not None:
        remove_still(contrast, _on(backend, still), backend)
    least_solid = MIN_SOLID if least_contrast is None else int(least_contrast)
    return label_runs(contrast, limits, least_solid, backend)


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
        runs = _find_pieces(grey, lighting, None, None, False, backend)
        return np.array([crc32(column.data) for column in runs], np.float64)

    return work


FINDING = Stage("find objects in frames", _example, TRIAL_PIXELS, max_threads=1)
