"""The rim of a compact object cropped tightly from a mottled background, such as a pollen grain on a slide.

No threshold separates such an object: its halo and its neighbours fill the little background. But it is
known to surround the middle of the frame, so its rim is the best closed path round that point.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline.image_stats import median
from gpurqa.outline.pose import Orientation

_SIDE = 96  # the picture is resampled to this square
_ANGLES, _RADII = 96, 64
_TURNS = np.arange(_ANGLES) * (2 * np.pi / _ANGLES)
_FARTHEST, _CORNER_START = 0.72, 0.53  # sides from the middle: of the last radius, and of the corners
_REACH = (np.arange(_RADII) + 1.0) * (_FARTHEST * _SIDE / _RADII)
_MIDDLE = (_SIDE - 1) / 2
_MAP_X, _MAP_Y = ((_MIDDLE + np.outer(axis(_TURNS), _REACH)).astype(np.float32) for axis in (np.cos, np.sin))
_OUTSIDE = np.maximum(np.abs(_MAP_X - _MIDDLE), np.abs(_MAP_Y - _MIDDLE)) > _SIDE / 2
_CORNERS = np.hypot(*(np.mgrid[:_SIDE, :_SIDE] - _MIDDLE)) > _CORNER_START * _SIDE
_CORNER_PIXELS, _MIDDLE_PIXELS = np.flatnonzero(_CORNERS), np.flatnonzero(~_CORNERS)
_COSINES, _SINES = np.cos(_TURNS), np.sin(_TURNS)
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16  # of the radii at neighbouring angles
_BEND = 0.06  # the price of a squared step in radius
_MAX_OPEN = 0.17  # of the directions from the middle may meet no object
_MIN_SHARE = 0.33  # of the frame
_MIN_LEAD = 0.3  # by which the evidence, from 0 to 1, is stronger inside the rim than outside
_OBJECT_EVIDENCE = 0.35  # a direction with less meets no object
_TINT_WEIGHT = _TEXTURE_WEIGHT = 1.5  # against that of darkness
_BODY_QUANTILE, _MIN_BODY = 0.75, 4  # what counts as full evidence, and its least value in grey levels
_WALL_REACH = 16  # radii inside a strong rim that count as body, however pale
_BODY_WEIGHT = 0.12  # of the evidence inside a rim, against its fall across the rim
_FORBIDDEN = -1000  # the score of a point outside the frame
_FINE_BITS = 3  # after the point, in the rim's coordinates
_LAPS = 3
_MAX_STEP = 3  # radii from one angle to the next


def rim_foreground(picture: Bytes, pose: Orientation, side: int) -> Bytes | None:
    """Mark the inside of the best rim in a grey or colour picture. Gives None if no object fills the frame.

    The object is darker than the background if `side` is negative, and brighter otherwise.
    """
    small = _resampled(picture.reshape(*picture.shape[:2], -1))
    small = pose.apply(small if picture.ndim == 3 else small[..., 0])
    evidence = _evidence((small if side < 0 else ~small).astype(np.float32))
    polar: Pixels = cv2.remap(evidence, _MAP_X, _MAP_Y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    polar[_OUTSIDE] = 0
    if np.count_nonzero(polar.max(axis=1) < _OBJECT_EVIDENCE) > _MAX_OPEN * _ANGLES:
        return None
    radii = _best_path(_scores(polar))
    wrapped = np.concatenate([radii[-2:], radii, radii[:2]])
    reach = np.convolve(_REACH[wrapped], _SMOOTHING, "valid")
    height, width = picture.shape[1::-1] if pose.is_transposed else picture.shape[:2]
    x = (0.5 + reach * _COSINES / _SIDE) * width - 0.5
    y = (0.5 + reach * _SINES / _SIDE) * height - 0.5
    foreground = np.zeros((height, width), np.uint8)
    cv2.fillPoly(
        foreground, [np.rint(np.stack([x, y], axis=1) * 2**_FINE_BITS).astype(np.int32)], 1, shift=_FINE_BITS
    )
    inside: Pixels = cv2.resize(foreground, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    lead = cv2.mean(evidence, inside)[0] - cv2.mean(evidence, inside ^ 1)[0]
    fills_frame = lead > _MIN_LEAD and cv2.countNonZero(inside) > _MIN_SHARE * inside.size
    return pose.undo(foreground) if fills_frame else None


@jit
def _resampled(picture: Bytes) -> Bytes:
    """Give the mean of a picture in each cell of the square. It is exact, and so the same in every pose."""
    height, width, channels = picture.shape
    rows, small = picture.reshape(height, -1), np.empty((_SIDE, _SIDE, channels), np.uint8)
    band = np.empty(width * channels, np.int32)
    for row in range(_SIDE):
        top, bottom = row * height, (row + 1) * height  # in parts of a pixel, of which there are _SIDE
        for x in range(len(band)):
            band[x] = 0
        for y in range(top // _SIDE, (bottom - 1) // _SIDE + 1):
            weight = np.int32(min(bottom, (y + 1) * _SIDE) - max(top, y * _SIDE))
            for x in range(len(band)):
                band[x] += weight * rows[y, x]
        for channel in range(channels):
            x = total = left = 0
            for column in range(_SIDE):
                edge = (column + 1) * width
                while (x + 1) * _SIDE < edge:  # A cell is the difference of two sums from the left.
                    total += band[np.uint64(x * channels + channel)]
                    x += 1
                right = total * _SIDE + band[np.uint64(x * channels + channel)] * (edge - x * _SIDE)
                small[row, column, channel] = (right - left) / (height * width) + 0.5
                left = right
    return small


def _evidence(small: Pixels) -> NDArray[np.float32]:
    """Rate from 0 to 1 how unlike the frame's corners each pixel is: darker, of another tint, or textured."""
    grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    evidence = np.maximum(_in_corners(grey) - grey, 0)
    if small.ndim == 3:
        _, *tints = cv2.split(cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb))
        red, blue = (cv2.GaussianBlur(tint, (3, 3), 0) for tint in tints)
        evidence += _TINT_WEIGHT * cv2.magnitude(red - _in_corners(red), blue - _in_corners(blue))
    # Dark detail shows a glassy object whose mean tone is the background's.
    evidence += _TEXTURE_WEIGHT * cv2.blur(np.maximum(cv2.GaussianBlur(grey, (7, 7), 0) - grey, 0), (3, 3))
    background = _in_corners(evidence)
    body = np.sort(evidence.take(_MIDDLE_PIXELS))[round(_BODY_QUANTILE * (len(_MIDDLE_PIXELS) - 1))]
    rated: NDArray[np.float32] = np.tanh(
        np.maximum(evidence - background, 0) / max(float(body - background), _MIN_BODY)
    )
    return rated


