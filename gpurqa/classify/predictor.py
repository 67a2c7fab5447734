"""The pipeline step that turns rows of features into rows of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status
from gpurqa.classify import modelfile
from gpurqa.classify.contract import Fitting
from gpurqa.classify.inputs import PIXEL_TOLERANCE, feature_matrix
from gpurqa.classify.model import Model
from gpurqa.pipeline.schema import LEADING

UNSURE_BELOW = 0.7
SCHEMA = pa.schema(
    [
        *LEADING,
        ("predicted", pa.string()),
        ("confidence", pa.float64()),
        ("unsure", pa.bool_()),
        ("novel", pa.bool_()),
    ]
)


def check_pixel_size(model: Model, size: float | None) -> None:
    """Refuse a magnification that is known to differ from the model's."""
    if size is None or model.pixel_size_um is None:
        return
    least, most = model.pixel_size_um
    if size < least / (1 + PIXEL_TOLERANCE) or size > most * (1 + PIXEL_TOLERANCE):
        trained = f"{least:g}" if least == most else f"{least:g} to {most:g}"
        raise GpurqaError(
            f"the model was trained at a pixel size of {trained} µm, and these objects have {size:g} µm; "
            "features are measured in pixels, so train a model at this magnification"
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model as a `pipeline.step.Step`."""

    model: Model
    unsure_below: float

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        classes = list(self.model.classes)
        return {"model": modelfile.digest(self.model), "classes": classes, "unsure_below": self.unsure_below}

    @property
    def schema(self) -> pa.Schema:
        return SCHEMA

    @property
    def columns(self) -> Sequence[str]:
        return self.model.columns

    def __call__(self, rows: pa.Table, backend: Backend) -> pa.Table:
        for size in pc.min_max(rows["pixel_size_um"]).as_py().values():
            check_pixel_size(self.model, size)
        x = feature_matrix(rows, self.columns)
        status = rows["status"].fill_null(Status.OK.value)
        measured = pc.equal(status, Status.OK.value).to_numpy(zero_copy_only=False)
        usable = measured & np.isfinite(x).all(axis=1)
        if not usable.all():
            x = x.T.compress(usable, axis=1).T
        best, confidence, novel = map(to_host, self.model.classify(Fitting(backend=backend).to_device(x)))

        verdicts = {
            "predicted": pa.array(self.model.classes).take(best),
            "confidence": pa.array(confidence),
            "unsure": pa.array(confidence < self.unsure_below),
            "novel": pa.array(novel),
        }
        places = pa.array(np.cumsum(usable) - 1, mask=~usable)
        columns = {name: rows[name] for name in LEADING.names}
        columns["status"] = pc.if_else(measured & ~usable, Status.MISSING.value, status)
        columns |= {name: values.take(places) for name, values in verdicts.items()}
        return pa.table(columns, schema=SCHEMA)
