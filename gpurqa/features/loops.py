"""The set `loops`: recurrence beyond the paper, on circular series of a fixed length.

Each series has a sample for each of 128 points at equal steps round the outline, and gives the 17 measures of
`quantify` with m=3, tau=2 and eps=0.8, whatever the paper's plot uses:

- `rim_*`: the grey value at 85% of the way from the centroid to each point.
- `turn_*`: the bulge of the set `curvature`, at a span of 4.
"""

from collections.abc import Sequence

import numpy as np

from gpurqa._core.backends import Backend
from gpurqa.features.curvature import bulges
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.features.resampling import LOOP_POINTS, resample
from gpurqa.outline import Shape
from gpurqa.recurrence import MEASURES, Parameters, gather, measure_series

_PLOT = Parameters(m=3, tau=2, eps=0.8)
_RIM, _SPAN = 0.85, 4


def _measure(shapes: Sequence[Shape], _parameters: Parameters, backend: Backend) -> Measured:
    series = np.empty((len(shapes), 2, LOOP_POINTS))
    for (rim, turn), shape in zip(series, shapes, strict=True):
        loop = resample(shape.outline, *shape.centroid, LOOP_POINTS)
        x, y = np.rint(loop * _RIM + np.array(shape.centroid)[:, None]).astype(np.intp)
        rim[:], turn[:] = shape.bright[y, x], bulges(loop, _SPAN)[0, :LOOP_POINTS]
    values, _ = measure_series(gather(series.reshape(-1, LOOP_POINTS)), _PLOT, backend)  # no limit is near
    return Measured(values.reshape(len(shapes), -1), {})


MEASURER = Measurer(tuple(f"{series}_{name}" for series in ("rim", "turn") for name in MEASURES), _measure)
