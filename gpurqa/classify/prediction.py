"""`predict` and `predict_to`: a model applied to images or tables, through the pipeline of `extract`."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import Floats, to_host
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError, Status
from gpurqa._core.outputs import PathLike
from gpurqa._core.trials import Stage
from gpurqa.classify.confidence import confidence_in_samples
from gpurqa.classify.contract import MODELS, TRIAL_ROWS, Learner, example_set, to_device
from gpurqa.classify.data import PIXEL_TOLERANCE, Labelled, feature_matrix
from gpurqa.classify.model import Assessment, Model, load_model
from gpurqa.classify.packing import pack, unpack
from gpurqa.classify.probabilities import Reliability
from gpurqa.classify.training import fit_model
from gpurqa.features import catalogue
from gpurqa.pipeline import Data, Executor, ProgressCallback, Revision, Run, Summary, framing_of, split_inputs
from gpurqa.sources import MaskSource
from gpurqa.table import (
    Annotations,
    Chunk,
    Provenance,
    Table,
    TableLike,
    UserTables,
    common_provenance,
    open_table,
)

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

UNSURE_BELOW = 0.7
CONFIDENCE_DECIMALS = 4
NOVELTY_DECIMALS = 3
GPU_TOLERANCE = 1e-3
"""How far the GPU's confidences may lie from the CPU's. Both sum in float32, in different orders."""
TRIAL_TRAINING_ROWS = 500


def predict(
    model: Model | PathLike,
    data: Data,
    output: PathLike | None = None,
    *,
    unsure_below: float = UNSURE_BELOW,
    overwrite: bool = False,
    backend: str = "auto",
    workers: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    masks: MaskSource | None = None,
    frames: bool = False,
    min_size: float | None = None,
    frame_volume: float | None = None,
    keep_still: bool = False,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    samples: "UserTables | None" = None,
    pixel_size: float | None = None,
    keep: str | Iterable[str] | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Classify every object of a source or a feature table.

    Parameters
    ----------
    model : Model or path
    data : source, table, or several of them
        Images are measured with the model's settings. A table must have been measured with them.
    output : path, optional
        Also store the result, in a `.parquet` folder that a later call resumes, or in a `.csv` file.
    unsure_below : float
        Objects with less confidence than this are flagged `unsure`.
    overwrite, backend, workers, client, scheduler, labels, classes, samples, progress
        As for `extract`.
    masks, pixel_size, keep, frames, min_size, frame_volume, keep_still
        As for `extract`. They are for images: a table keeps what it was measured with.

    Returns
    -------
    pandas.DataFrame
        A row for each object: `source`, `id`, `label`, `status`, metadata and sizes, then `predicted`,
        `confidence`, `unsure`, `novel`, `novelty` and `probabilities`, which are null unless the status is
        "ok". The confidence allows for the mix of classes in the object's sample.

    Raises
    ------
    GpurqaError
        If the settings or the measurement version are not known to be the model's, or the pixel size differs.
    """
    annotations, executor = (
        Annotations(labels, classes, samples, pixel_size, keep),
        Executor(workers, client, scheduler),
    )
    framing = framing_of(frames, min_size, frame_volume, keep_still, masks)
    run = Run(Provenance(None, frames=framing), annotations, masks, backend, executor, progress)
    summary = _predict(model, data, unsure_below, run, output, overwrite)
    summary.log()
    return summary.table.to_pandas()


def predict_to(
    model: Model | PathLike,
    data: Data,
    output: PathLike | None,
    *,
    unsure_below: float = UNSURE_BELOW,
    overwrite: bool = False,
    backend: str = "auto",
    workers: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    masks: MaskSource | None = None,
    frames: bool = False,
    min_size: float | None = None,
    frame_volume: float | None = None,
    keep_still: bool = False,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    samples: "UserTables | None" = None,
    pixel_size: float | None = None,
    keep: str | Iterable[str] | None = None,
    progress: ProgressCallback | None = None,
) -> Summary:
    """Classify every object into a stored table, in memory that does not grow with the input.

    Parameters
    ----------
    model, data, output, unsure_below, ...
        As for `predict`.

    Returns
    -------
    Summary
    """
    annotations, executor = (
        Annotations(labels, classes, samples, pixel_size, keep),
        Executor(workers, client, scheduler),
    )
    framing = framing_of(frames, min_size, frame_volume, keep_still, masks)
    run = Run(Provenance(None, frames=framing), annotations, masks, backend, executor, progress)
    return _predict(model, data, unsure_below, run, output, overwrite)


