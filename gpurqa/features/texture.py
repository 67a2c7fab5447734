"""The set `texture`: slopes, ridges and spots of the contrast, at three sizes.

`texture1_*`, `texture2_*` and `texture4_*` look at each pixel's eight neighbours 1, 2 and 4 pixels away,
after smoothing by a deviation of 0.7, 1 and 1.7 pixels. That leaves out the finest grain, which JPEG
rewrites. The neighbours give a gradient g and a Hessian with eigenvalues λ₁ ≥ λ₂. The means are over the
inside of the object (`in`, where the neighbours are covered too) or its edge (`edge`), and one fades into
the other:

- `slope`: |g|.
- `ridge`: max(-λ₂, 0) - `spot`. `spot`: max(-λ₁, 0). `groove`: max(λ₁, 0) - `pit`. `pit`: max(λ₂, 0).
  Each is a share of their sum, `rough`.
- `along`, `radial`: the mean of cos 2θ between g and the major axis, and between g and the line from the
  centroid, weighted by |g|².
- `lbp*`: shares of the local binary patterns over the whole object, by how many neighbours are brighter;
  those with more than one arc of brighter neighbours make the rest.
"""

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import LANES, above, add_to, count_positive, equal, larger, load, root, smaller
from gpurqa.features.patch import OCTAVES, Octave, Patch
from gpurqa.features.planes import blank, occupied, positions
from gpurqa.features.summaries import ratio, totals

_ZONE_NAMES = ("slope", "rough", "ridge", "spot", "groove", "pit", "along", "radial")
_PATTERNS = 9
_NAMES = (
    *(f"{zone}_{name}" for zone in ("in", "edge") for name in _ZONE_NAMES),
    *(f"lbp{k}" for k in range(_PATTERNS)),
)
_ZONE = slots(*_ZONE_NAMES)
_PIXELS, _SLOPE, _ENERGY, _RIDGE, _SPOT, _GROOVE, _PIT, _ALONG, _RADIAL, _SUMS = range(10)
_NOISE = 1.53 / 255  # A neighbour is brighter if it is so by more than this, which no sum of greys equals.
_REACHED, _COVERED, _FADE = 1 / 8, 5 / 8, 1 / 4  # of cover: where each zone starts, and how soon it is whole
_EDGE_IN_INSIDE = 0.02  # The edge counts this much in the inside, which a thin object would otherwise lack.

COLUMNS = tuple(f"texture{2**k}_{name}" for k in range(OCTAVES) for name in _NAMES)


@inner
def fill(octave: Octave, number: int, patch: Patch, out: Floats) -> None:
    """Fill the columns of the octave with this number, from 0."""
    found, out = _sum(octave, patch), out[number * len(_NAMES) : (number + 1) * len(_NAMES)]
    inside, edge = found[:_SUMS], found[_SUMS : 2 * _SUMS]
    for pattern in range(_PATTERNS):
        out[pattern - _PATTERNS] = ratio(found[2 * _SUMS + pattern], inside[_PIXELS] + edge[_PIXELS])
    for index in range(_SUMS):
        inside[index] += _EDGE_IN_INSIDE * edge[index]
    zones = out[:-_PATTERNS].view(_ZONE)
    for zone in range(2):
        own, sums = zones[zone], found[zone * _SUMS :]
        count, rough = sums[_PIXELS], sums[_RIDGE] + sums[_SPOT] + sums[_GROOVE] + sums[_PIT]
        own["slope"], own["rough"] = ratio(sums[_SLOPE], count), ratio(rough, count)
        rough, energy = rough + 1e-4 * count, sums[_ENERGY] + 1e-8 * count
        own["ridge"], own["spot"] = ratio(sums[_RIDGE], rough), ratio(sums[_SPOT], rough)
        own["groove"], own["pit"] = ratio(sums[_GROOVE], rough), ratio(sums[_PIT], rough)
        own["along"], own["radial"] = ratio(sums[_ALONG], energy), ratio(sums[_RADIAL], energy)


@inner
def _sum(octave: Octave, patch: Patch) -> Floats:
    """Give the sums over the inside, those over the edge, and the count of each pattern."""
    c, cover, step, pose = octave.contrast, octave.cover, octave.step, patch.pose
    height, width = c.shape
    down, x0, y0 = step * width, pose.x * patch.scale / octave.scale, pose.y * patch.scale / octave.scale
    sums = blank(2 * _SUMS + _PATTERNS, LANES)
    for at in occupied(cover, _REACHED):
        least = smaller(load(cover, at - step), load(cover, at + step))
        least = smaller(least, smaller(load(cover, at - down), load(cover, at + down)))
        reached = smaller(larger((load(cover, at) - _REACHED) / _FADE, 0), 1)
        inside = smaller(larger((least - _COVERED) / _FADE, 0), reached)

        nw, n, ne = load(c, at - down - step), load(c, at - down), load(c, at - down + step)
        w, here, e = load(c, at - step), load(c, at), load(c, at + step)
        sw, s, se = load(c, at + down - step), load(c, at + down), load(c, at + down + step)
        falling, rising = se - nw, ne - sw
        gx = (3 * (falling + rising) + 10 * (e - w)) / 32
        gy = (3 * (falling - rising) + 10 * (s - n)) / 32
        xx, yy, xy = e + w - 2 * here, n + s - 2 * here, ((se + nw) - (ne + sw)) / 4
        middle, half = (xx + yy) / 2, root((xx - yy) * (xx - yy) / 4 + xy * xy)
        spot, pit = larger(0 - middle - half, 0), larger(middle - half, 0)
        ridge, groove = larger(half - middle, 0) - spot, larger(middle + half, 0) - pit
        energy = gx * gx + gy * gy
        x, y = positions(at, height, width)
        x, y = x - x0, y - y0
        along, radial = gx * pose.along_x + gy * pose.along_y, gx * x + gy * y
        along, radial = 2 * along * along - energy, 2 * radial * radial / (x * x + y * y + 1e-3) - energy
        slope = root(energy)
        for zone in range(1 + (count_positive(reached - inside) > 0)):  # Most of a large object has no edge.
            weight, row = reached - inside if zone else inside, zone * _SUMS
            add_to(sums, row + _PIXELS, weight)
            add_to(sums, row + _SLOPE, weight * slope)
            add_to(sums, row + _ENERGY, weight * energy)
            add_to(sums, row + _RIDGE, weight * ridge)
            add_to(sums, row + _SPOT, weight * spot)
            add_to(sums, row + _GROOVE, weight * groove)
            add_to(sums, row + _PIT, weight * pit)
            add_to(sums, row + _ALONG, weight * along)
            add_to(sums, row + _RADIAL, weight * radial)

        bar, around = here + _NOISE, (e, se, s, sw, w, nw, n, ne)
        brighter, arcs, previous = 0 * here, 0 * here, above(ne, bar)
        for neighbour in range(len(around)):
            is_brighter = above(around[neighbour], bar)
            brighter, arcs, previous = (
                brighter + is_brighter,
                arcs + above(is_brighter, previous),
                is_brighter,
            )
        weight = reached * above(2, arcs)
        for pattern in range(_PATTERNS):
            add_to(sums, 2 * _SUMS + pattern, weight * equal(brighter, pattern))
    return totals(sums)
