"""`detect`: from micrographs to a table of objects, and a folder of crops that `extract` reads."""

import logging
import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import imagecodecs
import numpy as np
import pyarrow as pa
import simplejpeg
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import gpurqa
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, check_whole
from gpurqa.detection import canvas
from gpurqa.detection.folder import TABLE, Names, staged
from gpurqa.detection.search import Search, search_field
from gpurqa.pipeline.manifest import write_json
from gpurqa.pipeline.spreadsheet import write_csv
from gpurqa.sources.crops import CROPS, FORMAT_VERSION, MASKS, OVERLAYS, RECORD, Crops, Field, with_mask
from gpurqa.sources.listing import Source, list_units

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("gpurqa")

SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "sample", "kind")),
        ("completed", pa.bool_()),
        *((name, pa.float64()) for name in ("seen", "x", "y", "major_axis", "minor_axis", "angle")),
        *((name, pa.int64()) for name in ("left", "top")),
    ]
)
_PIXELS_IN_FLIGHT = 100_000_000
"""Fields wait for their turn once those being searched have this many pixels, at about 50 bytes each."""

_Result = tuple[Field, pa.RecordBatch]


def detect(
    fields: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    min_size: float = Search.min_size,
    max_size: float = Search.max_size,
    background: str = Search.background,
    footer: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
) -> "pd.DataFrame":
    """Find ellipses, hammer shapes and five-sided plates among the other particles of whole micrographs.

    Parameters
    ----------
    fields : path, array, or several of either
        Images, and folders or zips of them.
    output : path, optional
        A folder for the crops, masks, overlays and table. `extract` and `predict` take it as a source.
    min_size, max_size : float
        The range of the objects' lengths, in pixels.
    background : {"dark", "light"}
        What the objects lie on. It is dark in a scanning electron micrograph.
    footer : int, optional
        The rows of the data bar at the foot of each field. By default it is detected.
    seed : int
        For the random fits. The same seed gives the same objects, with any number of workers.
    workers : int, optional
        The fields to search at once. By default, one for each usable core.
    overwrite : bool
        Replace an earlier output of `detect`.

    Returns
    -------
    pandas.DataFrame
        A row for each object: `id`, `sample`, `kind`, `completed`, `seen`, and its place and size in pixels.
        `attrs["gpurqa_fields"]` lists every field with its status, including those that could not be read.

    Raises
    ------
    GpurqaError
        If a setting is wrong, a path is missing, the output may not be replaced, or no field can be read.
    """
    search = Search(min_size, max_size, background, footer, seed)
    if workers is None:
        workers = cv2.getNumberOfCPUs()  # it heeds a container's quota and a job's affinity
    check_whole("workers", workers, 1)
    loaded = _load(fields)
    with (
        nullcontext() if output is None else staged(Path(output).expanduser().resolve(), overwrite) as folder
    ):
        results = list(_search_all(loaded, search, folder, workers))
        searched, batches = [field for field, _ in results], [batch for _, batch in results]
        if not searched:
            raise GpurqaError("there are no fields to search, only the output of detect")
        if all(field.status != Status.OK for field in searched):
            raise GpurqaError(f"no field could be read, such as {searched[0].id!r}: {searched[0].reason}")
        listed = [asdict(field) for field in searched]
        if folder:
            write_csv(folder / TABLE, SCHEMA, batches)
            settings = {name: np.asarray(value).item() for name, value in asdict(search).items()}
            record = {"format": FORMAT_VERSION, "gpurqa_version": gpurqa.__version__, "settings": settings}
            write_json(folder / RECORD, record | {"fields": listed})
    table: pd.DataFrame = pa.Table.from_batches(batches, SCHEMA).to_pandas()
    table.attrs["gpurqa_fields"] = listed
    return table


