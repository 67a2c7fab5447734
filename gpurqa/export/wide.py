"""The table of samples by classes that community ecology starts from, as in R's vegan."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gpurqa._core.errors import GpurqaError

log = logging.getLogger("gpurqa")

MEASURES = ("count", "total", "share", "per_litre", "biovolume_mm3", "biovolume_mm3_per_litre")


def check_wide(measure: str, by: str, outputs: Sequence[Path]) -> None:
    """Refuse a request that has no such table."""
    if measure not in MEASURES:
        raise GpurqaError(f"wide={measure!r} must be one of {', '.join(MEASURES)}")
    if by == "size":
        raise GpurqaError("`wide=` has a row for each sample or bin, so it cannot go with `by='size'`")
    if any(path.suffix.lower() == ".parquet" for path in outputs):
        raise GpurqaError("`wide=` is for a table whose name ends in .csv, or for its plot")


def by_class(counts: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Give one measure of the counts, with a column for each class. vegan takes no missing values."""
    key, classes = counts.columns[0], counts["class"].unique()
    values = counts[measure].to_numpy().reshape(-1, len(classes))
    table = pd.DataFrame(values, pd.Index(counts[key][:: len(classes)]), pd.Index(classes))
    is_whole = table.notna().all(axis=1).to_numpy() & np.asarray(table.index.notna())
    if not is_whole.any():
        raise GpurqaError(
            f"no sample or bin has a {measure}, for lack of objects, volumes or pixel sizes; "
            "give `samples=`, or `wide='total'`"
        )
    if not is_whole.all():
        message = "%d of %d rows, such as %s=%s, have no %s or no bin, and are left out."
        log.warning(message, (~is_whole).sum(), len(table), key, table.index[~is_whole][0], measure)
    return table.iloc[np.flatnonzero(is_whole)]
