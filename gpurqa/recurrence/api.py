"""`quantify` and `recurrence_plot`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpurqa._core.arrays import Array, Floats, namespace, to_host
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError
from gpurqa._core.lazy import pd
from gpurqa._core.trials import Stage
from gpurqa.recurrence.batches import plot_sizes
from gpurqa.recurrence.driver import load_engine, max_length, measure_series, plot_series
from gpurqa.recurrence.inputs import SeriesSet, gather
from gpurqa.recurrence.measures import choose_measures, tallies_for
from gpurqa.recurrence.parameters import Parameters

Series: TypeAlias = ArrayLike | Iterable[ArrayLike]

MAX_PLOT_LENGTH = 32_768
"""The largest plot that is returned as a matrix, which then takes 1 GiB."""
SECONDS_PER_CELL = 1.5e-10
"""About what one core takes to measure a plot."""
TRIAL_SERIES, TRIAL_LENGTH = 4096, 500


def _example(count: int) -> Callable[[Backend], Floats]:
    walks = np.random.default_rng(0).normal(size=(count, TRIAL_LENGTH)).cumsum(axis=1)
    return lambda backend: measure_series(gather(list(walks)), Parameters(), backend)[0]


QUANTIFY = Stage("quantify", _example, TRIAL_SERIES)


def quantify(
    series: Series,
    *,
    lengths: ArrayLike | None = None,
    measures: str | Iterable[str] | None = None,
    m: int = 6,
    tau: int = 6,
    eps: float = 3.0,
    rate: float | None = None,
    theiler: int = 1,
    lmin: int = 2,
    vmin: int = 2,
    zscore: bool = True,
    circular: bool = True,
    norm: str = "euclidean",
    backend: str = "auto",
) -> pd.DataFrame:
    """Measure the recurrence plots of some series: 13 RQA measures and 4 eye statistics.

    The defaults are for closed outlines. For an ordinary time series, give `circular=False`, and an `m`,
    `tau` and `eps` or `rate` that suit it.

    Parameters
    ----------
    series
        One series, a list of series of any lengths, a DataFrame with a series in each column, or a 2-D array
        with a series in each row; NumPy or CuPy. They are neither rotated nor rescaled, except by `zscore`.
    lengths
        For a padded array or DataFrame, the length of each series. What lies beyond it is ignored.
    measures
        The columns to compute, such as ["rr", "det"]; by default all 17. "lines" stands for the eight from
        `rr` to `v_max`, "rqa" for the 13, and "esq" for the eyes. Without `clustering`, `transitivity` and
        the eyes, no plot is kept: memory grows only as the length, and a long series is far quicker.
    m, tau
        A vector is `m` samples, `tau` apart.
    eps
        Two vectors recur if their distance is strictly below this.
    rate
        In place of `eps`, a recurrence rate between 0 and 1. Each series gets an eps at which that share
        of the cells off the main diagonal recurs. Equal distances can make the share larger.
    theiler
        The RQA measures leave out cells with |i - j| < theiler. The eyes do not.
    lmin, vmin
        The shortest diagonal and vertical lines that count.
    zscore
        Standardise each series first, so that `eps` is in standard deviations.
    circular
        Treat each series as a closed loop: every sample starts a vector, and eyes wrap round the plot.
    norm
        "euclidean", "maximum" or "manhattan".
    backend
        "cuda", "cpu", "numpy", or "auto". That keeps CuPy arrays on their GPU, and takes a GPU for other
        input if the job is large and the GPU has proved faster on this machine.

    Returns
    -------
    pandas.DataFrame
        A row for each series, in order, and named as its column if `series` is a DataFrame. With `rate`,
        a last column `eps` has the threshold that was found. `attrs["backend"]` names the back end.

    Raises
    ------
    GpurqaError
        A `ValueError` that names an impossible parameter, a sample that is not finite, or a series past
        the limits: 2,000,000 vectors, 65,536 if a plot is kept, and 8,192 on "numpy".

    Examples
    --------
    >>> wave = np.sin(np.linspace(0, 4 * np.pi, 200, endpoint=False))
    >>> quantify(wave, measures=["l_max", "eye_count"])
       l_max  eye_count
    0  199.0        2.0
    """
    parameters = Parameters(m, tau, eps, theiler, lmin, vmin, zscore, circular, norm, rate)
    names = choose_measures(measures) + ("eps",) * (rate is not None)
    given = gather(series, lengths)

    def measure(chosen: Backend) -> pd.DataFrame:
        _check_measurable(given, parameters, chosen, names)
        values, _ = measure_series(given, parameters, chosen, names)
        table = pd.DataFrame(values, given.names, _index(names).view(), copy=False)
        table.attrs["backend"] = chosen
        return table

    cells = float(np.square(given.lengths, dtype=np.float64).sum())
    return _backends(backend, given).run(QUANTIFY, measure, SECONDS_PER_CELL * cells)


def recurrence_plot(
    series: Series,
    *,
    lengths: ArrayLike | None = None,
    m: int = 6,
    tau: int = 6,
    eps: float = 3.0,
    rate: float | None = None,
    zscore: bool = True,
    circular: bool = True,
    norm: str = "euclidean",
    backend: str = "auto",
) -> Array:
    """Return the recurrence plot of a series: True where two of its vectors are closer than `eps`.

    The parameters are those of `quantify`. No diagonal is cleared.

    Returns
    -------
    array or list of arrays
        An N × N boolean matrix, for N up to 32,768, or a list of them for several series. They are CuPy
        arrays if the series are and the back end is "cuda", and NumPy arrays otherwise.

    Examples
    --------
    >>> recurrence_plot([0, 1, 5], m=1, eps=2, zscore=False).astype(int)
    array([[1, 1, 0],
           [1, 1, 0],
           [0, 0, 1]])
    """
    parameters = Parameters(m=m, tau=tau, eps=eps, zscore=zscore, circular=circular, norm=norm, rate=rate)
    given = gather(series, lengths)

    def plot(chosen: Backend) -> list[Array]:
        longest = min(load_engine(chosen).MAX_LENGTH, MAX_PLOT_LENGTH)
        _check_lengths(given, parameters, longest, f"recurrence_plot on the {chosen} back end takes")
        plots = plot_series(given, parameters, chosen)
        return plots if _is_on_gpu(given) else [to_host(each) for each in plots]

    # No time is given, so `auto` plots host arrays on the CPU. A plot is a byte a cell to fetch.
    plots = _backends(backend, given).run(QUANTIFY, plot)
    return plots[0] if given.single else plots


def _is_on_gpu(series: SeriesSet) -> bool:
    return len(series.lengths) > 0 and namespace(series.rows[0]) is not np


def _backends(name: str, series: SeriesSet) -> Backends:
    return Backends("cuda" if name == "auto" and _is_on_gpu(series) else name)


@lru_cache
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _check_measurable(
    series: SeriesSet, parameters: Parameters, backend: Backend, names: tuple[str, ...]
) -> None:
    longest = max_length(backend, tallies_for(names))
    if longest == load_engine(backend).MAX_LENGTH:
        _check_lengths(series, parameters, longest, f"the {backend} back end takes")
    else:
        advice = "; leave them out of `measures=`, as `measures='lines'` does"
        _check_lengths(series, parameters, longest, "clustering, transitivity and the eyes take", advice)


def _check_lengths(
    series: SeriesSet, parameters: Parameters, longest: int, limited: str, advice: str = ""
) -> None:
    sizes = plot_sizes(series.lengths, parameters)
    for position in ((sizes < 1) | (sizes > longest)).nonzero()[0].tolist():
        length = series.lengths[position]
        if sizes[position] > longest:
            cause = f"and {limited} up to {longest:,} vectors{advice}"
        elif length:
            cause = f"but m and tau need {parameters.span + 1} with circular=False"
        else:
            cause = "so it is empty"
        raise GpurqaError(f"series {position} has {length:,} samples, {cause}")
