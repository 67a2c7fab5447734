"""`extract` and `extract_to`: images in, a table of features out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gpurqa._core.lazy import pd
from gpurqa._core.outputs import PathLike
from gpurqa.features import catalogue
from gpurqa.outline import Background, Segmentation
from gpurqa.pipeline.executor import Executor
from gpurqa.pipeline.frames import framing_of
from gpurqa.pipeline.run import Run
from gpurqa.pipeline.summary import ProgressCallback, Summary
from gpurqa.recurrence import Parameters
from gpurqa.sources import MaskSource, Source
from gpurqa.table import Annotations, Provenance, Settings, UserTables

if TYPE_CHECKING:
    from distributed import Client


def extract(
    source: Source,
    *,
    output: PathLike | None = None,
    features: str | Iterable[str] | None = None,
    masks: MaskSource | None = None,
    frames: bool = False,
    min_size: float | None = None,
    frame_volume: float | None = None,
    keep_still: bool = False,
    backend: str = "auto",
    overwrite: bool = False,
    workers: int | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    labels: UserTables | None = None,
    classes: UserTables | None = None,
    samples: UserTables | None = None,
    pixel_size: float | None = None,
    keep: str | Iterable[str] | None = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
    bit_depth: int | None = None,
    m: int = Parameters.m,
    tau: int = Parameters.tau,
    eps: float = Parameters.eps,
    rate: float | None = None,
    theiler: int = Parameters.theiler,
    lmin: int = Parameters.lmin,
    vmin: int = Parameters.vmin,
    zscore: bool = Parameters.zscore,
    circular: bool = Parameters.circular,
    norm: str = Parameters.norm,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Measure every object of a source.

    Parameters
    ----------
    source : path, paths, or sequence of arrays
        Image files, folders and zips of them, EcoTaxa archives, IFCB bins, FlowCam runs and LOKI hauls;
        or arrays.
    output : path, optional
        Also store the table, in a `.parquet` folder that a later call resumes, or in a `.csv` file.
    features : str or list of str, optional
        Feature sets, such as "paper" or "standard,rqa".
    masks : path or sequence of arrays, optional
        A mask for each image, in place of segmentation.
    frames : bool
        Take each image, TIFF page or video frame for a scene of many organisms, and give a row for each.
    min_size : float, optional
        The least object in a frame, as the diameter in pixels of a disc of its area. By default, 8.
    frame_volume : float, optional
        The millilitres of water that one frame shows. A sample has that of all its frames, even empty ones.
    keep_still : bool
        Keep what does not move in a sequence of frames, which is otherwise taken for dirt.
    backend : {"auto", "cuda", "cpu", "numpy"}
    overwrite : bool
        Replace a table of this package's, rather than resume it or refuse.
    workers : int, optional
        Processes on this machine, each using one core. By default, one for each core if the job is large.
    client, scheduler : distributed.Client or str, optional
        A Dask cluster to use instead, or its scheduler's address. Its workers must see the source and the
        output at the same paths as the caller.
    labels, classes, samples : path, DataFrame, dict, or a list of them, optional
        Tables of each object's class, of classes to rename or merge, and of each sample's volume,
        subsample fraction and pixel size. Of several, the later wins. With `labels`, the source's own
        labels, such as folders' names, are kept only in the column `source_label`.
    pixel_size : float, optional
        In µm. It overrides the instrument's, and gives way to that of `samples`.
    keep : str or list of str, optional
        Columns of the instrument's own files, such as "object_area", to carry through as `instrument_…`.
    background : {"auto", "dark", "light"}
    threshold : float, optional
        The grey value that parts object from background. By default, found for each image.
    footer : int, optional
        Rows to cut from the bottom. By default, detected.
    bit_depth : int, optional
        The bits that the camera fills, in images of more than 8. By default, what the brightest needs.
    m, tau, eps, rate, theiler, lmin, vmin, zscore, circular, norm
        See `quantify`.
    progress : callable, optional
        Called with a `Progress` whenever a part is done.

    Returns
    -------
    pandas.DataFrame
        A row for each object: `source`, `id`, `label`, `status`, metadata, sizes, then features, which are
        null unless the status is "ok". `attrs["gpurqa"]` records how they were measured.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:50] = 255
    >>> extract([image], features="paper")["status"].tolist()
    ['ok']
    """
    segmentation = Segmentation(background, threshold, footer, bit_depth)
    recurrence = Parameters(m, tau, eps, theiler, lmin, vmin, zscore, circular, norm, rate)
    framing = framing_of(frames, min_size, frame_volume, keep_still, masks, footer)
    record = Provenance(Settings(catalogue.resolve(features), segmentation, recurrence), frames=framing)
    annotations = Annotations(labels, classes, samples, pixel_size, keep)
    with Executor(workers, client, scheduler) as executor:
        summary = Run(record, annotations, masks, backend, executor, progress).make(source, output, overwrite)
    summary.log()
    return summary.table.to_pandas()


def extract_to(
    source: Source,
    output: PathLike | None,
    *,
    features: str | Iterable[str] | None = None,
    masks: MaskSource | None = None,
    frames: bool = False,
    min_size: float | None = None,
    frame_volume: float | None = None,
    keep_still: bool = False,
    backend: str = "auto",
    overwrite: bool = False,
    workers: int | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    labels: UserTables | None = None,
    classes: UserTables | None = None,
    samples: UserTables | None = None,
    pixel_size: float | None = None,
    keep: str | Iterable[str] | None = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
    bit_depth: int | None = None,
    m: int = Parameters.m,
    tau: int = Parameters.tau,
    eps: float = Parameters.eps,
    rate: float | None = None,
    theiler: int = Parameters.theiler,
    lmin: int = Parameters.lmin,
    vmin: int = Parameters.vmin,
    zscore: bool = Parameters.zscore,
    circular: bool = Parameters.circular,
    norm: str = Parameters.norm,
    progress: ProgressCallback | None = None,
) -> Summary:
    """Measure every object of a source into a stored table, in memory that does not grow with the source.

    Parameters
    ----------
    source : path, paths, or sequence of arrays
        As for `extract`.
    output : path
        A `.parquet` folder, which a later call resumes, or a `.csv` file. None keeps the rows in memory.
    features, masks, backend, ...
        As for `extract`.

    Returns
    -------
    Summary
        The rows by status, the back ends used, and the ids in `labels` that matched nothing.
    """
    segmentation = Segmentation(background, threshold, footer, bit_depth)
    recurrence = Parameters(m, tau, eps, theiler, lmin, vmin, zscore, circular, norm, rate)
    framing = framing_of(frames, min_size, frame_volume, keep_still, masks, footer)
    record = Provenance(Settings(catalogue.resolve(features), segmentation, recurrence), frames=framing)
    annotations = Annotations(labels, classes, samples, pixel_size, keep)
    with Executor(workers, client, scheduler) as executor:
        return Run(record, annotations, masks, backend, executor, progress).make(source, output, overwrite)
