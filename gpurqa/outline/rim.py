"""The rim of a compact object cropped tightly from a mottled background, such as a pollen grain on a slide.

No threshold separates such an object: its halo and its neighbours fill the little background. But it is
known to surround the middle of the frame, so its rim is the best closed path round that point.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import jit
from gpurqa.outline.image_stats import median

_SIDE = 96  # the picture is resampled to this square
_ANGLES, _RADII = 96, 64
_TURNS = np.arange(_ANGLES) * (2 * np.pi / _ANGLES)
_REACH = (np.arange(_RADII) + 1.0) * (0.72 * _SIDE / _RADII)
_MIDDLE = (_SIDE - 1) / 2
_MAP_X, _MAP_Y = ((_MIDDLE + np.outer(axis(_TURNS), _REACH)).astype(np.float32) for axis in (np.cos, np.sin))
_OUTSIDE = np.maximum(np.abs(_MAP_X - _MIDDLE), np.abs(_MAP_Y - _MIDDLE)) > _SIDE / 2
_CORNERS = np.hypot(*(np.mgrid[:_SIDE, :_SIDE] - _MIDDLE)) > 0.53 * _SIDE
_BEND = 0.06  # the price of a squared step in radius
_MAX_OPEN = 0.17  # of the directions from the middle may meet no object
_MIN_SHARE = 0.33  # of the frame
_MIN_LEAD = 0.3  # by which the evidence, from 0 to 1, is stronger inside the rim than outside
_OBJECT_EVIDENCE = 0.35  # a direction with less meets no object
_TINT_WEIGHT = _TEXTURE_WEIGHT = 1.5  # against that of darkness
_BODY_PERCENTILE, _MIN_BODY = 75, 4  # what counts as full evidence, and its least value in grey levels
_WALL_REACH = 16  # radii inside a strong rim that count as body, however pale
_BODY_WEIGHT = 0.12  # of the evidence inside a rim, against its fall across the rim
_FORBIDDEN = -1000  # the score of a point outside the frame
_MAX_STEP = 3  # radii from one angle to the next


def rim_foreground(picture: Bytes, side: float) -> Bytes | None:
    """Mark the inside of the best rim in a grey or colour picture. Gives None if no object fills the frame.

    The object is darker than the background if `side` is negative, and brighter otherwise.
    """
    small = cv2.resize(picture if side < 0 else ~picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    evidence = _evidence(small.astype(np.float32))
    polar: Pixels = cv2.remap(evidence, _MAP_X, _MAP_Y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    polar[_OUTSIDE] = 0
    if np.mean(polar.max(axis=1) < _OBJECT_EVIDENCE) > _MAX_OPEN:
        return None
    radii = _best_path(_scores(polar))
    wrapped = np.concatenate([radii[-2:], radii, radii[:2]])
    reach = np.convolve(_REACH[wrapped], np.array([1, 4, 6, 4, 1]) / 16, "valid")
    height, width = picture.shape[:2]
    x = (0.5 + reach * np.cos(_TURNS) / _SIDE) * width - 0.5
    y = (0.5 + reach * np.sin(_TURNS) / _SIDE) * height - 0.5
    foreground = np.zeros((height, width), np.uint8)
    cv2.fillPoly(foreground, [np.rint(np.stack([x, y], axis=1) * 8).astype(np.int32)], 1, shift=3)
    inside: Pixels = cv2.resize(foreground, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    lead = cv2.mean(evidence, inside)[0] - cv2.mean(evidence, inside ^ 1)[0]
    return foreground if lead > _MIN_LEAD and inside.mean() > _MIN_SHARE else None


def _evidence(small: Pixels) -> NDArray[np.float32]:
    """Rate from 0 to 1 how unlike the frame's corners each pixel is: darker, of another tint, or textured."""
    grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    evidence = np.maximum(median(grey[_CORNERS]) - grey, 0)
    if small.ndim == 3:
        tint = cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)[..., 1:], (3, 3), 0)
        tint -= np.array([median(channel) for channel in tint[_CORNERS].T], np.float32)
        evidence += _TINT_WEIGHT * np.hypot(tint[..., 0], tint[..., 1])
    # Dark detail shows a glassy object whose mean tone is the background's.
    evidence += _TEXTURE_WEIGHT * cv2.blur(np.maximum(cv2.GaussianBlur(grey, (7, 7), 0) - grey, 0), (3, 3))
    background, body = median(evidence[_CORNERS]), np.percentile(evidence[~_CORNERS], _BODY_PERCENTILE)
    rated: NDArray[np.float32] = np.tanh(
        np.maximum(evidence - background, 0) / max(float(body - background), _MIN_BODY)
    )
    return rated


def _scores(polar: NDArray[np.float32]) -> NDArray[np.float32]:
    """Score each angle and radius: evidence should be high inside it, and fall across it."""
    fall = -cv2.Sobel(cv2.blur(polar, (3, 1)), cv2.CV_32F, 1, 0, ksize=1)
    walled = cv2.dilate(polar, np.ones((1, _WALL_REACH), np.uint8), anchor=(0, 0))
    scores: Pixels = fall + _BODY_WEIGHT * np.cumsum(walled - 0.5, axis=1)
    scores[_OUTSIDE] = _FORBIDDEN
    return scores


def _best_path(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """Give a radius for each angle. The middle lap of three has forgotten its start, and so closes."""
    laps = np.tile(scores, (3, 1))
    path = np.empty(len(laps), np.int64)
    _viterbi(laps, np.empty(laps.shape, np.int64), path)
    return path[_ANGLES : 2 * _ANGLES]


@jit
def _viterbi(totals: NDArray[np.float32], came: NDArray[np.int64], path: NDArray[np.int64]) -> None:
    steps, radii = totals.shape
    for step in range(1, steps):
        for r in range(radii):
            best = -np.inf
            for before in range(max(r - _MAX_STEP, 0), min(r + _MAX_STEP + 1, radii)):
                total = totals[step - 1, before] - _BEND * (r - before) * (r - before)
                if total > best:
                    best, came[step, r] = total, before
            totals[step, r] += best
    r = radii // 2
    for step in range(steps - 1, -1, -1):
        path[step], r = r, came[step, r]
