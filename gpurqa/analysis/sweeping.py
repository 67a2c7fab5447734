"""`sweep`: which m, tau and eps classify best."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpurqa import report
from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.backends import Backends, Choice
from gpurqa._core.errors import GpurqaError, check_whole, some
from gpurqa._core.outputs import OutputFolder, PathLike, scratch_folder
from gpurqa.analysis.grid import TAU, Grid, M, Values, make_grid
from gpurqa.classify import FoldedLDA, Folds, Labelled, gather, make_folds
from gpurqa.features.combinations import BASELINE, COMBINATIONS, WITH_EYES, WITHOUT_EYES, places, title
from gpurqa.outline import Background, Segmentation
from gpurqa.pipeline import Executor, ProgressCallback, Run, Task, images_only
from gpurqa.recurrence import QUANTIFY, SECONDS_PER_CELL, Parameters, SeriesSet, measure_series
from gpurqa.sources import MaskSource, Source
from gpurqa.table import Annotations, Provenance, Settings, Table, UserTables, write_files

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

MAX_FOLDS = 20
"""Nested cross-validation fits an LDA for every pair of folds."""
MAX_SPECIMENS = 9
SECONDS_PER_OBJECT = 3e-5
"""About what one core takes for a setting, beside the cells of the plots."""
PAGE = "sweep.html"
_PANELS = ("plots_by_m.png", "plots_by_tau.png", "plots_by_threshold.png")
FILES = (PAGE, "scores.csv", "best.csv", "eye_gain.csv", "heat_maps.png", *_PANELS)
_LOG_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Sweep:
    """The scores of a grid of settings. Accuracies are fractions."""

    scores: pd.DataFrame = field(repr=False)
    """A row for each setting and combination of `features`: the cross-validated `accuracy`, its standard
    deviation between folds, and the objects that the setting left `unmeasured`, which count as wrong."""
    best: pd.DataFrame
    """Each combination's best setting. Its `grid_accuracy` chose it, and so is optimistic. Quote
    `nested_accuracy`, for which each fold is scored at the setting that the other folds chose."""
    grid: Grid = field(repr=False)
    labelled: Labelled = field(repr=False)
    folds: Folds = field(repr=False)

    @property
    def eye_gain(self) -> pd.DataFrame:
        """For each threshold, what adding ESQ to STANDARD + RQA gains: over m and tau, and its extremes."""
        wide = self.scores.pivot(index=list(self.grid.axes), columns="features", values="accuracy")
        groups = wide.assign(gain=wide[WITH_EYES] - wide[WITHOUT_EYES]).groupby(self.grid.threshold)
        return groups.agg(
            without_eyes=(WITHOUT_EYES, "mean"),
            with_eyes=(WITH_EYES, "mean"),
            mean_gain=("gain", "mean"),
            least_gain=("gain", "min"),
            greatest_gain=("gain", "max"),
        )


def sweep(
    source: Source,
    output: PathLike | None = None,
    *,
    m: Values = M,
    tau: Values = TAU,
    eps: Values | None = None,
    rate: Values | None = None,
    folds: int = 5,
    seed: int = 0,
    overwrite: bool = False,
    backend: str = "auto",
    workers: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    samples: "UserTables | None" = None,
    folder_labels: bool | None = None,
    masks: MaskSource | None = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
    bit_depth: int | None = None,
    theiler: int = Parameters.theiler,
    lmin: int = Parameters.lmin,
    vmin: int = Parameters.vmin,
    zscore: bool = Parameters.zscore,
    circular: bool = Parameters.circular,
    norm: str = Parameters.norm,
    progress: ProgressCallback | None = None,
) -> Sweep:
    """Score a grid of recurrence settings by cross-validated LDA, for the paper's four combinations.

    Parameters
    ----------
    source : path, paths
        Labelled images, as for `extract`. They are read and traced once.
    output : path, optional
        A folder for the tables, the heat maps, the panels of recurrence plots and `sweep.html`.
    m, tau, eps : number, sequence of numbers, or text such as "0.5,1,2" or "2-10"
        The values to combine. The default grid has 100 settings, with eps of 0.5, 1, 2 and 3.
    rate : number, sequence of numbers or text, optional
        Fixed recurrence rates to try in place of `eps`.
    folds : int
        From 3 to 20. Every setting has the same folds, which are those of `evaluate` with this `seed`.
    overwrite : bool
        Replace an earlier sweep in `output`.
    folder_labels
        As for `train`.
    backend, workers, client, scheduler, labels, classes, samples, masks, background, ...
        As for `extract`. Each worker scores whole settings, on its own share of the GPUs.

    Returns
    -------
    Sweep
    """
    rest = Parameters(theiler=theiler, lmin=lmin, vmin=vmin, zscore=zscore, circular=circular, norm=norm)
    grid = make_grid(m, tau, eps, rate, rest)
    if not isinstance(folds, Integral) or not 3 <= folds <= MAX_FOLDS:
        raise GpurqaError(f"folds={folds!r} must be a whole number from 3 to {MAX_FOLDS}, so that they nest")
    check_whole("seed", seed, 0)
    source = images_only(source, "sweep")
    folder = None if output is None else OutputFolder(output, FILES, overwrite)
    record = Provenance(
        Settings(COMBINATIONS[BASELINE], Segmentation(background, threshold, footer, bit_depth))
    )
    annotations = Annotations(labels, classes, samples)

    with scratch_folder() as scratch, Executor(workers, client, scheduler) as executor:
        run = Run(
            record, annotations, masks, backend, executor, progress, only_labelled=True, keeps_series=True
        )
        table = run.make(source, scratch / "traced.parquet" if executor.is_local else None).table
        annotations.check_labels([table])
        labelled = gather([replace(table, name="the source")], COMBINATIONS[BASELINE], None, folder_labels)
        division = _nested_folds(labelled, folds, seed)
        stored, lengths = _store_series(table, labelled.objects.index.to_numpy(), scratch / "series")
        values = stored if executor.is_local else np.fromfile(stored)
        x = np.asarray(labelled.rows.x)
        scorer = _Scorer(x, labelled.rows.y, division.fold, values, lengths, Backends(backend))
        hits, unmeasured = _score_grid(scorer, grid, executor)
        result = Sweep(*_tabulate(hits, unmeasured, grid, division), grid, labelled, division)
        if folder:
            _write(result, list(_specimens(labelled, scorer.series(), source)), folder)
    return result


def _nested_folds(labelled: Labelled, folds: int, seed: int) -> Folds:
    rows, division = labelled.rows, make_folds(labelled, folds, seed)
    if np.sort(np.bincount(division.fold))[:-2].sum() <= len(rows.classes):
        raise GpurqaError(
            f"{len(rows.y)} objects in {len(rows.classes)} classes are too few for nested cross-validation "
            f"with {folds} folds; label more of each class"
        )
    if split := [rows.classes[k] for k in division.split_classes]:
        log.warning("These classes each lie in one sample, so their scores are optimistic: %s.", some(split))
    return division


def _store_series(table: Table, rows: Indices, path: Path) -> tuple[Path, Indices]:
    """Lay some rows' series end to end in a file, so that long outlines need not fit in memory."""
    is_wanted, lengths = np.isin(np.arange(table.num_rows), rows), []
    with path.open("wb") as file:
        for batch in table.batches(["series"]):
            series, is_wanted = batch["series"].filter(is_wanted[: len(batch)]), is_wanted[len(batch) :]
            file.write(series.flatten().to_numpy().tobytes())
            lengths.append(series.value_lengths().to_numpy())
    return path, np.concatenate(lengths).astype(np.intp)


