"""Where an object's edge lies within its outline, to a fraction of a pixel.

The outline takes in all that stands out from the background, and so the object's blur, glow and halo too.
Blur spreads an edge evenly to both sides, so the edge itself is the middle of the slope in grey. That slope
is looked for on rays that cross the outline inwards, which needs no threshold and no background level.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Flags, Floats, Indices, Pixels
from gpurqa._core.jit import inner

Slopes = NDArray[np.int32]

_CHORD = 3
"""The outline's direction at a point is that of the chord between the points this far before and after."""
_MIN_DEPTH = 0.05
"""Every pixel of a mask lies at least this far inside the mask's own edge."""
_OUTLINE_STEP = 1.11
"""The mean distance from one outline pixel to the next."""

_RAY_SPACING = 4
"""Outline points from one ray to the next."""
_OUTSIDE, _REACH = 3, 32
"""The steps of a ray outside the outline, and its most steps inside."""
_COMPASS = math.sin(math.pi / 8)
"""A ray takes the nearest of eight directions, so that it meets only whole pixels."""

_SLOPE_SCALE = 16
"""Slopes are whole numbers, multiplied by this so that smoothing does not round them away."""
_GREY_LEVEL = 3 * _SLOPE_SCALE
"""The slope of one grey level a step, on a ray that is three pixels wide."""

_GRAIN = 3
"""Noise is measured between pixels this far apart, as enlarging or compressing makes neighbours alike."""
_MIN_NOISE = 0.5
"""Rounding to whole grey levels makes this much noise even in a clean image."""
_CLEAR = 5
"""Slopes are smoothed until the object's usual edge is this many times as steep as the noise."""
_BROAD = 7
"""They are also smoothed once for each so many steps of its width, which evens an enlargement's ripple."""
_NOISE_LEFT = (0.5, 0.7, 0.8, 0.85)
"""The share of the noise that outlasts each further smoothing."""
_SMOOTHING_VARIANCE = 0.5
"""The blur that one smoothing adds, in square pixels."""
_FAINTEST = 0.07
"""A slope with less than this share of the object's usual edge is no edge, however clean the image."""

_FOOT = 0.4
"""A slope ends where it has flattened to this share of its steepest."""
_DIP = 0.7
"""It also ends where it steepens anew, by twice the noise, after flattening to this share."""
_FRINGE = 0.25
"""A slope is a fringe if it has less than this share of a later slope in the same direction."""
_HALO = 0.55
"""A slope is a halo's outer flank if it has less than this share of a slope back, which is the edge."""
_FRINGE_REACH, _HALO_REACH = 2, 4
"""How far behind a slope those later ones count, in its own half widths: a soft halo is also a wide one."""
_MIN_HALO_REACH = 8
"""In steps."""
_WALL_SHIFT = 0.5
"""Blur widens a thin wall, whose outer face lies this many deviations of the blur within its slope."""
_BEHIND_WALL = 3
"""A line is a wall, and not the whole of a thin object, if the object goes on for this many steps."""

_SHALLOW = 3.0
"""A ray that goes no deeper than this is not checked against the edges that other rays have found."""
_NEARBY_RAYS = 24
"""The rays on either side that a deeper one is checked against."""


class _Rays(NamedTuple):
    slopes: Slopes
    """For each ray, the change of grey at each step inwards."""
    lengths: Indices
    """The steps that each ray takes before it leaves the object. One that starts on the frame has none."""
    strides: Floats
    """How far one step leads along the outline's normal."""


