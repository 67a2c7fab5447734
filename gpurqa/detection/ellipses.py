"""Ellipses by RANSAC: proposed from stretches of edge, grown along their rims, and then judged."""

import math
from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.conics import Ellipses, fit
from gpurqa.detection.edges import Edges, sample
from gpurqa.detection.found import Floats, Found, Points, as_points

SMALLEST, LARGEST = 26, 72
"""The major axes that are sought at each scale, in its pixels. Each scale is half the one before."""
MAX_ELONGATED = 2.2
_TRIALS_A_PIXEL = 0.35
_BATCH = 20_000
_RIM = 64


def find_ellipses(field: Floats, fine: Edges, shortest: float, rng: np.random.Generator) -> list[Found]:
    """Find bright ellipses from about this length up. The largest count too, to rule out their rings."""
    parts: list[tuple[Points, Points, Floats, Floats]] = []
    step = shortest / SMALLEST
    while not parts or min(field.shape) > step * SMALLEST / 2:
        edges = Edges(field, step)
        grown = _grow(edges, _propose(edges, rng))
        score = _judge(edges, grown, is_finest=not parts)
        parts.append((edges.to_field(grown.centre), grown.major * step, grown.minor * step, score))
        step *= 2
    centre, major, minor, score = map(np.concatenate, zip(*parts, strict=True))
    ellipses = Ellipses(centre, major, minor).take(score > 0)
    ellipses = ellipses.take(_outermost(ellipses, score[score > 0]))
    return list(_outlined(fine, ellipses))


def _is_sought(ellipses: Ellipses) -> NDArray[np.bool_]:
    length = 2 * abs(ellipses.major)
    return np.asarray(
        (length > 0.85 * SMALLEST) & (length < 1.15 * LARGEST) & (length < 2 * MAX_ELONGATED * ellipses.minor)
    )


def _propose(edges: Edges, rng: np.random.Generator) -> Ellipses:
    """Fit ellipses to random stretches of the edges, and keep the best in each place."""
    chains = edges.chains(2 * SMALLEST)
    if not chains:
        return fit(np.empty((0, 5), np.complex64))
    lengths = np.array([len(chain) for chain in chains])
    starts = np.cumsum(lengths) - lengths
    pixels = as_points(np.concatenate(chains))
    owners = np.repeat(np.arange(len(chains)), rng.poisson(_TRIALS_A_PIXEL * lengths))
    parts = []
    for batch in np.array_split(owners, len(owners) // _BATCH + 1):
        length = lengths[batch, None]
        stretch = SMALLEST * (np.minimum(length, 3 * LARGEST) / SMALLEST) ** rng.random(length.shape)
        along = length * rng.random(length.shape) + stretch * (np.arange(7) + rng.random((len(batch), 7))) / 7
        ellipses = fit(pixels[starts[batch, None] + along.astype(np.intp) % length])
        ellipses = ellipses.take(_is_sought(ellipses))
        rim, inwards = ellipses.rims(24)
        parts.append((*ellipses, _rises(edges, edges.gradient(rim) * inwards.conj(), 25).mean(axis=1)))
    centre, major, minor, score = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-score, kind="stable")[: np.count_nonzero(score > 0.35)]
    return _distinct(Ellipses(centre, major, minor).take(order), 4)


def _distinct(ellipses: Ellipses, cell: float) -> Ellipses:
    """Keep the first of those that are alike to within `cell` pixels."""
    key = np.column_stack([ellipses.centre.real, ellipses.centre.imag, abs(ellipses.major), ellipses.minor])
    return ellipses.take(np.sort(np.unique(np.floor(key / cell), axis=0, return_index=True)[1]))


def _rises(edges: Edges, turned: Points, degrees: float) -> NDArray[np.bool_]:
    """Tell which gradients are those of an edge that faces inwards, to within an angle."""
    return (turned.real > edges.least) & (abs(turned.imag) < math.tan(math.radians(degrees)) * turned.real)


def _falls(edges: Edges, rim: Points, inwards: Points, radius: Floats) -> NDArray[np.bool_]:
    """Tell where a rim is darker than what lies outside it, as on top of a brighter particle."""
    shift, turned = edges.nearest(rim, -inwards, np.maximum(0.05 * radius, 2))
    return _rises(edges, turned, 12) & (abs(shift) < 0.4 + 0.025 * radius)


def _grow(edges: Edges, ellipses: Ellipses) -> Ellipses:
    """Fit each ellipse again to the edges near its rim, and then to those that are nearer."""
    for reach, tolerance in ((4, 3), (4, 2), (3, 1.2), (3, 1), (2, 0.8)):
        rim, inwards = ellipses.rims(48)
        shift, turned = edges.nearest(rim, inwards, reach)
        on_edge = _rises(edges, turned, 22)
        ellipses = fit(rim + shift * inwards, on_edge / (1 + (shift / tolerance) ** 2) ** 2)
        ellipses = _distinct(ellipses.take(_is_sought(ellipses) & (on_edge.mean(axis=1) > 0.4)), 1)
    return ellipses


