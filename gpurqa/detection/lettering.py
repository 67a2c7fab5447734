"""Telling what was printed on a micrograph from what was photographed."""

import cv2
import numpy as np

from gpurqa._core.arrays import Pixels
from gpurqa.detection.found import Found, as_contour

_INK = 0.97  # of pure white, which allows for the errors of JPEG
_INKED_SHARE = 0.9
_SOFT_EDGE = np.ones((3, 3), np.uint8)


def without_lettering(objects: list[Found], grey: Pixels, background: str) -> list[Found]:
    """Leave out the objects whose bright parts are all pure white, or on a light background pure black.

    Even an overexposed coccolith has shades of grey. In a drawing nothing has, so all its objects are kept.
    """
    thinned = grey[::4, ::4]
    if np.mean(thinned == np.median(thinned)) > 0.5:
        return objects
    lightness = grey if background == "dark" else ~grey
    return [found for found in objects if not _is_printed(found, lightness)]


def _is_printed(found: Found, lightness: Pixels) -> bool:
    left, top, width, height = cv2.boundingRect(as_contour(found.outline))
    window = lightness[max(top, 0) : top + height, max(left, 0) : left + width]
    if not window.size:
        return False
    white = np.iinfo(lightness.dtype).max
    is_bright = window > (white + np.percentile(window, 10)) / 2
    if found.kind == "hammer":  # the lines of a scale bar may be so thin that only their crests are white
        window = cv2.dilate(window, _SOFT_EDGE)
    strokes = window[cv2.erode(is_bright.view(np.uint8), _SOFT_EDGE) > 0]
    return bool(strokes.size and np.mean(strokes > _INK * white) > _INKED_SHARE)
