"""The outlines of hammers and plates, each sought in a window round its candidate."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.detection.background import Substrate
from gpurqa.detection.candidates import Sightings
from gpurqa.detection.edges import Edges, rescaled
from gpurqa.detection.found import Floats, Found, paint
from gpurqa.detection.hammers import find_hammers
from gpurqa.detection.plates import find_plates

_LENGTHS = {"hammer": 1.6, "plate": 2}  # in semi-axes of the ellipse with the same second moments
_TRACED_LENGTHS = (60, 160)  # pixels; the window of a shorter or longer candidate is rescaled to these
_REACH = 0.9  # of a candidate's length: how far its window goes to each side
_CORE = 0.1  # of that length: how near to its centre the particle must come
_MAX_OFFSET = 0.3  # of that length: how far the outline's middle may lie from the candidate's
_MAX_LENGTH_RATIO = 1.6
_SHORTEST_T = 36  # pixels
_LEAST_SHORT_SCORE = 0.2  # of a candidate that is shorter than that, as most specks are
_T_SOLIDITY, _T_FILL = 0.6, 0.75  # a hammer fills less than these shares of its hull, and that of its box
_RIM_GLOW = 1.5  # pixels beyond an ellipse's outline that are still its own


def trace_straight(
    field: Floats, background: Substrate, candidates: dict[str, Sightings], ellipses: list[Found]
) -> list[Found]:
    """Give the hammers and plates whose candidates prove to have such an outline, apart from the ellipses."""
    clear_of_ellipses = np.ones(field.shape, np.uint8)
    for ellipse in ellipses:
        outwards = np.exp(1j * np.angle(ellipse.outline - ellipse.outline.mean()))
        paint(clear_of_ellipses, ellipse.outline + _RIM_GLOW * outwards, 0)
    is_free = (clear_of_ellipses > 0) & ~background.is_bare
    traced: list[Found] = []
    for kind in _LENGTHS:
        (centres, majors, _), scores = candidates[kind]
        lengths = _LENGTHS[kind] * abs(majors)
        is_tried = (lengths > _SHORTEST_T) | (scores > _LEAST_SHORT_SCORE)
        places = list(zip(centres[is_tried].tolist(), lengths[is_tried].tolist(), strict=True))
        for centre, length in places + (_t_shaped(is_free) if kind == "hammer" else []):
            if not _is_on_a_particle(is_free, centre, length):
                continue
            top, left = (max(round(at - _REACH * length), 0) for at in (centre.imag, centre.real))
            bottom, right = (max(round(at + _REACH * length), 0) for at in (centre.imag, centre.real))
            window = np.s_[top:bottom, left:right]
            if min(field[window].shape) < length / 2:
                continue
            step = length / float(np.clip(length, *_TRACED_LENGTHS))
            edges = Edges(field[window], step, complex(left, top))
            level = rescaled(background.grey[window], step)
            is_clear = rescaled(clear_of_ellipses[window].astype(np.float32), step) > 0.5
            particles = ((edges.grey > level + background.margin) & is_clear).view(np.uint8)
            if kind == "hammer":
                outlines = find_hammers(edges, level, particles, 2 * _MAX_LENGTH_RATIO * length)
            else:
                outlines = find_plates(edges, particles, length / _MAX_LENGTH_RATIO)
            fitting = [
                found
                for found in outlines
                if _is_at(found, centre, length) and not any(_is_at(found, *_span(other)) for other in traced)
            ]
            if fitting:
                traced.append(max(fitting, key=lambda found: found.seen * found.length))
    return traced


def _t_shaped(is_free: NDArray[np.bool_]) -> list[tuple[complex, float]]:
    """Give the middle and length of each particle that is slender and wide at one end only.

    The network overlooks some hammers that lie level, as scale bars do. Those are wide at both ends.
    """
    contours, _ = cv2.findContours(is_free.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    places = []
    for contour in contours:
        left, top, width, height = cv2.boundingRect(contour)
        hull = cv2.contourArea(cv2.convexHull(contour))
        is_slender = cv2.contourArea(contour) < _T_SOLIDITY * hull
        if max(width, height) > _SHORTEST_T and is_slender and hull < _T_FILL * width * height:
            places.append((complex(left + width / 2, top + height / 2), float(max(width, height))))
    return places


def _is_on_a_particle(is_free: NDArray[np.bool_], centre: complex, length: float) -> bool:
    """Tell quickly whether a particle that is no ellipse passes near a candidate's centre."""
    reach = _CORE * length
    rows, columns = (
        slice(max(round(at - reach), 0), max(round(at + reach), 0)) for at in (centre.imag, centre.real)
    )
    return bool(is_free[rows, columns].any())


def _span(found: Found) -> tuple[complex, float]:
    return complex(found.outline.mean()), found.length


def _is_at(found: Found, centre: complex, length: float) -> bool:
    """Tell whether an outline has about this middle and length."""
    own_centre, own_length = _span(found)
    is_near = abs(own_centre - centre) < _MAX_OFFSET * length
    return is_near and 1 / _MAX_LENGTH_RATIO < own_length / length < _MAX_LENGTH_RATIO