def _predict(
    model: Model | PathLike,
    data: Data,
    unsure_below: float,
    run: Run,
    output: PathLike | None,
    overwrite: bool,
) -> Summary:
    if not isinstance(unsure_below, Real) or not 0 <= unsure_below <= 1:
        raise GpurqaError(f"unsure_below={unsure_below!r} must be from 0 to 1")
    model = model if isinstance(model, Model) else load_model(model)
    tables, images = split_inputs(data)
    if tables and run.masks is not None:
        raise GpurqaError(
            f"{tables[0].name} is a table, so it is too late for `masks=`; give that to extract"
        )
    if images is None and run.record.frames:
        raise GpurqaError(f"{tables[0].name} is a table, so it is too late for `frames=True`; leave that out")
    records = [_check_table(model, table) for table in tables]
    if images is not None:
        records.append(_check_measurable(model, run.masks is not None))
    if not run.annotations.samples:
        _check_pixel_size(model, run.annotations.pixel_size)
    record = common_provenance(records, "the input") or Provenance(None, measurement_version=None)
    if model.record and model.record.settings:
        record = record.with_features(model.record.settings.features)
    classes = tuple(map(run.annotations.rename, model.classes))
    identity: dict[str, Any] = {
        "model": model.digest,
        "classes": list(classes),
        "unsure_below": float(unsure_below),
    }
    if model.reliability:
        identity["reliability"] = model.reliability.to_json()
    else:
        log.warning(
            "This model is of an earlier release, so its confidence holds only in the training set's mix of "
            "classes, and export cannot correct its counts. Train it again."
        )
    frames = record.frames if images is None else run.record.frames
    record = Provenance(record.settings, identity, record.masks, record.measurement_version, frames=frames)
    with run.executor:
        run = replace(run, record=record, classifier=Predictor(model, classes, float(unsure_below)))
        return run.make(images, output, overwrite, tables)


def _check_table(model: Model, table: Table) -> Provenance | None:
    """Say how a table was measured, and refuse it unless the model's training set was measured so too."""
    present = set(table.feature_columns)
    if absent := [name for name in model.columns if name not in present]:
        raise GpurqaError(
            f"{table.name} lacks {len(absent)} of the model's {len(model.columns)} features, such as "
            f"{absent[0]!r}; predict from the images"
            + (f", or extract with `features={','.join(model.features)!r}`" if model.features else "")
        )
    record = table.measured_with()
    if model.record and model.record.settings:
        if record is None:
            raise GpurqaError(
                f"{table.name} does not say how it was measured, so it may not suit the model. Keep "
                "its column `settings`, or a CSV's .gpurqa.json file, or predict from the images"
            )
        if differences := record.differences(model.record):
            raise GpurqaError(
                f"{table.name} was not measured as the model's training set was: it has "
                f"{'; '.join(differences)}. Predict from the images, which uses the model's settings"
            )
    return record


def _check_measurable(model: Model, masks: bool) -> Provenance:
    """Say how to measure images, or refuse if this release cannot do so as for the training set."""
    record = model.record
    if record is None or record.settings is None:
        raise GpurqaError(
            "the model's training table did not record how it was measured, so the model cannot measure "
            "images; give it a table, or train on one as extract wrote it"
        )
    if record.masks != masks:
        advice = "with masks, so give `masks=`" if record.masks else "without masks, so leave out `masks=`"
        raise GpurqaError(f"the model was trained {advice}")
    if differences := record.differences(Provenance(record.settings, masks=masks)):
        raise GpurqaError(
            f"the model has {'; '.join(differences)}, so this release would measure images differently; "
            f"train it again from its images, or use gpurqa {record.gpurqa_version}"
        )
    measured = catalogue.columns(catalogue.resolve(record.settings.features))
    if absent := [name for name in model.columns if name not in measured]:
        raise GpurqaError(f"the model reads {absent[0]!r}, which gpurqa does not measure; give it a table")
    return record


