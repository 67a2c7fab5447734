"""The seam by which a later layer, such as `predict`, streams through the pipeline.

Write a picklable class with the members of `Step`, and give an instance to `gpurqa.pipeline.run.run`, which
takes images or finished tables::

    summary = run(source, model.settings, step=Predictor(model), output="classes.parquet")
    print(summary.statuses, summary.table.to_pandas())

The step's rows are then written, distributed and resumed just as features are. A `GpurqaError` that it
raises, say for a `pixel_size_um` that the model was not trained at, ends the run with that message. Whether
a table's settings suit the step is for the caller to check, with `tables.open_table`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

from gpurqa._core.backends import Backend


class Step(Protocol):
    """Turns batches of a feature table into batches of another table, in whichever process measured them."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """JSON values that change whenever its rows would, such as `{"model": digest}`.

        They join the run's record, so resuming with another step is refused, naming the difference.
        """

    @property
    def schema(self) -> pa.Schema:
        """The columns that it gives. They include `id`."""

    @property
    def columns(self) -> Sequence[str]:
        """The features that it reads. `schema.LEADING` comes too, null where a table lacks a column."""

    def __call__(self, rows: pa.Table, backend: Backend) -> pa.Table:
        """Give one row of `schema` for each of these rows, `ok` or not. There may be none."""