def _in_corners(small: Pixels) -> float:
    return median(small.take(_CORNER_PIXELS))


def _scores(polar: NDArray[np.float32]) -> NDArray[np.float32]:
    """Score each angle and radius: evidence should be high inside it, and fall across it."""
    fall = -cv2.Sobel(cv2.blur(polar, (3, 1)), cv2.CV_32F, 1, 0, ksize=1)
    walled = cv2.dilate(polar, np.ones((1, _WALL_REACH), np.uint8), anchor=(0, 0))
    scores: Pixels = fall + _BODY_WEIGHT * np.cumsum(walled - 0.5, axis=1)
    scores[_OUTSIDE] = _FORBIDDEN
    return scores


@jit
def _best_path(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """Give a radius for each angle, by Viterbi. The middle lap has forgotten its start, and so closes."""
    steps = _LAPS * _ANGLES
    totals = np.full((steps, _RADII + 2 * _MAX_STEP), -np.inf, np.float32)
    for r in range(_RADII):
        totals[0, r + _MAX_STEP] = scores[0, r]
    for step in range(1, steps):
        before, now, score = totals[step - 1], totals[step], scores[step % _ANGLES]
        for r in range(_RADII):
            now[r + _MAX_STEP] = score[r] + _best_before(before, r)[0]
    path, r = np.empty(steps, np.int64), _RADII // 2
    for step in range(steps - 1, 0, -1):
        path[step], r = r, _best_before(totals[step - 1], r)[1]
    return path[_ANGLES : 2 * _ANGLES]


@inner
def _best_before(totals: NDArray[np.float32], r: int) -> tuple[np.float32, int]:
    """Give the best total from which a path can bend to a radius, less that bend's price, and its radius."""
    best, source = np.float32(-np.inf), r
    for move in range(2 * _MAX_STEP + 1):
        total = totals[np.uint64(r + move)] - np.float32(_BEND * (move - _MAX_STEP) * (move - _MAX_STEP))
        best, source = (total, r + move - _MAX_STEP) if total > best else (best, source)
    return best, source
