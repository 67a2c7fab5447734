"""The set `curvature`: how the outline turns, at four spans.

The outline has 128 points at equal steps. At span s (2, 4, 8 or 16 steps), a point's bulge is its distance
from the midpoint of the points s before and s after it, over the s steps' length: 0 on a straight edge,
1 at the tip of a spine, and negative in a notch. For each span:

- `mean`, `sd`, `skew`, `min`, `max`: of the bulge. `concave`: the share below -0.1.
- `tips`, `notches`: the stretches where it is above 0.5, and below -0.3.
- `neck`: the least length of the chord, over its arc's.
- `h1` to `h4`: amplitudes of the bulge's first Fourier coefficients.
"""

import math

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner, jit
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import (
    LANES,
    Image,
    above,
    count_positive,
    every,
    larger,
    largest,
    load,
    root,
    smaller,
    smallest,
    store,
    total,
)
from gpurqa.features.planes import blank
from gpurqa.features.resampling import LOOP_POINTS, LOOP_WAVES
from gpurqa.features.summaries import amplitude

_SPANS = (2, 4, 8, 16)
_CONCAVE, _NOTCH, _TIP = -0.1, -0.3, 0.5
_FLAT = 1e-4  # of the span's length squared: a triangle of three points that is smaller is only rounding
_HARMONICS = 4
_NAMES = (
    *("mean", "sd", "skew", "min", "max", "concave", "tips", "notches", "neck"),
    *(f"h{order + 1}" for order in range(_HARMONICS)),
)
_SPAN = slots(*_NAMES)

COLUMNS = tuple(f"bulge{span}_{name}" for span in _SPANS for name in _NAMES)


@jit
def bulges(loop: Floats, span: int) -> Image:
    """Return rows of each point's bulge and of its chord over the arc, at a span. Each ends as it began."""
    points = blank(2, LOOP_POINTS + 2 * span)  # with the ends continued
    xs, ys = points[0], points[1]
    for i in range(len(xs)):
        xs[i], ys[i] = loop[0, (i - span) & (LOOP_POINTS - 1)], loop[1, (i - span) & (LOOP_POINTS - 1)]
    steps = every(0)
    for at in range(0, LOOP_POINTS, LANES):
        dx, dy = load(xs, at + 1) - load(xs, at), load(ys, at + 1) - load(ys, at)
        steps = steps + root(dx * dx + dy * dy)
    arc = total(steps) * span / LOOP_POINTS + 1e-9
    result = blank(2, LOOP_POINTS + 1)
    bulge, chord = result[0], result[1]
    for at in range(0, LOOP_POINTS, LANES):
        x0, y0, x1, y1 = load(xs, at), load(ys, at), load(xs, at + 2 * span), load(ys, at + 2 * span)
        cx, cy = x1 - x0, y1 - y0
        dx, dy = load(xs, at + span) - (x0 + x1) / 2, load(ys, at + span) - (y0 + y1) / 2
        sign = 1 - 2 * above(dy * cx - dx * cy, _FLAT * arc * arc)
        store(bulge, at, sign * root(dx * dx + dy * dy) / arc)
        store(chord, at, root(cx * cx + cy * cy) / (2 * arc))
    bulge[-1], chord[-1] = bulge[0], chord[0]
    return result


@inner
def fill(loop: Floats, out: Floats) -> None:
    spans = out.view(_SPAN)
    for index in range(len(_SPANS)):
        both = bulges(loop, _SPANS[index])
        bulge, chord = both[0], both[1]
        first = squares = cubes = every(0)
        least, most, shortest = load(bulge, 0), load(bulge, 0), load(chord, 0)
        concave = tips = notches = 0
        for at in range(0, LOOP_POINTS, LANES):
            here, following = load(bulge, at), load(bulge, at + 1)
            first, least, most = first + here, smaller(least, here), larger(most, here)
            shortest = smaller(shortest, load(chord, at))
            concave += count_positive(_CONCAVE - here)
            tips += count_positive(above(here, _TIP) - above(following, _TIP))
            notches += count_positive(above(_NOTCH, here) - above(_NOTCH, following))
        mean = total(first) / LOOP_POINTS
        for at in range(0, LOOP_POINTS, LANES):
            offset = load(bulge, at) - mean
            squares, cubes = squares + offset * offset, cubes + offset * offset * offset
        own, sd = spans[index], math.sqrt(total(squares) / LOOP_POINTS)
        own["mean"], own["sd"], own["min"], own["max"] = mean, sd, smallest(least), largest(most)
        own["skew"] = total(cubes) / LOOP_POINTS / ((sd + 0.01) * (sd + 0.01) * (sd + 0.01))
        own["concave"], own["neck"] = concave / LOOP_POINTS, smallest(shortest)
        own["tips"], own["notches"] = tips, notches
        for order in range(1, _HARMONICS + 1):
            out[(index + 1) * len(_NAMES) - _HARMONICS + order - 1] = amplitude(bulge, LOOP_WAVES, order)
