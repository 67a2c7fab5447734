"""The outlines of elliptical coccoliths: each candidate is fitted to its rim, which is then followed."""

import math
from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.conics import Ellipses, fit
from gpurqa.detection.edges import Edges
from gpurqa.detection.found import Floats, Found, Points

_LONGEST_TRACED = 128  # pixels; a longer ellipse is traced in a field that is halved until it is not
_MIN_SEEN = 0.4  # the share of a rim that must lie on an edge for the edges to be trusted over the network
_MAX_REFIT = 0.15  # of the radius: a fit that strays further has slipped to a ring or a neighbour


def trace_ellipses(field: Floats, ellipses: Ellipses) -> Iterator[Found]:
    """Give the outline of each ellipse in a field whose range is 0 to 1."""
    steps = 2 ** np.ceil(np.log2(2 * abs(ellipses.major) / _LONGEST_TRACED)).clip(0)
    for step in np.unique(steps).tolist():
        edges = Edges(field, step)
        centre, major, minor = ellipses.take(steps == step)
        scaled = Ellipses(edges.from_field(centre), major / step, minor / step)
        yield from _outlined(edges, _refitted(edges, scaled))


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


def _refitted(edges: Edges, given: Ellipses) -> Ellipses:
    """Fit each ellipse to the edges near its rim, and then to those that are nearer."""
    ellipses, radii = given, _radii(given)
    for reach, tolerance in ((0.16, 0.1), (0.12, 0.06), (0.08, 0.03), (0.06, 0.02)):
        rim, inwards = ellipses.rims(48)
        shift, turned = edges.nearest(rim, inwards, np.maximum(reach * radii, 2))
        on_edge = _rises(edges, turned, 22)
        weights = on_edge / (1 + (shift / np.maximum(tolerance * radii, 0.8)) ** 2) ** 2
        fitted = fit(rim + shift * inwards, weights)
        with np.errstate(invalid="ignore"):
            strayed = abs(fitted.radii(given.rims(16)[0]) - 1).max(axis=1)
        is_better = (on_edge.mean(axis=1) > _MIN_SEEN) & (strayed < _MAX_REFIT)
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
