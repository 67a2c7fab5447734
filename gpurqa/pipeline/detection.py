"""`detect`: from micrographs to a table of objects, and a folder of crops that `extract` reads."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import pyarrow as pa
import simplejpeg

from gpurqa._core import VERSION
from gpurqa._core.arrays import Flags
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, counted
from gpurqa._core.geometry import principal_axes
from gpurqa._core.lazy import pd
from gpurqa._core.outputs import PathLike, as_path, write_json
from gpurqa.detection import TABLE, FieldNames, Search, cut_out, draw_overlay, search_field, staged
from gpurqa.pipeline.executor import Executor, Task
from gpurqa.sources import Image, Listing, OwnOutput, Source, crops, encode_png
from gpurqa.table import write_csv

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "sample", "kind")),
        ("completed", pa.bool_()),
        *((name, pa.float64()) for name in ("seen", "x", "y", "major_axis", "minor_axis", "angle")),
        *((name, pa.int64()) for name in ("left", "top")),
    ]
)
SECONDS_PER_PIXEL = 8e-7
BYTES_PER_PIXEL = 50
"""About what a search takes, at the default `min_size`."""


class _Waiting(NamedTuple):
    """A micrograph that waits to be searched."""

    number: int
    micrograph: crops.Micrograph
    image: Image | None
    """None if it cannot be read."""


class _Searched(NamedTuple):
    micrograph: crops.Micrograph
    rows: list[dict[str, object]]
    files: dict[str, bytes]
    """The pictures for the output folder, by their paths in it."""


def detect(
    fields: Source,
    output: PathLike | None = None,
    *,
    min_size: float = Search.min_size,
    max_size: float | None = Search.max_size,
    background: str = Search.background,
    footer: int | None = None,
    workers: int | None = None,
    client: Client | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Find ellipses, hammer shapes and five-sided plates among the other particles of whole micrographs.

    Parameters
    ----------
    fields : path, array, or several of either
        Images, and folders or zips of them.
    output : path, optional
        A folder for the crops, masks, overlays and table. `extract` and `predict` take it as a source.
    min_size, max_size : float
        The range of the objects' lengths, in pixels. By default there is no greatest length.
    background : {"dark", "light"}
        What the objects lie on. It is dark in a scanning electron micrograph.
    footer : int, optional
        The rows of the data bar at the foot of each field. By default it is detected.
    workers, client, scheduler
        As for `extract`. Fields are sent to the workers, so those need not see the files.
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
    search = Search(min_size, max_size, background, footer)
    executor, tasks = Executor(workers, client, scheduler), _tasks(Listing(fields))
    if (first := next(tasks, None)) is None:
        raise GpurqaError("there are no fields to search, only the output of gpurqa")
    searched: dict[int, _Searched] = {}
    with (
        executor,
        nullcontext() if output is None else staged(as_path(output).resolve(), overwrite) as folder,
    ):
        job = partial(_search, search, folder is not None)
        for field, result in executor.map(job, chain([first], tasks), _workers_in_memory(first.seconds)):
            searched[field.number] = result._replace(files={})
            for name, content in result.files.items() if folder else ():
                (folder / name).write_bytes(content)  # type: ignore[operator]
            if result.micrograph.status == Status.OK:
                log.info("%r: %s", field.micrograph.id, counted(len(result.rows), "object"))
            else:
                log.warning("Left out the field %r: %s.", field.micrograph.id, result.micrograph.reason)
        results = [searched[number] for number in sorted(searched)]
        listed = [asdict(result.micrograph) for result in results]
        if all(each["status"] != Status.OK for each in listed):
            raise GpurqaError(f"no field could be read, such as {listed[0]['id']!r}: {listed[0]['reason']}")
        objects = pa.Table.from_pylist([row for result in results for row in result.rows], SCHEMA)
        if folder:
            write_csv(folder / TABLE, SCHEMA, objects.to_batches())
            settings = {name: np.asarray(value).item() for name, value in asdict(search).items()}
            record = {
                "format": crops.FORMAT_VERSION,
                "gpurqa_version": VERSION,
                "settings": settings,
            }
            write_json(folder / crops.RECORD, record | {"fields": listed})
    table: pd.DataFrame = objects.to_pandas()
    table.attrs["gpurqa_fields"] = listed
    return table


def _tasks(listing: Listing) -> Iterator[Task[_Waiting]]:
    """Decode the fields one by one, which is quick beside searching them."""
    names, number = FieldNames(), 0
    for shard in (shard for shard in listing if not isinstance(shard, crops.Crops)):
        for item in shard.items():
            with suppress(OwnOutput):
                try:
                    image, status, reason = item.load(), Status.OK, ""
                except Unmeasurable as fault:
                    image, status, reason = None, fault.status, fault.reason
                micrograph = crops.Micrograph(
                    *names.take(shard.source, item.id), shard.source, item.id, status.value, reason
                )
                pixels = math.prod(image.pixels.shape[:2]) if image else 0
                yield Task(_Waiting(number := number + 1, micrograph, image), SECONDS_PER_PIXEL * pixels)


def _workers_in_memory(seconds: float) -> int:
    """Say how many fields like one that takes so long can be searched at once."""
    import psutil

    return max(
        1, int(psutil.virtual_memory().available / (1 + seconds / SECONDS_PER_PIXEL * BYTES_PER_PIXEL))
    )


def _search(search: Search, with_files: bool, field: _Waiting) -> _Searched:
    micrograph = field.micrograph
    if field.image is None:
        return _Searched(micrograph, [], {})
    try:
        scene = search_field(field.image.pixels, search)
    except Exception as error:  # whatever it is, it must not lose the other fields
        log.debug("Searching %r failed", micrograph.id, exc_info=error)
        fault = (
            error
            if isinstance(error, Unmeasurable)
            else Unmeasurable(Status.CRASHED, f"{type(error).__name__}: {error}")
        )
        return _Searched(replace(micrograph, status=fault.status.value, reason=fault.reason), [], {})
    height, width = scene.is_background.shape
    micrograph = replace(micrograph, objects=len(scene.objects), rows=height, columns=width)
    rows, files = [], {}
    for name, found in zip(micrograph.crop_names(), scene.objects, strict=True):
        crop, mask, top, left = cut_out(scene, found)
        values = (f"{crops.CROPS}/{name}", micrograph.name, found.kind, found.completed, round(found.seen, 3))
        rows.append(dict(zip(SCHEMA.names, (*values, *_place(mask, top, left), left, top), strict=True)))
        if with_files:
            files[f"{crops.CROPS}/{name}"] = encode_png(Image(crop, mask))
            files[f"{crops.MASKS}/{name}"] = encode_png(Image(mask * np.uint8(255)))
    if with_files:
        files[f"{crops.OVERLAYS}/{micrograph.stem}.jpg"] = simplejpeg.encode_jpeg(
            draw_overlay(scene), quality=88
        )
    return _Searched(micrograph, rows, files)


def _place(mask: Flags, top: int, left: int) -> list[float]:
    """Give the centroid of a mask, and the axes and angle of the ellipse that has its second moments."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    x, y, xx, xy, yy = (moments[name] / moments["m00"] for name in ("m10", "m01", "mu20", "mu11", "mu02"))
    along, across, angle = principal_axes(xx, xy, yy)
    values = left + x, top + y, 4 * math.sqrt(along), 4 * math.sqrt(across), math.degrees(angle) % 180
    return [round(float(value), 1) for value in values]
