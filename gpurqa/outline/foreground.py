"""The default segmentation: a method for each kind of background, chosen from the image itself."""

import math

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.blanks import is_empty
from gpurqa.outline.crowds import refuse_crowd, refuse_heap
from gpurqa.outline.image_stats import ImageStats, border, image_stats, median
from gpurqa.outline.noisy import noisy_foreground
from gpurqa.outline.plain import is_plain, plain_foreground
from gpurqa.outline.pose import pose_of
from gpurqa.outline.relief import SUBLEVELS, Relief, relief
from gpurqa.outline.repairs import bridged, count_pieces, seal_pockets
from gpurqa.outline.rim import rim_foreground
from gpurqa.outline.trace import Traced, trace

FILLS_FRAME = 0.85  # an object with more of the frame than this leaves no background to speak of
_MID_GREY = 255 / 2
_FRAME = 3  # pixels
_MIN_CROP = 24  # pixels a side, below which a rim cannot be told from chance
_INSET = np.s_[2:-2, 2:-2]
_DASHED, _COLONY = 0.3, 0.8  # of the foreground, which the largest piece of either stays below
_LOUDEST, _MIN_DETAIL = 32, 8  # standard deviations in grey levels: of camera noise, and of a scene
_PLAIN_REACH, _NOISY_REACH = 4, 12  # pixels to bridge; noise hides more of what holds an animal together
_MIN_FRAMED, _MAX_FRAMED = 0.02, 0.8  # of a picture with a line round it is object
_CLEARER = 1.5  # times as clear as luma must a channel be, to be used in its place
_SHADED_BORDER = 0.15  # of the border, which a foreground that is only shading takes in
_UNEXPLAINED = 0.6  # of the border's deviation, which is more than a fit leaves of shading
_MIN_BUSY, _MIN_BUSY_SIDE = 3, 5  # a border that may be an object: its deviation, and its frame's side
_PURE, _MIN_PURE = 6, 0.04  # grey levels from black or white, and the share of a border that is so near
_STRUCTURED = 0.6  # of a deviation outlasts smoothing, which leaves a third of that of noise
_DETAIL_OVER_GRAIN = 1.5
_MAX_ASPECT = 2.5  # of a frame cropped round a grain
_MOTTLE_OVER_GRAIN, _MIN_MOTTLE = 1.6, 1.5  # its border's deviation: over its usual step, and in grey levels


def find_object(grey: Bytes, colour: Bytes | None, stats: ImageStats, side: int) -> tuple[Bytes, Traced]:
    """Find and trace the foreground. The object is brighter (`side` 1), darker (-1) or either (0)."""
    foreground = _foreground(grey, colour, stats, side)
    found = trace(foreground)
    if found.area > FILLS_FRAME * grey.size and (inner := _within_frame(grey, colour, side)) is not None:
        foreground, found = inner, trace(inner)
    return foreground, trace(foreground) if seal_pockets(foreground, found) else found


def _within_frame(grey: Bytes, colour: Bytes | None, side: int) -> Bytes | None:
    """Segment again inside the border, in case that was a line drawn round the picture and no background."""
    if min(grey.shape) < _MIN_CROP:
        return None
    inside = np.s_[_FRAME:-_FRAME, _FRAME:-_FRAME]
    grey = grey[inside].copy()
    foreground = _foreground(grey, None if colour is None else colour[inside].copy(), image_stats(grey), side)
    return np.pad(foreground, _FRAME, mode="edge") if _MIN_FRAMED < foreground.mean() < _MAX_FRAMED else None


def _foreground(grey: Bytes, colour: Bytes | None, stats: ImageStats, side: int) -> Bytes:
    if is_empty(grey, colour, stats):
        return np.zeros_like(grey)
    if is_plain(stats):
        foreground = plain_foreground(grey, colour, stats, side)
        if takes_corner := _may_be_shading(foreground):
            refuse_heap(grey, stats.grain)
        if not (takes_corner and _is_shaded(grey, relief(grey))):
            return _joined(foreground, _PLAIN_REACH, _DASHED)
    return _on_uneven_background(grey, colour, stats, side)


