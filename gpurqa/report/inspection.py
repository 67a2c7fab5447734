"""`inspect`: see what is measured."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import Any

from matplotlib.figure import Figure

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, check_whole
from gpurqa.classify.labelled import some
from gpurqa.outline.options import Background, Segmentation
from gpurqa.pipeline.measure import shape_of
from gpurqa.recurrence.parameters import Parameters
from gpurqa.report.figures import format_of, image_bytes
from gpurqa.report.objects import images_only, load, random_items
from gpurqa.report.outputs import PathLike, check_file, write_file
from gpurqa.report.views.contact_sheet import TAIL, contact_sheet, make_cell
from gpurqa.report.views.method_figure import method_figure
from gpurqa.sources.listing import list_units
from gpurqa.sources.masks import Masks
from gpurqa.sources.units import Unit

log = logging.getLogger("gpurqa")

MAX_COUNT = 400


def inspect(
    source: Any,
    output: PathLike | None = None,
    *,
    id: str | None = None,
    count: int = 48,
    seed: int = 0,
    overwrite: bool = False,
    masks: Any = None,
    background: Background = "auto",
    threshold: float | None = None,
    footer: int | None = None,
    **recurrence: Any,
) -> Figure:
    """Draw one object's way through the method, or a contact sheet of many objects' outlines.

    Parameters
    ----------
    source : path, paths, an image array or a sequence of them
        As for `extract`. A source of one object gives the six panels, and any other a contact sheet.
    output : path, optional
        A `.png`, `.pdf` or `.svg` file to write.
    id : str, optional
        The one object to draw: its `id` in a table, its file's name, or its caption on a contact sheet.
    count, seed : int
        The objects on a contact sheet, up to 400, and the seed that draws them.
    overwrite : bool
        Replace an earlier picture.
    masks, background, threshold, footer
        As for `extract_to`.
    **recurrence
        `m`, `tau`, `eps`, `rate` and the rest, as for `quantify`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    segmentation, parameters = Segmentation(background, threshold, footer), Parameters(**recurrence)
    check_whole("count", count, 1, MAX_COUNT)
    check_whole("seed", seed, 0)
    if output is not None:
        kind, path = format_of(str(output)), check_file(output, overwrite)
    if _is_one_image(source):
        source, masks = [source], [masks] if _is_one_image(masks) else masks
    source, given = images_only(source, "inspect"), None if masks is None else Masks(masks)
    hidden = given.path if given else None  # Masks that lie in the source are not objects.

    units = list_units(source, hidden)
    chosen = _only_object(units) if id is None else _find(units, str(id))
    if chosen:
        unit, name = chosen
        items = unit.items()  # The name keeps the unit's files open until the item is loaded.
        item = next(each for each in items if each.id == name)
        try:
            shape = shape_of(item, load(item), segmentation, given)
        except Unmeasurable as error:
            raise GpurqaError(f"{name!r} cannot be measured ({error.status}): {error}") from None
        figure = method_figure(shape, parameters, name)
    else:
        if given:
            given.fingerprint(next(list_units(source, hidden)))  # refuses one mask for several images
        items, total = random_items(source, count, seed, hidden)
        cells = [make_cell(item, segmentation, given) for item in items]
        if failed := [f"{cell.id} ({cell.status})" for cell in cells if cell.status is not Status.OK]:
            log.warning("%d of the %d objects drawn failed: %s.", len(failed), len(cells), some(failed))
        figure = contact_sheet(cells, total)
    if output is not None:
        write_file(path, image_bytes(figure, kind))
    return figure


def _is_one_image(given: Any) -> bool:
    shape: tuple[int, ...] = getattr(given, "shape", ())
    return not hasattr(given, "columns") and (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4))


def _only_object(units: Iterator[Unit]) -> tuple[Unit, str] | None:
    first = list(islice(((unit, item.id) for unit in units for item in unit.items()), 2))
    if not first:
        raise GpurqaError("there are no objects in the source")
    return first[0] if len(first) == 1 else None


def _find(units: Iterator[Unit], wanted: str) -> tuple[Unit, str]:
    by_name, example = [], ""
    for unit in units:
        for item in unit.items():
            if item.id == wanted:
                return unit, item.id
            name = item.id.rpartition("/")[2]
            if wanted in (name, name.rpartition(".")[0], name[-TAIL:]):
                by_name.append((unit, item.id))
            example = example or f"; ids there look like {item.id!r}"
    if len(by_name) > 1:
        raise GpurqaError(f"id={wanted!r} fits {some([name for _, name in by_name])}; give one of them whole")
    if not by_name:
        raise GpurqaError(f"the source has no object with id={wanted!r}{example}")
    return by_name[0]
