"""Pixels to a `Shape`."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline.foreground import find_object
from gpurqa.outline.grey import Picture, as_image, as_mask, as_picture, eight_bit
from gpurqa.outline.image_stats import ImageStats, border, image_stats, median
from gpurqa.outline.marks import find_marks, paint_out
from gpurqa.outline.shape import Segmentation, Shape
from gpurqa.outline.trace import Traced, trace

_DEFAULT = Segmentation()
_SIDES = {"auto": 0, "dark": 1, "light": -1}  # which way the object lies from the background


def find_shape(
    pixels: ArrayLike, segmentation: Segmentation = _DEFAULT, mask: ArrayLike | None = None
) -> Shape:
    """Find an image's object, its outline and its distance series.

    Parameters
    ----------
    pixels : array_like
        (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA. Booleans, integers, or floats in 0..1.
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
        With the status `unreadable`, `too_large`, `bad_mask`, `blank` or `too_long`.
    """
    image = as_image(pixels)
    side = _SIDES[segmentation.background]
    if mask is not None:
        foreground = as_mask(mask)
        if foreground.shape != image.shape[:2]:
            sizes = (f"{each.shape[1]} x {each.shape[0]}" for each in (foreground, image))
            raise Unmeasurable(Status.BAD_MASK, "the mask has {} pixels, and its image {}".format(*sizes))
        picture = as_picture(image, segmentation.bit_depth)
        return _shape(image, picture, _look(picture)[1], foreground, trace(foreground), side)

    if segmentation.footer:
        if segmentation.footer >= len(image):
            reason = f"a footer of {segmentation.footer} rows leaves nothing of the image's {len(image)}"
            raise Unmeasurable(Status.BLANK, reason)
        image = image[: -segmentation.footer]
    picture = as_picture(image, segmentation.bit_depth)
    grey, stats = _look(picture)
    if stats.ruled:
        if not stats.two_valued or picture.colour is not None:
            picture, grey, stats = _unmarked(picture, grey, stats, segmentation.footer is None)
            image = image[: len(grey)]
        elif _is_only_a_scale(grey, stats):
            raise Unmeasurable(Status.BLANK, "the image holds only a scale bar")

    if segmentation.threshold is not None:
        foreground = _beyond(
            picture, segmentation.threshold * picture.gain, side, _background(picture, stats)
        )
    elif stats.two_valued and (stats.low < stats.high or picture.colour is None):
        foreground = _other_value(grey, stats, side)
    else:
        shape = _shape(image, picture, stats, *find_object(grey, picture.colour, stats, side), side)
        shape.mask_is_exact = False
        return shape
    return _shape(image, picture, stats, foreground, trace(foreground), side)


def _look(picture: Picture) -> tuple[Bytes, ImageStats]:
    grey = eight_bit(picture)
    return grey, image_stats(grey)


def _unmarked(
    picture: Picture, grey: Bytes, stats: ImageStats, find_footer: bool
) -> tuple[Picture, Bytes, ImageStats]:
    rows, overlay_mask, _ = find_marks(grey, stats, find_footer)
    if rows == len(grey) and overlay_mask is None:
        return picture, grey, stats

    def clean(image: Pixels) -> Pixels:
        return image[:rows] if overlay_mask is None else paint_out(image[:rows], overlay_mask)

    colour = None if picture.colour is None else clean(picture.colour)
    picture = picture._replace(grey=clean(picture.grey), colour=colour)
    return picture, *_look(picture)


def _is_only_a_scale(grey: Bytes, stats: ImageStats) -> bool:
    """Tell whether a two-valued image, from which nothing is cropped, has a labelled bar and nothing else."""
    drawn = grey != stats.background
    if 4 * np.count_nonzero(drawn) > drawn.size or np.count_nonzero(drawn.any(axis=1)) > 100:
        return False
    _, overlay_mask, labelled = find_marks(grey, stats, find_footer=False)
    return labelled and overlay_mask is not None and bool(overlay_mask[drawn].all())


def _background(picture: Picture, stats: ImageStats) -> float:
    return stats.background if picture.white == 255 else median(border(picture.grey))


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


def _shape(
    image: Pixels, picture: Picture, stats: ImageStats, foreground: Bytes, found: Traced, side: int
) -> Shape:
    mask, outline, series, area, centroid, touches_border = found
    bright, white, background = picture.grey, picture.white, _background(picture, stats)
    if side < 0 if side else background > cv2.mean(bright, mask)[0]:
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
    )