def _on_uneven_background(grey: Bytes, colour: Bytes | None, stats: ImageStats, side: int) -> Bytes:
    picture, pose = grey if colour is None else colour, pose_of(grey, stats.background)
    grey = pose.apply(grey)
    found = relief(grey)
    pure = _background_behind(grey, stats, found)
    if pure is None and not is_plain(stats) and _is_mottled_crop(grey, found.sigma):
        inside = rim_foreground(picture, pose, side or found.leading_side)
        if inside is not None:
            return inside
    if found.sigma > _MIN_BUSY:
        refuse_heap(grey, stats.grain)
    if pure is not None:
        foreground = plain_foreground(grey, None, stats._replace(background=pure, noise=0.0), side)
        return pose.undo(_joined(foreground, _PLAIN_REACH, _DASHED))
    if colour is not None:  # a channel may show an object that luma hides
        tinted = max((relief(pose.apply(channel)) for channel in cv2.split(colour)), key=_clarity)
        found = tinted if _clarity(tinted) > _CLEARER * _clarity(found) else found
    foreground = noisy_foreground(found, side)
    if not cv2.countNonZero(foreground) and _is_full_of_detail(grey, found):
        darker = side < 0 if side else grey.mean() > _MID_GREY
        cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU | (cv2.THRESH_BINARY_INV if darker else 0), foreground)
    return pose.undo(_joined(foreground, _NOISY_REACH, _COLONY))


def _joined(foreground: Bytes, least_reach: int, scattered: float) -> Bytes:
    pieces = count_pieces(foreground, wipes_specks=True)
    refuse_crowd(foreground, pieces)  # bridges would make one object of it
    return bridged(foreground, pieces, least_reach, scattered)


def _may_be_shading(foreground: Bytes) -> bool:
    """Tell whether the foreground takes in a corner, and a good part of the border."""
    if not (foreground[0, 0] or foreground[0, -1] or foreground[-1, 0] or foreground[-1, -1]):
        return False
    return min(foreground.shape) >= _MIN_CROP and bool(border(foreground[_INSET]).mean() > _SHADED_BORDER)


def _is_shaded(grey: Bytes, found: Relief) -> bool:
    """Tell whether the fitted background explains most of what varies along the border."""
    left = border(found.height[_INSET]).std() / SUBLEVELS
    return bool(left < min(_UNEXPLAINED * border(cv2.blur(grey, (3, 3))[_INSET]).std(), _MIN_DETAIL))


def _background_behind(grey: Bytes, stats: ImageStats, found: Relief) -> float | None:
    """Give black or white if the border's "noise" is an object, with that background showing through."""
    if found.sigma < _MIN_BUSY or min(grey.shape) < _MIN_BUSY_SIDE:
        return None
    tone = 255 if stats.background > _MID_GREY else 0
    ring = border(grey[_INSET]).astype(np.int16)
    pure = np.count_nonzero(np.abs(ring - tone) <= _PURE) >= _MIN_PURE * len(ring)
    structured = pure and border(cv2.blur(grey, (3, 3))[_INSET]).std() > _STRUCTURED * ring.std()
    return float(tone) if structured and not _is_shaded(grey, found) else None


def _is_full_of_detail(grey: Bytes, found: Relief) -> bool:
    """Tell whether a frame in which nothing stands out is full of more detail than noise gives."""
    grain = cv2.norm(grey, cv2.blur(grey, (3, 3))) / math.sqrt(grey.size)
    return bool(
        grain > _LOUDEST or found.height.std() / SUBLEVELS > max(_DETAIL_OVER_GRAIN * grain, _MIN_DETAIL)
    )


def _is_mottled_crop(grey: Bytes, sigma: float) -> bool:
    """Tell whether a frame is squarish, and its border varies more than its pixel noise explains."""
    if min(grey.shape) < max(_MIN_CROP, max(grey.shape) / _MAX_ASPECT):
        return False
    ring: Pixels = border(grey[_INSET])
    step = median(np.abs(np.diff(ring.astype(np.int16)))) + 0.5  # steps are whole levels, rounded down
    return bool(sigma > max(_MOTTLE_OVER_GRAIN * step, _MIN_MOTTLE))


def _clarity(found: Relief) -> float:
    return found.peak / found.sigma
