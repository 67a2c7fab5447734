"""The views of one object that the image sets share."""

import math
from typing import NamedTuple

from gpurqa._core.geometry import principal_axes
from gpurqa._core.jit import inner
from gpurqa.features.lanes import LANES, Image, Places, above, every, load, store, total
from gpurqa.features.planes import MARGIN, blank, depths, occupied, peak, positions, reduced, smoothed

OCTAVES = 3
"""Texture is measured between neighbours that are 1, 2 and 4 pixels apart."""
SMALL_PIXELS = 96 * 96
"""An object with a larger box is reduced to this many pixels, for the features that need no fine detail."""
LEAST_WEIGHT = 1e-3
"""A pixel weighs this much more than its contrast, so that an object with none still has axes."""


class Pose(NamedTuple):
    """An object's own axes, weighted by contrast. Each points to the side where the object tails off."""

    x: float
    y: float
    """The centroid, from the centre of the planes."""
    along_x: float
    along_y: float
    across_x: float
    across_y: float
    length: float
    """The standard deviation along the major axis, in pixels."""
    width: float
    """The same along the minor axis."""


class Octave(NamedTuple):
    """An object smoothed for one size of detail.

    Only large objects are thinned out. On a small one, it would matter which pixels happened to be kept.
    """

    contrast: Image
    cover: Image
    """The region, smoothed alike."""
    scale: float
    """The width of a pixel, in the picture's pixels."""
    step: int
    """The pixels from one neighbour to the next."""


class Patch(NamedTuple):
    """An object with all its pieces, in planes of about `SMALL_PIXELS` or fewer."""

    contrast: Image
    region: Image
    scale: float
    """The width of a pixel, in the picture's pixels."""
    blocks: Places
    """The blocks of `LANES` pixels that hold some of the region."""
    depth: Image
    """The distance to the background."""
    deepest: float
    pose: Pose
    along: Image
    across: Image
    """Each pixel's position on the object's own axes, within the `blocks`."""


@inner
def reduction(region: Image) -> float:
    """How many times wider a `Patch`'s pixels are than those of an object's full planes."""
    height, width = region.shape
    return max(1.0, math.sqrt((height - 2 * MARGIN) * (width - 2 * MARGIN) / SMALL_PIXELS))


@inner
def coarser(octave: Octave, small_scale: float) -> Octave:
    """Give the next octave, with pixels twice as wide if they are then no wider than `small_scale` × √2."""
    contrast, cover = smoothed(octave.contrast, octave.step), smoothed(octave.cover, octave.step)
    if octave.scale * math.sqrt(2) > small_scale:
        return Octave(contrast, cover, octave.scale, 2 * octave.step)
    return Octave(reduced(contrast, 2.0), reduced(cover, 2.0), 2 * octave.scale, octave.step)


@inner
def make_patch(source: Octave, scale: float) -> Patch:
    """Make a patch from planes whose pixels are no wider than its own."""
    while 2 * source.scale <= scale:
        source = coarser(source, scale)
    contrast, region = source.contrast, source.cover
    if scale > 1:
        contrast, region = reduced(contrast, scale / source.scale), reduced(region, scale / source.scale)
        floor = peak(region) / 4  # It keeps hairs that are thinner than the new pixels.
        for at in range(0, region.size - LANES, LANES):
            store(region, at, above(load(region, at), floor))
    blocks = occupied(region, 0.0)
    depth = depths(region, blocks)
    pose, along, across = _axes(contrast, region, blocks)
    return Patch(contrast, region, scale, blocks, depth, peak(depth), pose, along, across)


@inner
def _axes(contrast: Image, region: Image, blocks: Places) -> tuple[Pose, Image, Image]:
    height, width = region.shape
    weights, along, across = blank(height, width), blank(height, width), blank(height, width)
    masses = sum_x = sum_y = xx = xy = yy = skew_along = skew_across = every(0)
    for at in blocks:
        weight = (abs(load(contrast, at)) + LEAST_WEIGHT) * load(region, at)
        x, y = positions(at, height, width)
        masses, sum_x, sum_y = masses + weight, sum_x + weight * x, sum_y + weight * y
        store(weights, at, weight)
        store(along, at, x)
        store(across, at, y)
    mass = total(masses)
    x0, y0 = total(sum_x) / mass, total(sum_y) / mass
    for at in blocks:
        weight, x, y = load(weights, at), load(along, at) - x0, load(across, at) - y0
        xx, xy, yy = xx + weight * x * x, xy + weight * (x * y), yy + weight * y * y
    major, minor, angle = principal_axes(total(xx) / mass, total(xy) / mass, total(yy) / mass)
    cos, sin = math.cos(angle), math.sin(angle)
    for at in blocks:
        weight, x, y = load(weights, at), load(along, at) - x0, load(across, at) - y0
        u, v = x * cos + y * sin, y * cos - x * sin
        skew_along, skew_across = skew_along + weight * u * u * u, skew_across + weight * v * (u * u + v * v)
        store(along, at, u)
        store(across, at, v)
    a, b = math.copysign(1, total(skew_along)), math.copysign(1, total(skew_across))
    for at in blocks:
        store(along, at, a * load(along, at))
        store(across, at, b * load(across, at))
    return (
        Pose(x0, y0, a * cos, a * sin, -b * sin, b * cos, math.sqrt(major), math.sqrt(minor)),
        along,
        across,
    )
