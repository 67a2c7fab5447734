"""Outlines over many objects, for checking segmentation before a long run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Floats
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline import Segmentation
from gpurqa.pipeline import shape_of
from gpurqa.report.figures import COLOURS, FAINT, INK, new_figure, short
from gpurqa.report.size_edges import draw_size_edges, size_edges
from gpurqa.report.thumbnails import viewable
from gpurqa.sources import Item, Masks

TAIL = 24
"""A caption shows this much of the end of a long name, which is enough for `inspect` to find it by."""
_SIDE = 320
_CELL = 1.6  # inches
_CAPTION = 0.34
_HEADING = 0.4
_KEY = "Features are measured within the pink line, and sizes within the blue one."
_OUTLINE = "#FF2A7F"  # seen on black, white and grey alike


@dataclass
class Cell:
    """One object of the sheet."""

    id: str
    label: str | None
    status: Status = Status.OK
    picture: Bytes | None = None
    size: tuple[int, int] = (1, 1)
    """The image's width and height, before shrinking."""
    outline: NDArray[np.int32] | None = None
    size_edges: list[Floats] = field(default_factory=list)


def make_cell(item: Item, segmentation: Segmentation, masks: Masks | None) -> Cell:
    """Segment an object, and keep only what is drawn of it."""
    cell = Cell(item.id, item.label)
    try:
        image = item.load()
        pixels = image.pixels
        cell.picture, cell.size = viewable(pixels, _SIDE), (pixels.shape[1], pixels.shape[0])
        shape = shape_of(item.id, image, segmentation, masks)
        origin = np.array(shape.origin, np.int32)
        cell.outline, cell.size_edges = shape.outline + origin, [edge + origin for edge in size_edges(shape)]
    except Unmeasurable as error:
        cell.status = error.status
    return cell


def contact_sheet(cells: Sequence[Cell], total: int) -> Figure:
    """Draw each cell with its outline, or with its status if it failed."""
    columns = max(4, min(len(cells), round(np.sqrt(len(cells) * 1.3))))
    width, height = columns * _CELL, -(-len(cells) // columns) * (_CELL + _CAPTION) + _HEADING
    figure = new_figure(width, height)
    figure.set_layout_engine("none")
    statuses = ", ".join(f"{n} {status}" for status, n in Counter(c.status for c in cells).most_common())
    drawn = f", drawn at random from about {total:,}" if total > len(cells) else ""
    heading = f"{len(cells)} objects{drawn}: {statuses}"
    figure.text(0.08 / width, 1 - 0.21 / height, heading, fontsize=10, color=INK)
    if any(cell.size_edges for cell in cells):
        figure.text(0.08 / width, 1 - 0.35 / height, _KEY, fontsize=6.5, color=INK)
    side = _CELL - 0.12
    for place, cell in enumerate(cells):
        row, column = divmod(place, columns)
        left, bottom = column * _CELL + 0.06, height - _HEADING - row * (_CELL + _CAPTION) - side
        _draw(figure.add_axes((left / width, bottom / height, side / width, side / height)), cell)
    return figure


def _draw(axes: Axes, cell: Cell) -> None:
    (width, height), failed = cell.size, cell.status is not Status.OK
    if cell.picture is not None:
        axes.imshow(cell.picture, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    if cell.outline is not None:
        marker = "." if len(cell.outline) == 1 else ""
        axes.plot(*np.vstack([cell.outline, cell.outline[:1]]).T, color=_OUTLINE, lw=0.7, marker=marker)
    draw_size_edges(axes, cell.size_edges)
    x, y, reach = (width - 1) / 2, (height - 1) / 2, max(width, height) / 2
    axes.set(xlim=(x - reach, x + reach), ylim=(y + reach, y - reach), xticks=[], yticks=[])
    axes.set_facecolor("#F1F3F5")
    axes.spines[:].set(color=COLOURS[1] if failed else FAINT, linewidth=2.5 if failed else 0.5)
    if failed:
        box = {"facecolor": COLOURS[1], "edgecolor": "none"}
        axes.text(x, y - 0.92 * reach, cell.status, ha="center", va="top", c="white", size=9, bbox=box)
    name = cell.id.rpartition("/")[2]
    caption = f"{'…' * (len(name) > TAIL)}{short(name[-TAIL:])}\n{short(cell.label or '', TAIL + 2)}"
    axes.set_xlabel(caption, fontsize=6.5, color=INK, labelpad=2)
