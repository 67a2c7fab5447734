"""Checks a back end against `numpy` on this machine, for `gpurqa doctor`."""

from collections.abc import Iterator

import numpy as np

from gpurqa._core.arrays import Floats, to_host
from gpurqa._core.backends import Backend, Backends
from gpurqa.features import catalogue
from gpurqa.recurrence import Parameters, gather, measure_series, plot_series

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


def _results(backend: Backend) -> Iterator[tuple[str, Floats]]:
    shapes = catalogue.example_shapes(5)
    yield (
        "the paper's features",
        catalogue.measure(shapes, catalogue.PAPER, Parameters(), Backends(backend)).values,
    )
    rng = np.random.default_rng(0)
    noise = [rng.normal(size=length) for length in (1, 33, 64, 65)]
    series = gather([*noise, rng.integers(0, 3, 100), rng.normal(size=520).cumsum()])
    for name, parameters in _SETTINGS.items():
        yield f"the measures with {name}", measure_series(series, parameters, backend)[0]
        plots = plot_series(series, parameters, backend)
        yield f"the plots with {name}", np.concatenate([to_host(plot).ravel() for plot in plots])