@dataclass(frozen=True)
class _Scorer:
    """The job of scoring one setting."""

    standard: Floats
    y: Indices
    fold: Indices
    values: Path | Floats
    """The series, end to end. Workers on this machine share their file, and others are sent them."""
    lengths: Indices
    backends: Backends

    def series(self) -> SeriesSet:
        values = (
            np.asarray(np.memmap(self.values, np.float64, "r"))
            if isinstance(self.values, Path)
            else self.values
        )
        ends = self.lengths.cumsum().tolist()
        return SeriesSet([values[start:end] for start, end in pairwise([0, *ends])], self.lengths)

    def __call__(self, setting: Parameters) -> tuple[Indices, int, dict[str, Choice]]:
        """Give `FoldedLDA.hits` for each combination but the baseline, and the objects that failed."""
        values, failed = self.backends.run(QUANTIFY, partial(measure_series, self.series(), setting))
        values[list(failed)] = np.nan
        folded = FoldedLDA(np.hstack([self.standard, values]), self.y, self.fold)
        hits = [folded.hits(places(name)) for name in COMBINATIONS if name != BASELINE]
        return np.array(hits), len(failed), dict(self.backends.choices)


def _score_grid(scorer: _Scorer, grid: Grid, executor: Executor) -> tuple[Indices, list[int]]:
    """Give `FoldedLDA.hits` by setting and combination, and the objects that each setting failed on."""
    baseline = FoldedLDA(scorer.standard, scorer.y, scorer.fold).hits(places(BASELINE))
    seconds = (
        SECONDS_PER_OBJECT * len(scorer.y) + SECONDS_PER_CELL * np.square(scorer.lengths, dtype=float).sum()
    )
    hits, unmeasured, logged = {}, {}, time.monotonic()
    for setting, (found, failed, choices) in executor.map(
        scorer, (Task(each, seconds) for each in grid.settings)
    ):
        hits[setting], unmeasured[setting] = np.concatenate([baseline[None], found]), failed
        scorer.backends.note(choices)
        if time.monotonic() - logged >= _LOG_SECONDS:
            log.info("%d of %d settings scored", len(hits), len(grid.settings))
            logged = time.monotonic()
    if most := max(unmeasured.values()):
        log.warning("Some settings cannot measure up to %d objects, which count as wrong.", most)
    return np.array([hits[each] for each in grid.settings]), [unmeasured[each] for each in grid.settings]


