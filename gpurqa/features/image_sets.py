"""The ten image sets, from `grey` to `colour`. Compiled code takes an object through all that are wanted.

None of their values depends on which way the object is turned or mirrored, beyond rounding.
"""

from collections.abc import Collection, Sequence

import numpy as np

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa._core.jit import inner, jit
from gpurqa.features import (
    colour,
    curvature,
    fourier,
    grey,
    hull,
    levels,
    profile,
    symmetry,
    texture,
    thickness,
)
from gpurqa.features.lanes import LANES, Image, count_positive, load
from gpurqa.features.patch import Octave, coarser, make_patch, reduction
from gpurqa.features.planes import cut_out, smoothed
from gpurqa.features.resampling import LOOP_POINTS, resample
from gpurqa.features.standard_cpu import Outline
from gpurqa.outline import Shape

COLUMNS = {
    "grey": grey.COLUMNS,
    "levels": levels.COLUMNS,
    "thickness": thickness.COLUMNS,
    "texture": texture.COLUMNS,
    "profile": profile.COLUMNS,
    "symmetry": symmetry.COLUMNS,
    "fourier": fourier.COLUMNS,
    "curvature": curvature.COLUMNS,
    "hull": hull.COLUMNS,
    "colour": colour.COLUMNS,
}
_GREY, _LEVELS, _THICKNESS, _TEXTURE, _PROFILE, _SYMMETRY, _FOURIER, _CURVATURE, _HULL, _COLOUR = range(10)
_LARGE_BLOCK = 30 << 20


def light(shape: Shape) -> float:
    """Give the range of grey that a contrast of 1 stands for.

    In a bright field it is the background's own grey, so contrast is the share of the light that the object
    takes away or adds, whatever the lamp. A dark field does not show its light, so it is the room above
    the background.
    """
    room = shape.white - shape.background
    return max(room, 1.0) if shape.inverted else max(room, shape.background)


def measure(shapes: Sequence[Shape], sets: Collection[str]) -> Floats:
    """Give a row for each shape, with the columns of some sets in the order of `COLUMNS`."""
    # Once it has freed a block this large, glibc keeps freed planes. Otherwise each large object gets fresh
    # pages from the system, which takes as long as measuring it.
    np.empty(_LARGE_BLOCK, np.uint8)
    is_wanted = np.array([name in sets for name in COLUMNS])
    bounds = np.cumsum([0, *(is_wanted * [len(names) for names in COLUMNS.values()])])
    values = np.zeros((len(shapes), bounds[-1]))
    for shape, row in zip(shapes, values, strict=True):
        x, y = shape.centroid
        planes = cut_out(shape.bright, shape.mask, shape.foreground, float(shape.background), light(shape))
        _fill(*planes, shape.outline, x, y, shape.area, is_wanted, bounds, row)
        if shape.colour is not None and "colour" in sets:
            colour.fill(shape.colour, shape.mask, shape.outline, x, y, shape.area, row[bounds[_COLOUR] :])
    # They start from float32 images. Digits beyond those are noise, and would double the table on disk.
    return values.astype(np.float32).astype(np.float64)


@inner
def _part(row: Floats, bounds: Indices, number: int) -> Floats:
    return row[bounds[number] : bounds[number + 1]]


@jit
def _fill(
    contrast: Image,
    region: Image,
    outline: Outline,
    x: float,
    y: float,
    area: int,
    is_wanted: Flags,
    bounds: Indices,
    row: Floats,
) -> None:
    """Fill the part of a row that lies between each wanted set's bounds."""
    if bounds[_FOURIER] > 0:  # The sets before it look at pixels.
        scale = reduction(region)
        fine = Octave(smoothed(contrast, 1), smoothed(region, 1), 1.0, 1)
        middle = coarser(fine, scale)
        coarse = coarser(middle, scale)
        patch = make_patch(
            coarse if scale >= 4 else middle if scale >= 2 else Octave(contrast, region, 1.0, 1), scale
        )
        if is_wanted[_GREY]:
            grey.fill(patch, _part(row, bounds, _GREY))
        if is_wanted[_LEVELS]:
            pixels = 0
            for at in range(0, region.size - LANES, LANES):
                pixels += count_positive(load(region, at))
            levels.fill(patch, area / pixels, _part(row, bounds, _LEVELS))
        if is_wanted[_THICKNESS]:
            thickness.fill(patch, _part(row, bounds, _THICKNESS))
        if is_wanted[_TEXTURE]:
            for number, octave in enumerate((fine, middle, coarse)):
                texture.fill(octave, number, patch, _part(row, bounds, _TEXTURE))
        if is_wanted[_PROFILE]:
            profile.fill(patch, _part(row, bounds, _PROFILE))
        if is_wanted[_SYMMETRY]:
            symmetry.fill(patch, _part(row, bounds, _SYMMETRY))
    loop = resample(outline, x, y, LOOP_POINTS)
    if is_wanted[_FOURIER]:
        fourier.fill(loop, _part(row, bounds, _FOURIER))
    if is_wanted[_CURVATURE]:
        curvature.fill(loop, _part(row, bounds, _CURVATURE))
    if is_wanted[_HULL]:
        hull.fill(outline, loop, _part(row, bounds, _HULL))
