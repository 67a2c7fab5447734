"""`sweep`: which m, tau and eps classify best."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpurqa._core.backends import Backend, usable_cores
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.folds import Folds, deal
from gpurqa.classify.labelled import Labelled, some
from gpurqa.classify.training import fitting
from gpurqa.outline.options import Background, Segmentation
from gpurqa.pipeline.dispatch import Compute
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.threads import use_one_thread
from gpurqa.recurrence.driver import measure_series
from gpurqa.recurrence.inputs import SeriesSet
from gpurqa.recurrence.parameters import Parameters
from gpurqa.report.combinations import BASELINE, COMBINATIONS, WITH_EYES, WITHOUT_EYES, places
from gpurqa.report.objects import images_only
from gpurqa.report.outputs import Folder, PathLike
from gpurqa.report.tuning import grid as grids
from gpurqa.report.tuning import page as sweep_page
from gpurqa.report.tuning.grid import Grid, Values
from gpurqa.report.tuning.scoring import FoldedLDA, choose
from gpurqa.report.tuning.traces import Traces, trace_source

log = logging.getLogger("gpurqa")

MAX_FOLDS = 20
"""Nested cross-validation fits an LDA for every pair of folds."""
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
    source: Any,
    output: PathLike | None = None,
    *,
    m: Values = grids.M,
    tau: Values = grids.TAU,
    eps: Values | None = None,
    rate: Values | None = None,
    folds: int = 5,
    seed: int = 0,
    overwrite: bool = False,
    backend: str = "auto",
    workers: int | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    samples: PathLike | None = None,
    masks: Any = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    **recurrence: Any,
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
    workers : int, optional
        Cores to use. By default, all.
    backend, labels, classes, samples, masks, background, threshold, footer, progress
        As for `extract_to`.
    **recurrence
        `theiler`, `lmin`, `vmin`, `zscore`, `circular` and `norm`, as for `quantify`.

    Returns
    -------
    Sweep
    """
    grid = grids.make_grid(m, tau, eps, rate, Parameters(**recurrence))
    if not isinstance(folds, Integral) or not 3 <= folds <= MAX_FOLDS:
        raise GpurqaError(f"folds={folds!r} must be a whole number from 3 to {MAX_FOLDS}, so that they nest")
    how, threads = fitting(False, seed, backend), Compute(workers).workers or usable_cores()
    source = images_only(source, "sweep")
    folder = None if output is None else Folder(output, sweep_page.FILES, overwrite)
    segmentation, joins = Segmentation(background, threshold, footer), Joins(masks, labels, classes, samples)

    with use_one_thread():
        traces = trace_source(source, segmentation, joins, how.backend, threads, progress)
        dealt = _deal(traces.labelled, folds, seed)
        with ThreadPoolExecutor(threads) as pool:
            hits, unmeasured = _count_hits(traces, grid, dealt, how.backend, pool, threads)
    result = Sweep(*_tabulate(hits, unmeasured, grid, dealt), grid, traces.labelled, dealt)
    if folder:
        folder.write(sweep_page.contents(result, traces, source))
    return result


def _deal(labelled: Labelled, folds: int, seed: int) -> Folds:
    rows = labelled.rows
    dealt = deal(rows.y, labelled.samples, folds, seed)
    fold = np.unique(dealt.fold, return_inverse=True)[1]
    if np.sort(np.bincount(fold))[:-2].sum() <= len(rows.classes):
        raise GpurqaError(
            f"{len(rows.y)} objects in {len(rows.classes)} classes are too few for nested cross-validation "
            f"with {folds} folds; label more of each class"
        )
    if split := [rows.classes[k] for k in dealt.split_classes]:
        log.warning("These classes each lie in one sample, so their scores are optimistic: %s.", some(split))
    return Folds(fold, dealt.grouped, dealt.split_classes)


def _count_hits(
    traces: Traces, grid: Grid, dealt: Folds, backend: Backend, pool: ThreadPoolExecutor, threads: int
) -> tuple[NDArray[np.intp], list[int]]:
    """Give `FoldedLDA.hits` by setting and combination, and the objects that each setting failed on."""
    rows, series = traces.labelled.rows, traces.series
    baseline = FoldedLDA(rows.x, rows.y, dealt.fold).hits([places(BASELINE)], pool.map)
    choices = [places(name) for name in COMBINATIONS if name != BASELINE]
    # Dealt by length, so that the threads have equal work. A GPU takes all series at once.
    order, count = np.argsort(series.lengths), 1 if backend == "cuda" else min(threads, len(rows.y))
    shares = [order[first::count] for first in range(count)]
    sets = [SeriesSet([series.rows[row] for row in share], series.lengths[share]) for share in shares]
    x = np.empty((len(rows.y), len(places(WITH_EYES))))
    x[:, : rows.x.shape[1]] = rows.x
    hits, unmeasured, logged = [], [], time.monotonic()
    for done, setting in enumerate(grid.settings, 1):
        measured = pool.map(measure_series, sets, [setting] * count, [backend] * count)
        for share, (values, failed) in zip(shares, measured, strict=True):
            values[list(failed)] = np.nan
            x[share, rows.x.shape[1] :] = values
        unmeasured.append(int(np.isnan(x[:, -1]).sum()))
        hits.append(np.concatenate([baseline, FoldedLDA(x, rows.y, dealt.fold).hits(choices, pool.map)]))
        if time.monotonic() - logged >= _LOG_SECONDS:
            log.info("%d of %d settings scored", done, len(grid.settings))
            logged = time.monotonic()
    if any(unmeasured):
        log.warning("Some settings cannot measure up to %d objects, which count as wrong.", max(unmeasured))
    return np.array(hits), unmeasured


def _tabulate(
    hits: NDArray[np.intp], unmeasured: list[int], grid: Grid, dealt: Folds
) -> tuple[pd.DataFrame, pd.DataFrame]:
    sizes = np.bincount(dealt.fold)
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
