"""Pixels to a `Shape`."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline.blanks import LUMA_STEP
from gpurqa.outline.crowds import refuse_crowd
from gpurqa.outline.foreground import FILLS_FRAME, find_object
from gpurqa.outline.grey import Picture, as_image, as_mask, as_picture, eight_bit
from gpurqa.outline.image_stats import ImageStats, border, image_stats, median
from gpurqa.outline.lighting import evenly_lit
from gpurqa.outline.margins import within_margins
from gpurqa.outline.marks import clear_outside, find_marks, paint_out
from gpurqa.outline.repairs import count_pieces
from gpurqa.outline.shape import Segmentation, Shape
from gpurqa.outline.trace import Traced, trace

_DEFAULT = Segmentation()
_SIDES = {"auto": 0, "dark": 1, "light": -1}  # which way the object lies from the background
_THIN_MARGIN = 3  # pixels: no more than this is a line round the picture, whatever that shows
_MIN_CONTRAST = 16 / 255  # of white, between a rectangular object and its background
_MAX_SCALE_SHARE, _MAX_SCALE_ROWS = 0.25, 100  # the most of an image that a scale bar and its text cover


def find_shape(
    pixels: ArrayLike, segmentation: Segmentation = _DEFAULT, mask: ArrayLike | None = None
) -> Shape:
    """Find an image's object, its outline and its distance series.

    Parameters
    ----------
    pixels : array_like
        (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA. Booleans, integers or floats.
    segmentation : Segmentation
        What is known of the background, the threshold and the footer.
    mask : array_like, optional
        An image of the picture's size whose non-zero pixels are the foreground. It is used as it stands, and
        `threshold` and `footer` do not apply.

    Returns
    -------
    Shape

    Raises
    ------
    Unmeasurable
        With the status `unreadable`, `too_large`, `bad_mask`, `blank`, `crowded` or `too_long`.
    """
    image = as_image(pixels)
    side = _SIDES[segmentation.background]
    if mask is not None:
        foreground = as_mask(mask)
        if foreground.shape != image.shape[:2]:
            sizes = (f"{each.shape[1]} x {each.shape[0]}" for each in (foreground, image))
            raise Unmeasurable(Status.BAD_MASK, "the mask has {} pixels, and its image {}".format(*sizes))
        view = _look(as_picture(image, segmentation.bit_depth))
        return _shape(image, view, foreground, trace(foreground), side)

    if segmentation.footer:
        if segmentation.footer >= len(image):
            reason = f"a footer of {segmentation.footer} rows leaves nothing of the image's {len(image)}"
            raise Unmeasurable(Status.BLANK, reason)
        image = image[: -segmentation.footer]
    view = _look(as_picture(image, segmentation.bit_depth), finds_strokes=True)
    return _within_margins(image, view, segmentation) or _segment(image, view, segmentation)


class _View(NamedTuple):
    picture: Picture
    grey: Bytes
    """The picture in the 8 bits that segmentation works in."""
    stats: ImageStats


def _look(picture: Picture, finds_strokes: bool = False) -> _View:
    grey = eight_bit(picture)
    return _View(picture, grey, image_stats(grey, finds_strokes))


def _within_margins(image: Pixels, whole: _View, segmentation: Segmentation) -> Shape | None:
    """Segment the picture within a margin. Gives None if there is none, or if it surrounds an object."""
    picture = whole.picture
    if whole.stats.two_valued:
        return None
    box = within_margins(picture.grey, picture.white)
    if (box.height, box.width) == picture.grey.shape:
        return None
    cropped = picture._replace(cut_out=None).changed(lambda each: each[box.slices].copy())
    view = _look(cropped, finds_strokes=True)
    background, outside = _background(view), np.ones(picture.grey.shape, np.uint8)
    outside[box.slices] = 0
    margin = max(box.left, box.top, picture.grey.shape[1] - box.right, len(outside) - box.bottom)
    step = abs(cv2.mean(picture.grey, outside)[0] - background) / picture.white
    may_be_object = margin > _THIN_MARGIN and step > _MIN_CONTRAST
    # A camera's background is noisy, or else cut off at black or white. Any other flat tone was drawn.
    if (
        may_be_object
        and not view.stats.noise
        and _MIN_CONTRAST < background / picture.white < 1 - _MIN_CONTRAST
    ):
        return None
    try:
        shape = _segment(image[box.slices], view, segmentation)
    except Unmeasurable as error:
        if may_be_object and error.status is Status.BLANK:
            return None
        raise
    shape.origin = box.left, box.top
    return None if may_be_object and shape.area > FILLS_FRAME * shape.mask.size else shape


def _segment(image: Pixels, view: _View, segmentation: Segmentation) -> Shape:
    side = _SIDES[segmentation.background]
    if view.stats.ruled:
        if not view.stats.two_valued or view.picture.colour is not None:
            view = _unmarked(view, segmentation.footer is None)
            image = image[: len(view.grey)]
        elif _is_only_a_scale(view.grey, view.stats):
            raise Unmeasurable(Status.BLANK, "the image holds only a scale bar")

    picture, grey, stats = view
    if segmentation.threshold is not None:
        level = (segmentation.threshold - picture.black) * picture.gain
        foreground = _beyond(picture, level, side, _background(view))
    elif picture.cut_out is not None:
        foreground = picture.cut_out
    elif _is_silhouette(view):
        foreground = _other_value(grey, stats, side)
    else:
        if (evened := evenly_lit(*view)) is not None:
            picture, grey, stats = view = _look(evened)
        shape = _shape(
            image, view, *find_object(grey, picture.colour, stats, side), side or _only_side(stats)
        )
        shape.mask_is_exact = False
        return shape
    refuse_crowd(foreground, count_pieces(foreground, wipes_specks=False))
    return _shape(image, view, foreground, trace(foreground), side or _only_side(stats))


def _only_side(stats: ImageStats) -> int:
    """Give the side on which an object must lie if the background is at one end of the greys, or else 0."""
    return (stats.background == stats.low) - (stats.background == stats.high)


def _unmarked(view: _View, find_footer: bool) -> _View:
    marks = find_marks(view.grey, view.stats, find_footer)
    if marks.rows == len(view.grey) and marks.overlay_mask is None:
        return view

    def clean(image: Pixels) -> Pixels:
        image = image[: marks.rows]
        image = image if marks.overlay_mask is None else paint_out(image, marks.overlay_mask)
        return image if marks.bracketed is None else clear_outside(image, marks.bracketed)

    return _look(view.picture.changed(clean))


def _is_only_a_scale(grey: Bytes, stats: ImageStats) -> bool:
    """Tell whether a two-valued image, from which nothing is cropped, has a labelled bar and nothing else."""
    drawn = grey != stats.background
    if np.count_nonzero(drawn) > _MAX_SCALE_SHARE * drawn.size:
        return False
    if np.count_nonzero(drawn.any(axis=1)) > _MAX_SCALE_ROWS:
        return False
    marks = find_marks(grey, stats, find_footer=False)
    return marks.labelled and marks.overlay_mask is not None and bool(marks.overlay_mask[drawn].all())


def _is_silhouette(view: _View) -> bool:
    """Tell whether an image has two values. In colour, two that are very close may be a JPEG's noise."""
    stats = view.stats
    return stats.two_valued and (view.picture.colour is None or stats.high - stats.low > LUMA_STEP)


def _background(view: _View) -> float:
    return view.stats.background if view.picture.white == 255 else median(border(view.picture.grey))


def _beyond(picture: Picture, level: float, side: int, background: float) -> Bytes:
    level = round(level, 6)  # 0.2 × 255 must be level 51
    darker = side < 0 if side else background > level or background == level == picture.white
    beyond: NDArray[np.bool_] = picture.grey < level if darker else picture.grey > level
    return beyond.view(np.uint8)


def _other_value(grey: Bytes, stats: ImageStats, side: int) -> Bytes:
    """Mark the value that is not the background, which on an evenly split border is the commoner value."""
    brighter: Pixels = cv2.threshold(grey, stats.low, 1, cv2.THRESH_BINARY)[1]
    if side == 0:
        middle = (stats.low + stats.high) / 2
        light = (
            2 * cv2.countNonZero(brighter) > grey.size
            if stats.background == middle
            else stats.background > middle
        )
        side = -1 if light else 1
    return brighter ^ np.uint8(1) if side < 0 and stats.low < stats.high else brighter


def _shape(image: Pixels, view: _View, foreground: Bytes, found: Traced, side: int) -> Shape:
    picture = view.picture
    mask, outline, series, area, centroid, touches_border = found
    bright, white, background = picture.grey, picture.white, _background(view)
    if inverted := bool(side < 0 if side else background > cv2.mean(bright, mask)[0]):
        bright, background = ~bright if white == 255 else white - bright, white - background
    return Shape(
        np.ascontiguousarray(image),
        picture.colour,
        bright,
        white,
        background,
        mask.view(np.bool_),
        foreground.view(np.bool_),
        outline,
        series,
        area,
        centroid,
        touches_border,
        inverted=inverted,
    )