def _judge(edges: Edges, ellipses: Ellipses, is_finest: bool) -> Floats:
    """Score each ellipse by its rim. It gets 0 unless that is whole, exact, or has rings within."""
    rim, inwards = ellipses.rims(_RIM)
    shift, turned = edges.nearest(rim, inwards, 3)
    radius = np.sqrt(abs(ellipses.major) * ellipses.minor)[:, None]
    seen = _rises(edges, turned, 18) & (abs(shift) < 0.2 + 0.05 * radius)
    tight = _rises(edges, turned, 9) & (abs(shift) < 0.15 + 0.015 * radius)
    falls = _falls(edges, rim, inwards, radius) & (tight.mean(axis=1, keepdims=True) > 0.35)
    centre = ellipses.centre[:, None, None]
    inner = centre + (rim[:, None] - centre) * np.linspace(0.08, 0.72, 9, dtype=np.float32)[:, None]
    grey = sample(edges.grey, inner)
    profile = np.median(grey, axis=2, keepdims=True)
    between = profile.std(axis=(1, 2))
    within = np.median(abs(grey - profile).reshape(len(grey), 9 * _RIM), axis=1) * 1.5
    slope = (turned.real * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    rings = between / (within + 1e-6) * (between > 0.15 * slope)
    near, exact = (seen | falls).mean(axis=1), (tight | falls).mean(axis=1)
    is_ringed = (exact > 0.4) & (((rings > 1.2) & (near > 0.6)) | ((rings > 3) & (near > 0.5)))
    # Small, round and plain things that lie against others are the beads of a clump.
    is_bead = is_finest & (abs(ellipses.major) < np.minimum(0.8 * SMALLEST, 1.2 * ellipses.minor))
    is_exact = (exact > 0.6) & ((near > 0.9) | ((exact > 0.88 * near) & ~is_bead))
    return np.asarray((near + exact) * (is_ringed | is_exact), np.float32)


def _outermost(ellipses: Ellipses, score: Floats) -> list[int]:
    """Choose the best of those that are alike, and then drop the rings within larger ellipses."""
    rim, _ = ellipses.rims(16)
    centre = ellipses.centre[:, None]
    spots = np.hstack([centre + share * (rim - centre) for share in (0.5, 0.87)])
    area = abs(ellipses.major) * ellipses.minor

    def covered(row: int, others: list[int]) -> Floats:
        return np.asarray((ellipses.take(others).radii(spots[row]) < 1).mean(axis=1))

    best: list[int] = []
    for row in np.argsort(-score, kind="stable").tolist():
        shared = covered(row, best) * area[row]
        # A ring lies clear within its shield. An ellipse that shares a better one's rim is a misfit.
        is_ring = ellipses.take([row]).radii(rim[best]).max(axis=1) < 0.94
        if not ((shared > 0.5 * np.maximum(area[best], area[row])) & ~is_ring).any():
            best.append(row)
    kept: list[int] = []
    for row in sorted(best, key=lambda row: -area[row]):
        if not (covered(row, kept) > 0.7).any():
            kept.append(row)
    return kept


def _outlined(fine: Edges, ellipses: Ellipses) -> Iterator[Found]:
    """Follow each rim where it is seen, and bridge the gaps along the ellipse."""
    count = 180
    rims, normals = ellipses.rims(count)
    rims = fine.from_field(rims)
    radii = np.sqrt(abs(ellipses.major) * ellipses.minor)[:, None] / fine.step
    shifts, gradients = fine.nearest(rims, normals, np.maximum(0.11 * radii, 2.5))
    wide_shifts, wide = fine.nearest(rims, normals, np.maximum(0.2 * radii, 2.5))
    is_far = ~_rises(fine, gradients, 35) & (wide_shifts < 0)
    shifts, gradients = np.where(is_far, wide_shifts, shifts), np.where(is_far, wide, gradients)
    # A rim may spiral, but the edge of a break or of a neighbour leaves the ellipse at a slant.
    heading = scipy.ndimage.uniform_filter1d(gradients, 5, axis=1, mode="wrap")
    is_off = abs(shifts) > 0.3 + 0.015 * radii
    is_gap = ~_rises(fine, gradients, 35) | (is_off & ~_rises(fine, heading, 11))
    on_top = is_gap & _falls(fine, rims, normals, radii)
    shifts, is_gap, is_off = shifts * ~on_top, is_gap & ~on_top, is_off & ~on_top
    between_gaps = scipy.ndimage.grey_closing(is_gap, (1, count // 12), mode="wrap")
    for rim, inwards, shift, on_edge in zip(
        rims, normals, shifts, ~is_gap & ~(between_gaps & is_off), strict=True
    ):
        if on_edge.mean() > 0.4:
            shift = np.interp(np.arange(count), np.flatnonzero(on_edge), shift[on_edge], period=count)
            shift = scipy.ndimage.median_filter(shift, 3, mode="wrap")
            yield Found.along("ellipse", fine.to_field(rim + shift * inwards), on_edge)
