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

SURE_SCORE = 0.47
"""A candidate with a higher score than this is a coccolith."""

_LONGEST_TRACED = 128  # pixels; a longer ellipse is traced in a field that is halved until it is not
_MIN_SEEN = 0.4  # the share of a rim that must lie on an edge for the edges to be trusted over the network
_MAX_REFIT = 0.15  # of the radius: a fit that strays further has slipped to a ring or a neighbour
_EXACT_SHARE = 0.6  # of a rim: if so much lies exactly on an edge, it is an ellipse whatever its score
_EXACT_LENGTH = 32  # pixels; any shorter blob is nearly an ellipse
_MAX_ELONGATED = 2.2
_RIMLESS_PENALTY = 0.15  # off the score of a candidate with no rim at all, such as the glow round a pore
_DWARF_PENALTY = 0.2  # off the score of one far smaller than the field's others, which is most often debris
_DWARF_SIZE = 0.7  # of the field's usual length: that penalty starts here, and is whole at half of this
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
        scores[rows] -= _RIMLESS_PENALTY * _rimlessness(edges, fitted)
        ellipses.centre[rows] = edges.to_field(fitted.centre)
        ellipses.major[rows], ellipses.minor[rows] = fitted.major * edges.step, fitted.minor * edges.step
    scores = np.maximum(scores - _DWARF_PENALTY * _dwarfishness(ellipses, scores), proofs)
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


def _rimlessness(edges: Edges, ellipses: Ellipses) -> Floats:
    """Give 1 if an ellipse has no edge along its rim, falling to 0 if half of the rim has one."""
    rim, inwards = ellipses.rims(48)
    _, turned = edges.nearest(rim, inwards, np.maximum(0.08 * _radii(ellipses), 2))
    return np.asarray((1 - 2 * _rises(edges, turned, 22).mean(axis=1)).clip(0), np.float32)


def _dwarfishness(ellipses: Ellipses, scores: Floats) -> Floats:
    """Give 0 for an ellipse of about the usual size in its field, rising to 1 for a far smaller one."""
    sizes, is_sure = abs(ellipses.major), scores > SURE_SCORE
    if not is_sure.any():
        return np.zeros_like(scores)
    weights = scores[is_sure] - SURE_SCORE
    usual = np.quantile(sizes[is_sure], 0.5, weights=weights, method="inverted_cdf")
    return np.asarray(np.log2(_DWARF_SIZE * usual / sizes).clip(0, 1), np.float32)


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
    rim, inwards = ellipses.rims(64)
    shift, turned = edges.nearest(rim, inwards, 3)
    is_exact = _rises(edges, turned, 9) & (abs(shift) < 0.15 + 0.015 * _radii(ellipses))
    major = abs(ellipses.major)
    is_telling = (2 * major > _EXACT_LENGTH) & (major < _MAX_ELONGATED * ellipses.minor)
    return np.asarray(is_exact.mean(axis=1) * is_telling, np.float32)


def _radii(ellipses: Ellipses) -> Floats:
    """Give the radius of the circle with each ellipse's area, as a column."""
    return np.asarray(np.sqrt(abs(ellipses.major) * ellipses.minor)[:, None])


def _rises(edges: Edges, turned: Points, degrees: float) -> NDArray[np.bool_]:
    """Tell which gradients are those of an edge that faces inwards, to within an angle."""
    return (turned.real > edges.least) & (abs(turned.imag) < math.tan(math.radians(degrees)) * turned.real)


def _falls(edges: Edges, rim: Points, inwards: Points, radius: Floats) -> NDArray[np.bool_]:
    """Tell where a rim is darker than what lies outside it, as on top of a brighter particle."""
    shift, turned = edges.nearest(rim, -inwards, np.maximum(0.05 * radius, 2))
    return _rises(edges, turned, 12) & (abs(shift) < 0.4 + 0.025 * radius)


def _refitted(
    edges: Edges, given: Ellipses, rounds: Sequence[tuple[float, float]], leeway: float
) -> Ellipses:
    """Fit each ellipse to the edges near its rim, and then to those that are nearer."""
    ellipses, radii = given, _radii(given)
    for reach, tolerance in rounds:
        rim, inwards = ellipses.rims(48)
        shift, turned = edges.nearest(rim, inwards, np.maximum(reach * radii, 2))
        on_edge = _rises(edges, turned, 22)
        weights = on_edge / (1 + (shift / np.maximum(tolerance * radii, 0.8)) ** 2) ** 2
        fitted = fit(rim + shift * inwards, weights)
        with np.errstate(invalid="ignore"):
            strayed = abs(fitted.radii(given.rims(16)[0]) - 1).max(axis=1)
        is_better = (on_edge.mean(axis=1) > _MIN_SEEN) & (strayed < leeway)
        ellipses = Ellipses(*(np.where(is_better, *pair) for pair in zip(fitted, ellipses, strict=True)))
    return ellipses


def _outlined(fine: Edges, ellipses: Ellipses) -> Iterator[Found]:
    """Follow each rim where it is seen, and bridge the gaps along the ellipse."""
    count = 180
    rims, normals = ellipses.rims(count)
    radii = _radii(ellipses)
    shifts, gradients = fine.nearest(rims, normals, np.maximum(0.11 * radii, 2.5))
    # A rim may spiral, but the edge of a break or of a neighbour leaves the ellipse at a slant.
    heading = scipy.ndimage.uniform_filter1d(gradients, 5, axis=1, mode="wrap")
    is_off = abs(shifts) > 0.5 + 0.015 * radii
    is_gap = ~_rises(fine, gradients, 35) | (is_off & ~_rises(fine, heading, 11))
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
