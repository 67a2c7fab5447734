"""`predict` and `predict_to`: a model applied to images or tables, through the pipeline of `extract`."""

import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from gpurqa._core.errors import GpurqaError
from gpurqa.classify.inputs import open_tables
from gpurqa.classify.model import Model
from gpurqa.classify.modelfile import load_model
from gpurqa.classify.predictor import UNSURE_BELOW, Predictor, check_pixel_size
from gpurqa.features import catalogue
from gpurqa.pipeline.dispatch import Compute
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.run import run
from gpurqa.pipeline.settings import Record
from gpurqa.pipeline.summary import Progress, Summary
from gpurqa.pipeline.tables import Table

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

PathLike = str | os.PathLike[str]


def predict(
    model: Model | PathLike, data: Any, output: PathLike | None = None, **options: Any
) -> "pd.DataFrame":
    """Classify every object of a source or a feature table.

    Parameters
    ----------
    model : Model or path
    data : source, table, or several of them
        Images are measured with the model's settings. A table must have been measured with them.
    output : path, optional
        Also store the result, in a `.parquet` folder that a later call resumes, or in a `.csv` file.
    **options
        Those of `predict_to`.

    Returns
    -------
    pandas.DataFrame
        A row for each object: `source`, `id`, `label`, `status`, metadata and sizes, then `predicted`,
        `confidence`, `unsure` and `novel`, which are null unless the status is "ok".
    """
    return predict_to(model, data, output, **options).table.to_pandas()


def predict_to(
    model: Model | PathLike,
    data: Any,
    output: PathLike | None,
    *,
    unsure_below: float = UNSURE_BELOW,
    overwrite: bool = False,
    backend: str = "auto",
    workers: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    masks: Any = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    samples: PathLike | None = None,
    pixel_size: float | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Summary:
    """Classify every object into a stored table, in memory that does not grow with the input.

    Parameters
    ----------
    model, data, output
        As for `predict`.
    unsure_below : float
        Objects with less confidence than this are flagged `unsure`.
    overwrite, backend, workers, client, scheduler, progress
        As for `extract`.
    masks, labels, classes, samples, pixel_size
        As for `extract`. They are for images: a table keeps what it was made with.

    Returns
    -------
    Summary

    Raises
    ------
    GpurqaError
        If the settings, the measurement version or the pixel size are known to differ from the model's.
    """
    if not isinstance(unsure_below, Real) or not 0 <= unsure_below <= 1:
        raise GpurqaError(f"unsure_below={unsure_below!r} must be from 0 to 1")
    model = model if isinstance(model, Model) else load_model(model)
    settings = model.record.settings if model.record else None
    joined = {
        "masks": masks,
        "labels": labels,
        "classes": classes,
        "samples": samples,
        "pixel_size": pixel_size,
    }
    tables = open_tables(data)
    for table in tables:
        _check_table(model, table)
        if given := [name for name, value in joined.items() if value is not None]:
            raise GpurqaError(
                f"{table.name} is a table, so it is too late for {given[0]}; give that to extract"
            )
    if not tables or (isinstance(data, list | tuple) and len(data) > len(tables)):
        _check_measurable(model, masks is not None)
    joins = Joins(**joined)
    if samples is None:
        check_pixel_size(model, pixel_size)
    return run(
        data,
        settings,
        step=Predictor(model, float(unsure_below)),
        output=output,
        overwrite=overwrite,
        backend=backend,
        compute=Compute(workers, client, scheduler),
        joins=joins,
        progress=progress,
    )


def _check_table(model: Model, table: Table) -> None:
    present = set(table.feature_columns)
    if absent := [name for name in model.columns if name not in present]:
        raise GpurqaError(
            f"{table.name} lacks {len(absent)} of the model's {len(model.columns)} features, such as "
            f"{absent[0]!r}; predict from the images"
            + (f", or extract with --features {','.join(model.features)}" if model.features else "")
        )
    if model.record and model.record.settings and table.record and table.settings:
        # A table may have more feature sets than the model reads.
        settings = replace(table.settings, features=model.record.settings.features)
        if differences := replace(table.record, settings=settings).differences(model.record):
            raise GpurqaError(
                f"{table.name} was not measured as the model's training set was: it has "
                f"{'; '.join(differences)}. Predict from the images, which uses the model's settings"
            )


def _check_measurable(model: Model, masks: bool) -> None:
    """Refuse unless this release can measure images just as the model's training set was measured."""
    record = model.record
    if record is None or record.settings is None:
        raise GpurqaError(
            "the model's training table did not record how it was measured, so the model cannot measure "
            "images; give it a table, or train on one as extract wrote it"
        )
    if record.masks != masks:
        advice = "with masks, so give --masks" if record.masks else "without masks, so leave out --masks"
        raise GpurqaError(f"the model was trained {advice}")
    if differences := record.differences(Record(record.settings, masks=masks)):
        raise GpurqaError(
            f"the model has {'; '.join(differences)}, so this release would measure images differently; "
            f"train it again from its images, or use gpurqa {record.gpurqa_version}"
        )
    measured = catalogue.columns(catalogue.resolve(record.settings.features))
    if absent := [name for name in model.columns if name not in measured]:
        raise GpurqaError(f"the model reads {absent[0]!r}, which gpurqa does not measure; give it a table")
