"""Checks a back end against `numpy` on this machine, for `gpurqa doctor`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import to_host
from gpurqa._core.backends import Backend
from gpurqa.features import catalogue
from gpurqa.outline.segment import find_shape
from gpurqa.recurrence.driver import measure_series, plot_series
from gpurqa.recurrence.inputs import gather
from gpurqa.recurrence.parameters import Parameters
from gpurqa.synthetic.shapes import draw_shapes

_SETTINGS = {
    "the Euclidean norm": Parameters(),
    "the maximum norm": Parameters(m=3, tau=2, eps=1.0, theiler=0, norm="maximum"),
    "the Manhattan norm": Parameters(m=2, tau=1, eps=1.0, theiler=4, zscore=False, norm="manhattan"),
    "a fixed recurrence rate": Parameters(m=2, rate=0.1),
}


def differences(backend: Backend) -> list[str]:
    """Name the checks in which a back end differs from `numpy` by so much as a bit."""
    pairs = zip(_results(backend), _results("numpy"), strict=True)
    return [name for (name, found), (_, expected) in pairs if not np.array_equal(found, expected)]


def _results(backend: Backend) -> Iterator[tuple[str, NDArray[Any]]]:
    rng = np.random.default_rng(0)
    shapes = [
        find_shape(rng.integers(0, 256, mask.shape, np.uint8), mask=mask)
        for _, mask in draw_shapes(per_class=1)
    ]
    yield "the paper's features", catalogue.measure(shapes, catalogue.PAPER, Parameters(), backend).values
    noise = [rng.normal(size=length) for length in (1, 33, 64, 65)]
    series = gather([*noise, rng.integers(0, 3, 100), rng.normal(size=520).cumsum()])
    for name, parameters in _SETTINGS.items():
        yield f"the measures with {name}", measure_series(series, parameters, backend)[0]
        plots = plot_series(series, parameters, backend)
        yield f"the plots with {name}", np.concatenate([to_host(plot).ravel() for plot in plots])