def choose(hits: Indices) -> tuple[int, Indices]:
    """Choose among settings, given `FoldedLDA.hits` for each.

    Returns
    -------
    int
        The setting with the best cross-validated accuracy. The first wins a tie.
    array
        The right answers in each fold, at the setting that the other folds chose without it.
    """
    outer = hits.diagonal(axis1=1, axis2=2)
    chosen = (hits.sum(axis=2) - outer).argmax(axis=0)
    return int(outer.sum(axis=1).argmax()), outer[chosen, np.arange(len(chosen))]


def _tabulate(
    hits: Indices, unmeasured: list[int], grid: Grid, division: Folds
) -> tuple[pd.DataFrame, pd.DataFrame]:
    sizes = np.bincount(division.fold)
    settings = pd.DataFrame({name: [getattr(each, name) for each in grid.settings] for name in grid.axes})
    scores, best = [], {}
    for name, counts in zip(COMBINATIONS, hits.swapaxes(0, 1), strict=True):
        outer = counts.diagonal(axis1=1, axis2=2)
        accuracy, spread = outer.sum(axis=1) / sizes.sum(), np.std(outer / sizes, axis=1, ddof=1)
        failed = 0 if name == BASELINE else np.array(unmeasured)
        scores.append(
            settings.assign(features=name, accuracy=accuracy, accuracy_sd=spread, unmeasured=failed)
        )
        winner, nested = choose(counts)
        best[name] = {axis: None if name == BASELINE else settings[axis][winner] for axis in grid.axes} | {
            "grid_accuracy": accuracy[winner],
            "nested_accuracy": nested.sum() / sizes.sum(),
            "nested_accuracy_sd": np.std(nested / sizes, ddof=1),
        }
    table = pd.DataFrame(list(best.values()), pd.Index(list(best), name="features"))
    return pd.concat(scores, ignore_index=True), table.astype({"m": "Int64", "tau": "Int64"})


def _specimens(labelled: Labelled, series: SeriesSet, source: Source) -> Iterator["report.Specimen"]:
    """Stand for each of the largest classes by its object of median outline length."""
    rows, chosen = labelled.rows, []
    for k in np.sort(np.argsort(-rows.counts, kind="stable")[:MAX_SPECIMENS]):
        members = np.flatnonzero(rows.y == k)
        chosen.append(members[np.argsort(series.lengths[members], kind="stable")[len(members) // 2]])
    objects = report.Located.of(labelled.objects.iloc[chosen])
    pictures, _ = report.read_thumbnails(objects, source)
    for each, row in zip(objects, chosen, strict=True):
        yield report.Specimen(rows.classes[rows.y[row]], pictures.get(each), series.rows[row].copy())


def _write(result: Sweep, specimens: list["report.Specimen"], folder: OutputFolder) -> None:
    grid = result.grid
    best = grid.settings[result.scores.loc[result.scores["features"] == WITH_EYES, "accuracy"].argmax()]
    maps = report.image_bytes(report.heat_maps(result.scores, grid.axes))
    panels = [report.image_bytes(report.plot_panels(specimens, best, *axis)) for axis in grid.axes.items()]
    names = {"symbols": report.SYMBOLS, "title": title, "baseline": BASELINE}
    heading = "Sweep of m, τ and the threshold"
    page = report.render("sweep.html", heading=heading, sweep=result, maps=maps, panels=panels, **names)
    tables = {
        "scores.csv": result.scores,
        "best.csv": result.best.reset_index(),
        "eye_gain.csv": result.eye_gain.reset_index(),
    }
    write_files(
        folder, {**tables, "heat_maps.png": maps, **dict(zip(_PANELS, panels, strict=True)), PAGE: page}
    )
