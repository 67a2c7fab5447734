"""Arrow columns made from buffers, because `pyarrow.array` imports pandas, which doubles a short run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def floats(values: NDArray[np.float64]) -> pa.Array:
    """Make a column that is null where the values are NaN."""
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.float64(), len(values), [_bits(~np.isnan(values)), data])


def flags(values: NDArray[np.bool_], known: NDArray[np.bool_]) -> pa.Array:
    """Make a boolean column that is null where it is not known."""
    return pa.Array.from_buffers(pa.bool_(), len(values), [_bits(known), _bits(values)])


def texts(values: Sequence[str | None]) -> pa.Array:
    """Make a text column. Bytes of a file name that are not UTF-8 are spelled as escapes."""
    encoded = [(value or "").encode(errors="backslashreplace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    known = np.array([value is not None for value in values], dtype=bool)
    buffers = [_bits(known), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def any_type(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Make a column of Python values."""
    if values.count(None) == len(values):
        return pa.nulls(len(values), kind)
    return texts(values) if pa.types.is_string(kind) else pa.array(values, kind, from_pandas=True)


def _bits(values: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(values, bitorder="little"))
