"""The one way to make and save a figure.

Figures are plain Agg objects. Neither pyplot nor ``rcParams`` is touched, so a notebook's own plots keep
their look. Text is drawn as it was given: a ``$`` in a class name never starts a formula.
"""

from __future__ import annotations

import io
import warnings
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from gpurqa._core.errors import GpurqaError

#: Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SEQUENTIAL = "viridis"
INK, FAINT = "#222222", "#B8BEC4"
FORMATS = ("png", "pdf", "svg")
SIGNATURE = "Made by gpurqa"
"""It stands near the start or the end of every picture and page, and tells them from users' files."""
DPI = 130


class PlainFigure(Figure):
    """A figure that takes all of its text literally, and shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        # Ticks are made on demand, so this is the first moment at which all text exists. The labels of a
        # logarithmic axis are matplotlib's own formulas.
        formulas = {
            id(text)
            for axes in self.axes
            for axis in (axes.xaxis, axes.yaxis)
            if axis.get_scale() != "linear"
            for text in axis.get_ticklabels(which="both")
        }
        for text in self.findobj(Text):
            text.set_parse_math(id(text) in formulas)
            text.set_usetex(False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return image_bytes(self)


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, which lays its axes out by itself."""
    figure = PlainFigure(figsize=(width, height), dpi=DPI, facecolor="white", layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def style(axes: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> Axes:
    """Give `axes` the shared look and these labels, and return it."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(FAINT)
    axes.tick_params(labelsize=8, color=FAINT, labelcolor=INK)
    axes.set_title(title, fontsize=10, color=INK, loc="left")
    axes.set_xlabel(xlabel, fontsize=9, color=INK)
    axes.set_ylabel(ylabel, fontsize=9, color=INK)
    return axes


def short(name: object, limit: int = 32) -> str:
    """Return a user's name as one printable line of at most `limit` characters, cut in the middle."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    head = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


def format_of(path: str | Path) -> str:
    """Return the picture format that the name of `path` asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise GpurqaError(f"{path}: a picture's name must end in one of .{', .'.join(FORMATS)}")
    return kind


def image_bytes(figure: Figure, kind: str = "png") -> bytes:
    """Return `figure` as the bytes of a picture file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=figure.dpi, metadata={"Creator": SIGNATURE})
    return buffer.getvalue()