def _load(fields: Source) -> Iterator[tuple[Field, NDArray[Any] | None]]:
    """Decode the fields one by one. A missing path is refused at once."""
    units, names = list_units(fields), Names()

    def each() -> Iterator[tuple[Field, NDArray[Any] | None]]:
        for unit in (unit for unit in units if not isinstance(unit, Crops)):
            for item in unit.items():
                field = Field(*names.take(unit.source, item.id), unit.source, item.id, Status.OK.value)
                try:
                    pixels = np.array(item.load())
                except Unmeasurable as fault:
                    yield _failed(field, fault), None
                else:
                    yield field, pixels

    return each()


def _failed(field: Field, fault: Unmeasurable) -> Field:
    log.warning("Left out the field %r: %s.", field.id, fault.reason)
    return replace(field, status=fault.status.value, reason=fault.reason)


def _search_all(
    loaded: Iterator[tuple[Field, NDArray[Any] | None]], search: Search, folder: Path | None, workers: int
) -> Iterator[_Result]:
    """Search fields in threads, as NumPy and OpenCV let go of the GIL, and yield them in order."""
    waiting: deque[tuple[Future[_Result], int]] = deque()
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    pool = ThreadPoolExecutor(workers)
    try:
        with threadpool_limits(1):
            for field, pixels in loaded:
                size = 0 if pixels is None else math.prod(pixels.shape[:2])
                size = int(size * max(1, (Search.min_size / search.min_size) ** 2))
                while waiting and (
                    len(waiting) > workers or size + sum(held for _, held in waiting) > _PIXELS_IN_FLIGHT
                ):
                    yield waiting.popleft()[0].result()
                waiting.append((pool.submit(_search_one, field, pixels, search, folder), size))
            yield from (future.result() for future, _ in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)


def _search_one(field: Field, pixels: NDArray[Any] | None, search: Search, folder: Path | None) -> _Result:
    nothing = pa.RecordBatch.from_pylist([], SCHEMA)
    if pixels is None:
        return field, nothing
    try:
        scene = search_field(pixels, search)
    except Unmeasurable as fault:
        return _failed(field, fault), nothing
    except Exception as error:  # such as a lack of memory, which must not lose the other fields
        log.debug("Searching %r failed", field.id, exc_info=error)
        return _failed(field, Unmeasurable(Status.CRASHED, f"{type(error).__name__}: {error}")), nothing
    height, width = scene.is_ground.shape
    field = replace(field, objects=len(scene.objects), rows=height, columns=width)
    rows = []
    for name, found in zip(field.crop_names(), scene.objects, strict=True):
        crop, mask, top, left = canvas.cut(scene, found)
        values = (f"{CROPS}/{name}", field.name, found.kind, found.completed, round(found.seen, 3))
        rows.append(dict(zip(SCHEMA.names, (*values, *_place(mask, top, left), left, top), strict=True)))
        if folder:
            (folder / CROPS / name).write_bytes(imagecodecs.png_encode(with_mask(crop, mask)))
            (folder / MASKS / name).write_bytes(imagecodecs.png_encode(mask * np.uint8(255)))
    if folder:
        picture = simplejpeg.encode_jpeg(canvas.overlay(scene), quality=88)
        (folder / OVERLAYS / f"{field.stem}.jpg").write_bytes(picture)
    log.info("%r: %d objects", field.id, field.objects)
    return field, pa.RecordBatch.from_pylist(rows, SCHEMA)


def _place(mask: NDArray[np.bool_], top: int, left: int) -> list[float]:
    """Give the centroid of a mask, and the axes and angle of the ellipse that has its second moments."""
    rows, columns = np.nonzero(mask)
    (minor, major), directions = np.linalg.eigh(np.cov(columns, rows))
    angle = math.degrees(math.atan2(directions[1, 1], directions[0, 1])) % 180
    values = (
        left + columns.mean(),
        top + rows.mean(),
        4 * math.sqrt(major),
        4 * math.sqrt(abs(minor)),
        angle,
    )
    return [round(float(value), 1) for value in values]
