"""The sets `rqa` and `esq`: measures of the recurrence plot of an outline's distance series."""

from collections.abc import Sequence

import numpy as np

from gpurqa._core.backends import Backend
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline import Shape
from gpurqa.recurrence import ESQ, MEASURES, QUANTIFY, RQA, Parameters, SeriesSet, measure_series


def _measure(shapes: Sequence[Shape], parameters: Parameters, backend: Backend) -> Measured:
    series = [shape.series for shape in shapes]
    lengths = np.fromiter(map(len, series), np.int64, len(series))
    return Measured(*measure_series(SeriesSet(series, lengths), parameters, backend))


MEASURER = Measurer(MEASURES, _measure, QUANTIFY.max_threads)
COLUMNS = {"rqa": RQA, "esq": ESQ}
