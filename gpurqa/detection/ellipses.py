"""The outlines of elliptical coccoliths: each candidate is fitted to its rim, which is then followed."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.candidates import Sightings
from gpurqa.detection.conics import Ellipses, fit
from gpurqa.detection.edges import Edges
from gpurqa.detection.found import Floats, Found, Points
from gpurqa.detection.nested import choose_shields
from gpurqa.detection.pores import is_glow

SURE_SCORE = 0.49
"""A candidate with a higher score than this is a coccolith."""

_LONGEST_TRACED = 128  # pixels; a longer ellipse is traced in a field that is halved until it is not
_MIN_SEEN = 0.4  # the share of a rim that must lie on an edge for the edges to be trusted over the network
_MAX_REFIT = 0.15  # of the radius: a fit that strays further has slipped to a ring or a neighbour
_EXACT_SHARE = 0.6  # of a rim: if so much lies exactly on an edge, it is an ellipse whatever its score
_EXACT_LENGTH = 32  # pixels; any shorter blob is nearly an ellipse
_MAX_ELONGATED = 2.2
_RIM_POINTS, _EXACT_POINTS, _OUTLINE_POINTS = 48, 64, 180
_EXACT_SLANT, _TRUE_SLANT, _FIT_SLANT, _OUTLINE_SLANT = 9, 11, 22, 35  # degrees between an edge and the rim
_EXACT_SHIFT, _ON_RIM_SHIFT, _ON_TOP_SHIFT = (0.15, 0.015), (0.5, 0.015), (0.4, 0.025)
"""How far off the ellipse an edge may lie, as pixels plus radii."""
_ON_TOP_REACH, _OUTLINE_REACH = (2, 0.05), (2.5, 0.11)
"""How far off it an edge is sought, as pixels or radii, whichever is more."""
_GLOW_PENALTY = 0.3  # off the score of one that looks like the lip of a pore
_DWARF_PENALTY = 0.25  # off the score of one far smaller than the field's others, which is most often debris
_DWARF_SIZES = (
    0.5,
    0.8,
)  # of the field's usual length: that penalty is whole at the first, and nil at the second
_NARROWING = ((0.16, 0.1), (0.12, 0.06), (0.08, 0.03), (0.06, 0.02))
"""For each refit, in radii: how far from the rim edges are sought, and how far off they lose their weight."""
_GROWTHS = ((1, 1), (1.3, 1.3), (1, 1.3))
"""Of the two axes: the network may see only the inner part of a plain shield, or flatten a broken one."""
_WIDE_START = ((0.35, 0.3), (0.3, 0.2), (0.2, 0.1))


def find_ellipses(field: Floats, candidates: Sightings) -> list[Found]:
    """Fit the candidates to a field whose range is 0 to 1, and trace those that are coccoliths."""
    steps = 2 ** np.ceil(np.log2(2 * abs(candidates.ellipses.major) / _LONGEST_TRACED)).clip(0)
    scales = [(Edges(field, step), steps == step) for step in np.unique(steps).tolist()]
    ellipses, scores = deepcopy(candidates)
    proofs = np.zeros_like(scores)
    for edges, rows in scales:
        fitted, proofs[rows] = _fitted(edges, _at_scale(edges, ellipses.take(rows)))
        ellipses.centre[rows] = edges.to_field(fitted.centre)
        ellipses.major[rows], ellipses.minor[rows] = fitted.major * edges.step, fitted.minor * edges.step
    scores -= _GLOW_PENALTY * is_glow(field, ellipses)
    dwarfishness = _dwarfishness(ellipses, scores)
    # Round grains have exact rims too, so that proves little of a dwarf.
    scores = np.maximum(scores - _DWARF_PENALTY * dwarfishness, proofs * (1 - dwarfishness))
    is_chosen = choose_shields(ellipses, scores, SURE_SCORE)
    return [
        found
        for edges, rows in scales
        for found in _outlined(edges, _at_scale(edges, ellipses.take(rows & is_chosen)))
    ]


def _at_scale(edges: Edges, ellipses: Ellipses) -> Ellipses:
    return Ellipses(
        edges.from_field(ellipses.centre), ellipses.major / edges.step, ellipses.minor / edges.step
    )


def _dwarfishness(ellipses: Ellipses, scores: Floats) -> Floats:
    """Give 0 for an ellipse of about the usual size in its field, rising to 1 for a far smaller one."""
    sizes, is_sure = abs(ellipses.major), scores > SURE_SCORE
    if not is_sure.any():
        return np.zeros_like(scores)
    weights = scores[is_sure] - SURE_SCORE
    usual = np.quantile(sizes[is_sure], 0.5, weights=weights, method="inverted_cdf")
    return np.asarray(np.interp(sizes / usual, _DWARF_SIZES, (1, 0)), np.float32)


def _fitted(edges: Edges, given: Ellipses) -> tuple[Ellipses, Floats]:
    """Fit candidates to their rims. Give also the score that an exact rim earns, as a plain shield's does."""
    best = _refitted(edges, given, _NARROWING, _MAX_REFIT)
    best_share = _exact_share(edges, best)
    for longer, wider in _GROWTHS:
        rows = np.flatnonzero((best_share < _EXACT_SHARE) & (2 * longer * abs(given.major) > _EXACT_LENGTH))
        centre, major, minor = given.take(rows)
        start = Ellipses(centre, longer * major, np.minimum(wider * minor, longer * abs(major)))
        free = _refitted(edges, start, _WIDE_START + _NARROWING, 3 * _MAX_REFIT)
        share = _exact_share(edges, free)
        is_exact = share > _EXACT_SHARE
        for column, fitted in zip((*best, best_share), (*free, share), strict=True):
            column[rows[is_exact]] = fitted[is_exact]
    return best, np.where(best_share > _EXACT_SHARE, SURE_SCORE + best_share - _EXACT_SHARE, 0)


