"""Whole frames with a box round each object, for checking what is found before a long run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import counted
from gpurqa.detection import SearchedFrame
from gpurqa.outline import Box
from gpurqa.report.figures import COLOURS, INK, new_figure, short

MAX_FRAMES = 4
MAX_NUMBERED = 60
"""The largest so many objects of a frame have their numbers beside them."""
_SIDE = 2048
_INCHES = 12
_WHOLE, _CUT = COLOURS[2], COLOURS[3]
_KEY = "Orange objects are cut by the edge. An object's id is its frame's name and its number: {}"


@dataclass
class FramePanel:
    """What is drawn of one frame."""

    name: str
    caption: str
    picture: Pixels | None = None
    size: tuple[int, int] = (1, 1)
    """The frame's width and height, before shrinking."""
    boxes: list[tuple[int, Box, bool]] = field(default_factory=list)
    """Each object's number, its box and whether it is cut, the largest first."""


def make_panel(name: str, scene: SearchedFrame, min_size: float) -> FramePanel:
    """Keep only what is drawn of a frame."""
    height, width = scene.pixels.shape[:2]
    scale = min(_SIDE / max(height, width), 1)
    size = [max(round(length * scale), 1) for length in (width, height)]
    found = sorted(scene.at_least(min_size), key=lambda index: -scene.areas[index])
    boxes = [(index + 1, scene.objects.box(index), scene.is_cut(index)) for index in found]
    picture = cv2.resize(scene.pixels, size, interpolation=cv2.INTER_AREA)
    return FramePanel(name, counted(len(boxes), "object"), picture, (width, height), boxes)


def frame_sheet(panels: Sequence[FramePanel], example_id: str) -> Figure:
    """Draw each frame with its boxes, or with the reason why it failed."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    shape = min(max(height / width for width, height in (panel.size for panel in panels)), 2)
    figure = new_figure(_INCHES, rows * (_INCHES / columns * shape + 0.4) + 0.4)
    figure.suptitle(_KEY.format(short(example_id, 60)), fontsize=9, color=INK)
    for place, panel in enumerate(panels, 1):
        _draw(figure.add_subplot(rows, columns, place), panel)
    return figure


def _draw(axes: Axes, panel: FramePanel) -> None:
    axes.set_title(f"{short(panel.name, 48)}: {short(panel.caption, 60)}", fontsize=10, color=INK, loc="left")
    axes.tick_params(labelsize=7)
    if panel.picture is None:
        axes.set_axis_off()
        return
    width, height = panel.size
    axes.imshow(panel.picture, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
    boxes = [Rectangle((x, y), right - x, bottom - y) for _, (x, y, right, bottom), _ in panel.boxes]
    colours = [_CUT if is_cut else _WHOLE for _, _, is_cut in panel.boxes]
    axes.add_collection(PatchCollection(boxes, facecolor="none", edgecolor=colours, linewidth=0.7), False)
    for (number, (x, y, _, _), _), colour in zip(panel.boxes[:MAX_NUMBERED], colours, strict=False):
        axes.text(x, y, str(number), size=6, color=colour, va="bottom", clip_on=True)