@inner
def mask_edge(outline: NDArray[np.int32]) -> tuple[Floats, Floats]:
    """Give each outline pixel's inward normal, and its depth within the mask's edge.

    That edge is a smooth line through the staircase of the mask's pixels. The tip of a hair has no normal.
    """
    count = len(outline)
    chord = min(_CHORD, count // 4)
    normals, stairs = np.empty((count, 2)), np.empty(count)
    for i in range(count):
        before, previous = i - chord, i - 1
        following, after = _wrapped(i + 1, count), _wrapped(i + chord, count)
        along_x, along_y = outline[after, 0] - outline[before, 0], outline[after, 1] - outline[before, 1]
        unit = 1 / math.sqrt(max(along_x * along_x + along_y * along_y, 1))
        normals[i, 0], normals[i, 1] = -along_y * unit, along_x * unit
        stairs[i] = 0
        for axis in range(2):
            around = outline[before, axis] + outline[previous, axis]
            around += outline[following, axis] + outline[after, axis]
            stairs[i] += (outline[i, axis] - around / 4) * normals[i, axis]

    depths = np.empty(count)
    for i in range(count):
        # What a pixel shares with its neighbours is the outline's curve, and no stair.
        curve = (stairs[i - 1] + stairs[i] + stairs[_wrapped(i + 1, count)]) / 3
        # The centres of the outermost pixels lie from 0 to this far inside a straight edge.
        layer = max(abs(normals[i, 0]), abs(normals[i, 1])) or 1.0
        depths[i] = min(max(layer / 2 + stairs[i] - curve, _MIN_DEPTH), layer)
    return normals, depths


@inner
def move_to_edge(
    outline: NDArray[np.int32], normals: Floats, depths: Floats, mask: Flags, grey: Pixels
) -> None:
    """Turn depths within the mask's edge into depths within the object's, which are negative outside it.

    The edge only ever moves inwards, and it stays where the grey values show none.
    """
    rays = _cast_rays(outline, normals, mask, grey)
    noise, usual_edge, smoothings = _smooth(rays, _GREY_LEVEL * max(_background_step(grey), _MIN_NOISE))
    least_slope = max(noise, _FAINTEST * usual_edge)

    count = len(rays.lengths)
    insets, has_edge = np.empty(count), np.empty(count, np.bool_)
    found, blurs = 0, 0.0
    for ray in range(count):
        steps, blur = _find_edge(rays.slopes[ray], rays.lengths[ray], least_slope, usual_edge)
        insets[ray], has_edge[ray] = 0.0, not math.isnan(steps)
        if has_edge[ray]:
            insets[ray] = (steps - _OUTSIDE) * rays.strides[ray] + depths[ray * _RAY_SPACING]
            blurs += blur * rays.strides[ray]
            found += 1
    if not found:
        return

    # On a curve of radius r, a blur of deviation σ draws the slope inwards by σ² / 2r.
    variance = max((blurs / found) ** 2 - smoothings * _SMOOTHING_VARIANCE, 0.0)
    drawn_in = math.pi * variance / (len(outline) * _OUTLINE_STEP)
    agreed = np.empty(count)
    for ray in range(count):
        agreed[ray] = max(_median_of_three(insets, ray) - drawn_in, 0.0)
    for ray in range(count):
        insets[ray] = _clear_of_other_edges(outline, normals, agreed, has_edge, ray)

    for ray in range(count):
        own, following = insets[ray], insets[_wrapped(ray + 1, count)]
        first = ray * _RAY_SPACING
        for i in range(first, min(first + _RAY_SPACING, len(outline))):
            depths[i] -= own + (following - own) * (i - first) / _RAY_SPACING


@inner
def _cast_rays(outline: NDArray[np.int32], normals: Floats, mask: Flags, grey: Pixels) -> _Rays:
    """Read the grey along each ray, summed over three pixels abreast."""
    height, width = mask.shape
    inside, values = mask.reshape(mask.size), grey.reshape(grey.size)
    count = (len(outline) + _RAY_SPACING - 1) // _RAY_SPACING
    slopes = np.empty((count, _OUTSIDE + _REACH), np.int32)
    lengths, strides = np.empty(count, np.intp), np.empty(count)
    for ray in range(count):
        i = ray * _RAY_SPACING
        x, y = np.int64(outline[i, 0]), np.int64(outline[i, 1])
        dx, dy = _compass_step(normals[i, 0]), _compass_step(normals[i, 1])
        strides[ray] = dx * normals[i, 0] + dy * normals[i, 1]
        lengths[ray] = 0
        if not ((dx or dy) and 0 < x < width - 1 and 0 < y < height - 1):
            continue
        outwards = min(_OUTSIDE, _room(x, -dx, width), _room(y, -dy, height))
        inwards = min(_REACH, _room(x, dx, width), _room(y, dy, height))
        forward, sideways = dy * width + dx, dx * width - dy
        at = y * width + x - outwards * forward
        for k in range(_OUTSIDE):
            slopes[ray, k] = 0  # The steps that lie beyond the frame keep this.
        before, length = np.int64(0), _OUTSIDE - outwards
        for step in range(-outwards, inwards + 1):
            if step > 0 and not inside[np.uint64(at)]:
                break
            here = np.int64(values[np.uint64(at)])
            here += np.int64(values[np.uint64(at - sideways)]) + np.int64(values[np.uint64(at + sideways)])
            if step > -outwards:
                slopes[ray, np.uint64(length)] = (here - before) * _SLOPE_SCALE
                length += 1
            before = here
            at += forward
        lengths[ray] = length
    return _Rays(slopes, lengths, strides)


@inner
def _compass_step(component: float) -> np.int64:
    return np.int64(component > _COMPASS) - np.int64(component < -_COMPASS)


@inner
def _room(position: np.int64, step: np.int64, size: int) -> int:
    """Give the steps that can be taken along one axis without reaching the frame's outermost pixel."""
    if step == 0:
        return _REACH
    return int(size - 2 - position if step > 0 else position - 1)


@inner
def _background_step(grey: Pixels) -> float:
    """Give the noise, as the mean step between near pixels on the frame's two middling sides."""
    height, width = grey.shape
    top = bottom = left = right = np.int64(0)
    for x in range(_GRAIN, width):
        top += abs(np.int64(grey[0, x]) - np.int64(grey[0, x - _GRAIN]))
        bottom += abs(np.int64(grey[height - 1, x]) - np.int64(grey[height - 1, x - _GRAIN]))
    for y in range(_GRAIN, height):
        left += abs(np.int64(grey[y, 0]) - np.int64(grey[y - _GRAIN, 0]))
        right += abs(np.int64(grey[y, width - 1]) - np.int64(grey[y - _GRAIN, width - 1]))
    one_middling = max(min(top, bottom) / width, min(left, right) / height)
    other_middling = min(max(top, bottom) / width, max(left, right) / height)
    return float(one_middling + other_middling) / 2


@inner
def _smooth(rays: _Rays, noise: float) -> tuple[float, float, int]:
    """Smooth the slopes as far as needed. Give the noise that is left, the usual edge, and the smoothings."""
    smoothings = 0
    while True:
        usual, contrast = _usual_edge(rays)
        is_noisy = usual < _CLEAR * noise
        is_broad = contrast > usual * _BROAD * (smoothings + 1)
        if smoothings == len(_NOISE_LEFT) or not (is_noisy or is_broad):
            return noise, usual, smoothings
        for ray in range(len(rays.lengths)):
            last = rays.lengths[ray] - 1
            before = rays.slopes[ray, 0]
            for k in range(last + 1):
                here = rays.slopes[ray, k]
                rays.slopes[ray, k] = (before + 2 * here + rays.slopes[ray, min(k + 1, last)]) // 4
                before = here
        noise *= _NOISE_LEFT[smoothings]
        smoothings += 1


@inner
def _usual_edge(rays: _Rays) -> tuple[float, float]:
    """Give the means over the rays of the steepest slope, and of the greatest change from the first grey."""
    slopes = contrasts = count = 0
    for ray in range(len(rays.lengths)):
        steepest = change = contrast = 0
        for k in range(rays.lengths[ray]):
            steepest = max(steepest, abs(rays.slopes[ray, k]))
            change += rays.slopes[ray, k]
            contrast = max(contrast, abs(change))
        slopes += steepest
        contrasts += contrast
        count += rays.lengths[ray] > 0
    return slopes / max(count, 1), contrasts / max(count, 1)


@inner
def _find_edge(slopes: Slopes, length: int, least_slope: float, usual_edge: float) -> tuple[float, float]:
    """Give the steps from a ray's start to the edge, and the deviation of its blur. Both are NaN without one.

    The edge is the outermost slope, up or down, that is not noise, a halo or a fringe.
    """
    start = 0
    while start < length:
        if abs(slopes[start]) <= least_slope:
            start += 1
            continue
        sign = 1 if slopes[start] > 0 else -1
        steepest_at, end = _follow_slope(slopes, length, start, least_slope)
        steepest = sign * slopes[steepest_at]

        half_width = end - steepest_at
        onwards = back = 0
        for k in range(end, min(end + _FRINGE_REACH * half_width, length)):
            onwards = max(onwards, sign * slopes[k])
        for k in range(end, min(end + max(_HALO_REACH * half_width, _MIN_HALO_REACH), length)):
            if sign * slopes[k] > steepest:  # What turns back after a steeper slope belongs to that one.
                break
            back = max(back, -sign * slopes[k])
        is_halo = steepest < _HALO * back
        # A fringe goes all round, whereas a faint wall has something strong behind it only here and there.
        is_fringe = steepest < _FRINGE * min(onwards, usual_edge)
        # A slope that is steepest at the ray's very start belongs to something outside the outline.
        if steepest_at > 0 and not (is_halo or is_fringe):
            middle, blur = _middle_of_slope(slopes, steepest_at, end)
            return middle + _WALL_SHIFT * blur * _fall_behind(slopes, length, steepest_at, end), blur
        start = end
    return np.nan, np.nan


@inner
def _follow_slope(slopes: Slopes, length: int, start: int, least_slope: float) -> tuple[int, int]:
    """Give the step at which a slope is steepest, and the first step beyond it."""
    sign = 1 if slopes[start] > 0 else -1
    steepest_at, end = start, start + 1
    while end < length:
        steepest, before, here = sign * slopes[steepest_at], sign * slopes[end - 1], sign * slopes[end]
        if here <= _FOOT * steepest or (before < _DIP * steepest and here > before + 2 * least_slope):
            break
        if here > steepest:
            steepest_at = end
        end += 1
    return steepest_at, end


@inner
def _middle_of_slope(slopes: Slopes, steepest_at: int, end: int) -> tuple[float, float]:
    """Give the centroid of what a slope has above its foot, and the deviation of the blur that it shows."""
    total = moment = 0.0
    unit = 1 / slopes[steepest_at]
    for k in range(end - 1, -1, -1):
        weight = slopes[k] * unit - _FOOT
        if weight <= 0:
            break
        total += weight
        moment += weight * (k + 0.5)
    # The part of a bell curve of height 1 that lies above this foot has the area 0.98 σ.
    return moment / total, total


@inner
def _fall_behind(slopes: Slopes, length: int, steepest_at: int, end: int) -> float:
    """Give how steeply the grey turns straight back, over the slope itself: 1 at a thin wall, 0 at a body."""
    unit = 1 / slopes[steepest_at]
    k = end
    while k < min(end + 2, length) and slopes[k] * unit >= 0:
        k += 1
    fall = 0.0
    while k < length and slopes[k] * unit < 0:
        fall = max(fall, -slopes[k] * unit)
        k += 1
    return min(fall, 1 / _HALO) if k + _BEHIND_WALL < length else 0.0


@inner
def _clear_of_other_edges(
    outline: NDArray[np.int32], normals: Floats, insets: Floats, has_edge: Flags, ray: int
) -> float:
    """Shorten a ray that has run in between two parts, so that what it cuts away holds neither of them."""
    inset = float(insets[ray])
    if inset <= _SHALLOW:
        return inset
    i, count = ray * _RAY_SPACING, len(insets)
    nearby = min(_NEARBY_RAYS, count // 2)
    nearest_squared = inset * inset
    for offset in range(-nearby, nearby + 1):
        other = _wrapped(ray + offset + count * (ray + offset < 0), count)
        if has_edge[other]:
            j = other * _RAY_SPACING
            dx = outline[j, 0] + insets[other] * normals[j, 0] - outline[i, 0]
            dy = outline[j, 1] + insets[other] * normals[j, 1] - outline[i, 1]
            nearest_squared = min(nearest_squared, dx * dx + dy * dy)
    # A pixel of slack keeps the rays' scatter about one and the same edge from shortening them all.
    return min(inset, max(math.sqrt(nearest_squared) + 1, _SHALLOW))


@inner
def _median_of_three(insets: Floats, ray: int) -> float:
    """Give the median of a ray and its two neighbours. One alone may have slipped through a gap in a wall."""
    before, own, after = insets[ray - 1], insets[ray], insets[_wrapped(ray + 1, len(insets))]
    return float(max(min(before, own), min(max(before, own), after)))


@inner
def _wrapped(index: int, count: int) -> int:
    """Bring an index that has run past the end of a closed outline back to its start."""
    return index - count if index >= count else index