def _exact_share(edges: Edges, ellipses: Ellipses) -> Floats:
    """Give the share of each rim that lies exactly on an edge, or 0 if that would prove nothing."""
    rim, inwards = ellipses.rims(_EXACT_POINTS)
    shift, turned = edges.nearest(rim, inwards, 3)
    is_exact = _rises(edges, turned, _EXACT_SLANT) & _is_within(shift, _EXACT_SHIFT, _radii(ellipses))
    major = abs(ellipses.major)
    is_telling = (2 * major > _EXACT_LENGTH) & (major < _MAX_ELONGATED * ellipses.minor)
    return np.asarray(is_exact.mean(axis=1) * is_telling, np.float32)


def _radii(ellipses: Ellipses) -> Floats:
    """Give the radius of the circle with each ellipse's area, as a column."""
    return np.asarray(np.sqrt(abs(ellipses.major) * ellipses.minor)[:, None])


def _reach(pixels_or_radii: tuple[float, float], radii: Floats) -> Floats:
    return np.asarray(np.maximum(pixels_or_radii[0], pixels_or_radii[1] * radii))


def _is_within(shifts: Floats, pixels_and_radii: tuple[float, float], radii: Floats) -> NDArray[np.bool_]:
    return abs(shifts) < pixels_and_radii[0] + pixels_and_radii[1] * radii


def _rises(edges: Edges, turned: Points, degrees: float) -> NDArray[np.bool_]:
    """Tell which gradients are those of an edge that faces inwards, to within an angle."""
    return (turned.real > edges.least) & (abs(turned.imag) < math.tan(math.radians(degrees)) * turned.real)


def _falls(edges: Edges, rim: Points, inwards: Points, radius: Floats) -> NDArray[np.bool_]:
    """Tell where a rim is darker than what lies outside it, as on top of a brighter particle."""
    shift, turned = edges.nearest(rim, -inwards, _reach(_ON_TOP_REACH, radius))
    return _rises(edges, turned, _TRUE_SLANT) & _is_within(shift, _ON_TOP_SHIFT, radius)


def _refitted(
    edges: Edges, given: Ellipses, rounds: Sequence[tuple[float, float]], leeway: float
) -> Ellipses:
    """Fit each ellipse to the edges near its rim, and then to those that are nearer."""
    ellipses, radii = given, _radii(given)
    for reach, tolerance in rounds:
        rim, inwards = ellipses.rims(_RIM_POINTS)
        shift, turned = edges.nearest(rim, inwards, np.maximum(reach * radii, 2))
        on_edge = _rises(edges, turned, _FIT_SLANT)
        weights = on_edge / (1 + (shift / np.maximum(tolerance * radii, 0.8)) ** 2) ** 2
        fitted = fit(rim + shift * inwards, weights)
        with np.errstate(invalid="ignore"):
            strayed = abs(fitted.radii(given.rims(16)[0]) - 1).max(axis=1)
        is_better = (on_edge.mean(axis=1) > _MIN_SEEN) & (strayed < leeway)
        ellipses = Ellipses(*(np.where(is_better, *pair) for pair in zip(fitted, ellipses, strict=True)))
    return ellipses


def _outlined(fine: Edges, ellipses: Ellipses) -> Iterator[Found]:
    """Follow each rim where it is seen, and bridge the gaps along the ellipse."""
    count = _OUTLINE_POINTS
    rims, normals = ellipses.rims(count)
    radii = _radii(ellipses)
    shifts, gradients = fine.nearest(rims, normals, _reach(_OUTLINE_REACH, radii))
    # A rim may spiral, but the edge of a break or of a neighbour leaves the ellipse at a slant.
    heading = scipy.ndimage.uniform_filter1d(gradients, 5, axis=1, mode="wrap")
    is_off = ~_is_within(shifts, _ON_RIM_SHIFT, radii)
    is_gap = ~_rises(fine, gradients, _OUTLINE_SLANT) | (is_off & ~_rises(fine, heading, _TRUE_SLANT))
    on_top = is_gap & _falls(fine, rims, normals, radii)
    shifts, is_gap, is_off = shifts * ~on_top, is_gap & ~on_top, is_off & ~on_top
    between_gaps = scipy.ndimage.grey_closing(is_gap, (1, count // 12), mode="wrap")
    for rim, inwards, shift, on_edge in zip(
        rims, normals, shifts, ~is_gap & ~(between_gaps & is_off), strict=True
    ):
        if on_edge.mean() > _MIN_SEEN:
            shift = np.interp(np.arange(count), np.flatnonzero(on_edge), shift[on_edge], period=count)
            rim = rim + scipy.ndimage.median_filter(shift, 3, mode="wrap") * inwards
        yield Found.along("ellipse", fine.to_field(rim), on_edge)
