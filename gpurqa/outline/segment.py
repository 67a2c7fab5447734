"""Pixels to a `Shape`."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline.foreground import find_object
from gpurqa.outline.grey import Picture, as_image, as_mask, as_picture, eight_bit
from gpurqa.outline.marks import find_marks, paint_out
from gpurqa.outline.options import Segmentation
from gpurqa.outline.pieces import Bytes
from gpurqa.outline.shape import Shape
from gpurqa.outline.survey import Survey, border, median, survey
from gpurqa.outline.trace import Traced, trace

_DEFAULT = Segmentation()
_SIDES = {"auto": 0, "dark": 1, "light": -1}  # which way the object lies from the ground


def find_shape(
    pixels: ArrayLike, segmentation: Segmentation = _DEFAULT, mask: ArrayLike | None = None
) -> Shape:
    """Find an image's object, its outline and its distance series.

    Parameters
    ----------
    pixels : array_like
        (H, W), or (H, W, C) with grey, grey and alpha, RGB or RGBA. Booleans, integers, or floats in 0..1.
    segmentation : Segmentation
        What is known of the ground, the threshold and the footer.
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
        picture = as_picture(image)
        return _shape(image, picture, _look(picture)[1], foreground, trace(foreground), side)

    if segmentation.footer:
        if segmentation.footer >= len(image):
            reason = f"a footer of {segmentation.footer} rows leaves nothing of the image's {len(image)}"
            raise Unmeasurable(Status.BLANK, reason)
        image = image[: -segmentation.footer]
    picture = as_picture(image)
    grey, seen = _look(picture)
    if seen.ruled:
        if not seen.two_valued or picture.colour is not None:
            picture, grey, seen = _unmarked(picture, grey, seen, segmentation.footer is None)
            image = image[: len(grey)]
        elif _is_only_a_scale(grey, seen):
            raise Unmeasurable(Status.BLANK, "the image holds only a scale bar")

    if segmentation.threshold is not None:
        foreground = _beyond(picture, segmentation.threshold * picture.gain, side, _ground(picture, seen))
    elif seen.two_valued and (seen.low < seen.high or picture.colour is None):
        foreground = _other_value(grey, seen, side)
    else:
        return _shape(image, picture, seen, *find_object(grey, picture.colour, seen, side), side)
    return _shape(image, picture, seen, foreground, trace(foreground), side)


def _look(picture: Picture) -> tuple[Bytes, Survey]:
    grey = eight_bit(picture)
    return grey, survey(grey)


def _unmarked(
    picture: Picture, grey: Bytes, seen: Survey, find_footer: bool
) -> tuple[Picture, Bytes, Survey]:
    rows, stains, _ = find_marks(grey, seen, find_footer)
    if rows == len(grey) and stains is None:
        return picture, grey, seen

    def clean(image: NDArray[Any]) -> NDArray[Any]:
        return image[:rows] if stains is None else paint_out(image[:rows], stains)

    colour = None if picture.colour is None else clean(picture.colour)
    picture = picture._replace(grey=clean(picture.grey), colour=colour)
    return picture, *_look(picture)


def _is_only_a_scale(grey: Bytes, seen: Survey) -> bool:
    """Tell whether a two-valued image, from which nothing is cropped, has a labelled bar and nothing else."""
    drawn = grey != seen.ground
    if 4 * np.count_nonzero(drawn) > drawn.size or np.count_nonzero(drawn.any(axis=1)) > 100:
        return False
    _, stains, labelled = find_marks(grey, seen, find_footer=False)
    return labelled and stains is not None and bool(stains[drawn].all())


def _ground(picture: Picture, seen: Survey) -> float:
    return seen.ground if picture.white == 255 else median(border(picture.grey))


def _beyond(picture: Picture, level: float, side: int, ground: float) -> Bytes:
    level = round(level, 6)  # 0.2 × 255 must be level 51
    darker = side < 0 if side else ground > level or ground == level == picture.white
    beyond: NDArray[np.bool_] = picture.grey < level if darker else picture.grey > level
    return beyond.view(np.uint8)


def _other_value(grey: Bytes, seen: Survey, side: int) -> Bytes:
    """Mark the value that is not the ground, which on an evenly split border is the commoner value."""
    brighter: NDArray[Any] = cv2.threshold(grey, seen.low, 1, cv2.THRESH_BINARY)[1]
    if side == 0:
        middle = (seen.low + seen.high) / 2
        light = 2 * cv2.countNonZero(brighter) > grey.size if seen.ground == middle else seen.ground > middle
        side = -1 if light else 1
    return brighter ^ 1 if side < 0 and seen.low < seen.high else brighter


def _shape(
    image: NDArray[Any], picture: Picture, seen: Survey, foreground: Bytes, found: Traced, side: int
) -> Shape:
    mask, outline, series, area, centroid, touches_border = found
    bright, white, ground = picture.grey, picture.white, _ground(picture, seen)
    if side < 0 if side else ground > cv2.mean(bright, mask)[0]:
        bright, ground = ~bright if white == 255 else white - bright, white - ground
    return Shape(
        np.ascontiguousarray(image),
        picture.colour,
        bright,
        white,
        ground,
        mask.view(np.bool_),
        foreground.view(np.bool_),
        outline,
        series,
        area,
        centroid,
        touches_border,
    )