def _check_pixel_size(model: Model, size: float | None) -> None:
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
    """A model as the classifier of a run."""

    model: Model
    classes: tuple[str, ...]
    """The model's, under their new names."""
    unsure_below: float

    @property
    def columns(self) -> Sequence[str]:
        return self.model.columns

    def __call__(self, rows: Chunk, backends: Backends) -> Chunk:
        for size in pc.min_max(rows["pixel_size_um"]).as_py().values():
            _check_pixel_size(self.model, size)
        x = feature_matrix(rows, self.columns)
        measured = pc.equal(rows["status"], Status.OK.value).to_numpy(zero_copy_only=False)
        usable = measured & np.isfinite(x).all(axis=1)
        if not usable.all():
            x = x.T.compress(usable, axis=1).T
        best, confidence, novel, novelty, chances = backends.run(
            _stage(self.model.name), partial(_classify, self.model, x)
        )
        known = self.model.reliability
        predictions = {
            "predicted": pa.array(self.classes).take(best),
            "confidence": pa.array(confidence),
            "unsure": pa.array(confidence < self.unsure_below),
            "novel": pa.array(novel),
            "novelty": pa.array(novelty.round(NOVELTY_DECIMALS), mask=np.isnan(novelty)),
            "probabilities": (
                pack(chances, best, np.array(known.priors)) if known else pa.nulls(len(best), pa.string())
            ),
        }
        places = pa.array(np.cumsum(usable) - 1, mask=~usable)
        status = {"status": pc.if_else(measured & ~usable, Status.MISSING.value, rows["status"])}
        return rows | status | {name: values.take(places) for name, values in predictions.items()}

    def revision(self, table: Table, scratch: Path) -> Revision | None:
        """Give `confidence` and `unsure` afresh, now that the mix of each sample can be told."""
        if not (reliability := self.model.reliability):
            return None
        confidences = confidence_in_samples(table, self.classes, reliability, scratch)

        def revised(rows: slice) -> Chunk:
            rounded = confidences[rows].astype(np.float64).round(CONFIDENCE_DECIMALS)
            confidence = pa.array(rounded, mask=np.isnan(rounded))
            return {"confidence": confidence, "unsure": pc.less(confidence, self.unsure_below)}

        return revised


def read_probabilities(table: TableLike) -> pd.DataFrame:
    """Give the probabilities that `predict` stored, with a row for each object and a column for each class.

    They hold in the training set's mix of classes, like those of `Model.predict_proba`. Classes that
    `predict` merged are added up, and all but an object's 12 likeliest are 0. Rows without a prediction
    are NaN.

    Parameters
    ----------
    table : path or DataFrame
        A table from `predict`.
    """
    opened = open_table(table)
    if not (Reliability.of_table(opened) and opened.record and opened.record.model):
        raise GpurqaError(
            f"{opened.name} has no probabilities, or has lost the record of their classes; run predict "
            "again, with a model that this release has trained"
        )
    merged, names = pd.factorize(pd.Index(opened.record.model["classes"]))
    stored = unpack(opened.read(["probabilities"])["probabilities"].combine_chunks(), len(merged))
    chances = stored._replace(classes=merged[stored.classes].astype(np.int16)).matrix(len(names)).toarray()
    chances = chances.astype(np.float64)
    chances[np.diff(stored.starts) == 0] = np.nan
    return pd.DataFrame(chances, table.index if isinstance(table, pd.DataFrame) else None, names)


def _classify(model: Model, x: Floats, backend: Backend) -> Assessment:
    return Assessment(*map(to_host, model.assess(to_device(x, backend))))


def _stage(name: str) -> Stage:
    def example(count: int) -> Callable[[Backend], Floats]:
        rows, each = example_set(TRIAL_TRAINING_ROWS), np.arange(TRIAL_TRAINING_ROWS)
        labelled = Labelled(rows, pd.DataFrame(), np.full_like(each, -1), each, (), None, None, {})
        model, x = fit_model(labelled, Learner(name, backends=Backends("cpu"))), example_set(count).x[:]

        def on(backend: Backend) -> Floats:
            found = _classify(model, x, backend)
            return np.column_stack([found.confidence, found.probabilities])

        return on

    return Stage(f"predict with {name}", example, TRIAL_ROWS, GPU_TOLERANCE)


def predicting_stages() -> list[Stage]:
    """List the predictions that a GPU can make."""
    return list(map(_stage, MODELS))
