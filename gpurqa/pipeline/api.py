"""`extract` and `extract_to`: images in, a table of features out."""

import inspect
import logging
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from gpurqa._core.errors import Status
from gpurqa.features import catalogue
from gpurqa.outline.options import Background, Segmentation
from gpurqa.pipeline.dispatch import Compute
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.run import run
from gpurqa.pipeline.settings import Settings
from gpurqa.pipeline.summary import Progress, Summary, describe_statuses
from gpurqa.recurrence.parameters import Parameters

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

log = logging.getLogger("gpurqa")

PathLike = str | os.PathLike[str]


def extract(source: Any, *, output: PathLike | None = None, **options: Any) -> "pd.DataFrame":
    """Measure every object of a source.

    Parameters
    ----------
    source : path, paths, or sequence of arrays
        Image files, folders and zips of them, EcoTaxa archives, IFCB bins and LOKI hauls; or arrays.
    output : path, optional
        Also store the table, in a `.parquet` folder that a later call resumes, or in a `.csv` file.
    features : str or list of str, optional
        Feature sets, such as "paper" or "standard,rqa".
    masks : path or sequence of arrays, optional
        A mask for each image, in place of segmentation.
    backend : {"auto", "cuda", "cpu", "numpy"}
    overwrite : bool
        Replace a table of this package's, rather than resume it or refuse.
    workers : int, optional
        Processes on this machine, each using one core. By default, one for each core if that saves time.
    client, scheduler : distributed.Client or str, optional
        A Dask cluster to use instead, or its scheduler's address. Its workers must see the source and the
        output at the same paths as the caller.
    labels, classes, samples : path, optional
        Tables of each object's class, of classes to rename or merge, and of each sample's volume,
        subsample fraction and pixel size. `labels` replaces all other labels, such as folders' names.
    pixel_size : float, optional
        In µm. It overrides the instrument's, and gives way to that of `samples`.
    background : {"auto", "dark", "light"}
    threshold : float, optional
        The grey value that parts object from ground. By default, found for each image.
    footer : int, optional
        Rows to cut from the bottom. By default, detected.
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
    summary = extract_to(source, output, **options)
    level = logging.INFO if summary.statuses.keys() <= {Status.OK} else logging.WARNING
    used = " and ".join(sorted(summary.backends))
    log.log(level, "%s%s", describe_statuses(summary.statuses), used and f" (back end {used})")
    return summary.table.to_pandas()


def extract_to(
    source: Any,
    output: PathLike | None,
    *,
    features: str | Iterable[str] | None = None,
    masks: Any = None,
    backend: str = "auto",
    overwrite: bool = False,
    workers: int | None = None,
    client: "Client | None" = None,
    scheduler: str | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    samples: PathLike | None = None,
    pixel_size: float | None = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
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
    progress: Callable[[Progress], None] | None = None,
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
    settings = Settings(
        catalogue.resolve(features),
        Segmentation(background, threshold, footer),
        Parameters(m, tau, eps, theiler, lmin, vmin, zscore, circular, norm, rate),
    )
    return run(
        source,
        settings,
        output=output,
        overwrite=overwrite,
        backend=backend,
        compute=Compute(workers, client, scheduler),
        joins=Joins(masks, labels, classes, samples, pixel_size),
        progress=progress,
    )


def _show_options() -> None:
    """Let `help` and completion list the options that `extract` hands on."""
    own = inspect.signature(extract)
    source, output, _ = own.parameters.values()
    _, _, *options = inspect.signature(extract_to).parameters.values()
    vars(extract)["__signature__"] = own.replace(parameters=[source, output, *options])


_show_options()
