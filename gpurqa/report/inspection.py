"""`inspect`: see what is measured."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from gpurqa._core.backends import Backends
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, check_whole, some
from gpurqa._core.outputs import PICTURE_SUFFIXES, Kind, PathLike, as_path, check_output
from gpurqa.detection import Framing, SearchedFrame
from gpurqa.outline import Background, Segmentation, find_shape
from gpurqa.pipeline import FrameSearch, framing_of, images_only, object_id, shape_of
from gpurqa.recurrence import Parameters
from gpurqa.report.contact_sheet import TAIL, contact_sheet, make_cell
from gpurqa.report.figures import save_picture
from gpurqa.report.frame_sheet import MAX_FRAMES, FramePanel, frame_sheet, make_panel
from gpurqa.report.method_figure import method_figure
from gpurqa.sources import FrameShard, Item, Listing, Masks, MaskSource, OwnOutput, Shard, Source

log = logging.getLogger("gpurqa")

MAX_COUNT = 400


def inspect(
    source: Source,
    output: PathLike | None = None,
    *,
    id: str | None = None,
    count: int = 48,
    seed: int = 0,
    overwrite: bool = False,
    masks: MaskSource | None = None,
    frames: bool = False,
    min_size: float | None = None,
    keep_still: bool = False,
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
    frames : bool
        Draw up to four whole frames with their objects. `id` may then name a frame, or one of its objects.
    min_size, keep_still, masks, background, threshold, footer, bit_depth, m, tau, eps, ...
        As for `extract`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    segmentation = Segmentation(background, threshold, footer, bit_depth)
    parameters = Parameters(m, tau, eps, theiler, lmin, vmin, zscore, circular, norm, rate)
    check_whole("count", count, 1, MAX_COUNT)
    check_whole("seed", seed, 0)
    if output is not None and as_path(output).suffix.lower() not in PICTURE_SUFFIXES:
        raise GpurqaError(f"{output}: a picture's name must end in one of {', '.join(PICTURE_SUFFIXES)}")
    path = None if output is None else check_output(output, Kind.REPORT, overwrite)
    given = None if masks is None else Masks(masks)
    framing = framing_of(frames, min_size, None, keep_still, masks, footer)
    no_samples = (lambda _: None) if framing else None
    listing = Listing(images_only(source, "inspect"), given.path if given else None, frames=no_samples)

    if framing and id is None:
        figure = _random_frames(listing, framing, segmentation, min(count, MAX_FRAMES), seed)
    elif framing:
        figure = _frame_or_object(listing, framing, segmentation, parameters, str(id))
    elif chosen := _only_object(listing) if id is None else _find(listing, str(id)):
        shard, name = chosen
        items = shard.items()  # The name keeps the shard's files open until the item is loaded.
        item = next(each for each in items if each.id == name)
        try:
            shape = shape_of(name, item.load(), segmentation, given)
        except Unmeasurable as error:
            raise GpurqaError(f"{name!r} cannot be measured ({error.status}): {error}") from None
        except OwnOutput:
            raise GpurqaError(f"{name!r} is a figure of gpurqa's, and no object") from None
        figure = method_figure(shape, parameters, name)
    else:
        if given:
            given.fingerprint(next(iter(listing)))  # refuses one mask for several images
        items, total = _random_items(listing, count, seed)
        cells = []
        for item in items:
            with suppress(OwnOutput):
                cells.append(make_cell(item, segmentation, given))
        if failed := [f"{cell.id} ({cell.status})" for cell in cells if cell.status is not Status.OK]:
            log.warning("%d of the %d objects drawn failed: %s.", len(failed), len(cells), some(failed))
        figure = contact_sheet(cells, total)
    if path:
        save_picture(figure, path)
    return figure


def _random_frames(
    listing: Listing, framing: Framing, segmentation: Segmentation, count: int, seed: int
) -> Figure:
    rng = np.random.default_rng(seed)
    tickets = ((rng.random(), shard, item.id) for shard in listing for item in shard.items())
    drawn = sorted(
        heapq.nsmallest(count, tickets, key=lambda ticket: ticket[0]), key=lambda ticket: ticket[2]
    )
    if not drawn:
        raise GpurqaError("there are no frames in the source")
    panels = []
    for _, shard, name in drawn:
        try:
            panels.append(make_panel(name, _scene(shard, name, framing, segmentation), framing.min_size))
        except Unmeasurable as error:
            log.warning("The frame %r cannot be searched (%s): %s.", name, error.status, error)
            panels.append(FramePanel(name, error.status))
    return frame_sheet(panels, object_id(panels[0].name, 0))


def _frame_or_object(
    listing: Listing, framing: Framing, segmentation: Segmentation, parameters: Parameters, wanted: str
) -> Figure:
    try:
        (shard, name), number = _find(listing, wanted), None
    except GpurqaError:
        frame, _, digits = wanted.rpartition("_")
        if not digits.isdecimal():
            raise
        (shard, name), number = _find(listing, frame), int(digits)
    try:
        scene = _scene(shard, name, framing, segmentation)
        if number is None:
            return frame_sheet([make_panel(name, scene, framing.min_size)], object_id(name, 0))
        if not 0 < number <= len(scene.areas):
            raise GpurqaError(f"the frame {name!r} has no object with id={wanted!r}")
        shape = find_shape(scene.vignette(number - 1), replace(segmentation, footer=0))
    except Unmeasurable as error:
        raise GpurqaError(f"{wanted!r} cannot be measured ({error.status}): {error}") from None
    return method_figure(shape, parameters, object_id(name, number - 1))


def _scene(shard: Shard, name: str, framing: Framing, segmentation: Segmentation) -> SearchedFrame:
    items = shard.items()  # The name keeps the shard's files open until the item is loaded.
    frame = next(each for each in items if each.id == name)
    if not isinstance(shard, FrameShard):
        frame.load()  # This is a zip that cannot be read, and it raises why.
    assert isinstance(shard, FrameShard)
    return FrameSearch(shard, framing, segmentation, Backends("cpu")).scene(frame)


def _random_items(listing: Listing, count: int, seed: int) -> tuple[Iterator[Item], int]:
    """Draw objects at random, opening only shards that may hold one. Also give about how many there are."""
    rng = np.random.default_rng(seed)
    tickets: list[tuple[float, int, Shard]] = []
    total = 0
    for number, shard in enumerate(listing):
        drawn = rng.random(shard.count)
        if len(tickets) < count or drawn.min(initial=1) < tickets[-1][0]:
            drawn = drawn[: sum(1 for _ in shard.items())]  # a bin's count includes its empty triggers
        total += len(drawn)
        best = np.sort(drawn)[:count].tolist()
        tickets = heapq.nsmallest(count, tickets + [(ticket, number, shard) for ticket in best])
    shards = {number: shard for _, number, shard in tickets}

    def items() -> Iterator[Item]:
        for number, wanted in sorted(Counter(number for _, number, _ in tickets).items()):
            chosen = set(rng.permutation(sum(1 for _ in shards[number].items()))[:wanted].tolist())
            yield from (item for place, item in enumerate(shards[number].items()) if place in chosen)

    return items(), total


def _only_object(listing: Listing) -> tuple[Shard, str] | None:
    first = list(islice(((shard, item.id) for shard in listing for item in shard.items()), 2))
    if not first:
        raise GpurqaError("there are no objects in the source")
    return first[0] if len(first) == 1 else None


def _find(listing: Listing, wanted: str) -> tuple[Shard, str]:
    by_name, example = [], ""
    for shard in listing:
        for item in shard.items():
            if item.id == wanted:
                return shard, item.id
            name = item.id.rpartition("/")[2]
            if wanted in (name, name.rpartition(".")[0], name[-TAIL:]):
                by_name.append((shard, item.id))
            example = example or f"; ids there look like {item.id!r}"
    if len(by_name) > 1:
        raise GpurqaError(f"id={wanted!r} fits {some([name for _, name in by_name])}; give one of them whole")
    if not by_name:
        raise GpurqaError(f"the source has no object with id={wanted!r}{example}")
    return by_name[0]
