"""Reading features from a table, in the same way for training and for predicting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError
from gpurqa.classify.modelfile import is_model
from gpurqa.pipeline.tables import Table, is_table, open_table

PIXEL_TOLERANCE = 0.05
"""Pixel sizes within this share of each other count as one magnification."""


def open_tables(data: Any) -> list[Table]:
    """Open those of the inputs that are tables rather than images."""
    items = data if isinstance(data, list | tuple) else [data]
    if is_model(first := next(iter(items), None)):
        raise GpurqaError(f"{first} is a model, where a table or images belong")
    return [open_table(item) for item in items if is_table(item)]


def one_table(data: Any) -> Table | None:
    """Open `data` if it is a table, or give None if it is images."""
    tables = open_tables(data)
    if tables and isinstance(data, list | tuple) and len(data) > 1:
        raise GpurqaError(
            f"{tables[0].name} is a table, and is one of {len(data)} inputs; give one table, or only images"
        )
    return tables[0] if tables else None


def feature_matrix(rows: pa.Table | pa.RecordBatch, columns: Sequence[str]) -> NDArray[np.float64]:
    """Give some numeric columns as one array, with NaN for null."""
    matrix = np.empty((len(columns), len(rows)))
    for values, name in zip(matrix, columns, strict=True):
        values[:] = rows[name].to_numpy(zero_copy_only=False)
    return matrix.T
