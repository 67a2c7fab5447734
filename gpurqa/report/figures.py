"""The one way to make and save a figure or a page.

Figures are plain Agg objects. Neither pyplot nor ``rcParams`` is touched, so a notebook's own plots keep
their look. Text is drawn as it was given: a ``$`` in a class name never starts a formula. In a page every
value is escaped, and the page holds its own pictures and styles.
"""

import io
import warnings
from base64 import b64encode
from pathlib import Path

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from gpurqa._core.arrays import Bytes
from gpurqa._core.outputs import MADE_BY, SIGNATURE, write_bytes

#: Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SEQUENTIAL = "viridis"
INK, FAINT = "#222222", "#B8BEC4"
DPI = 130


class PlainFigure(Figure):
    """A figure that takes all of its text literally, and shows itself in a notebook."""

    def draw(self, renderer: RendererBase) -> None:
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


def save_picture(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the name of `path` asks for."""
    write_bytes(path, image_bytes(figure, path.suffix.lower()[1:]))


def image_bytes(figure: Figure, kind: str = "png") -> bytes:
    """Return `figure` as the bytes of a picture file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=figure.dpi, metadata={"Creator": SIGNATURE})
    return buffer.getvalue()


def render(template: str, **values: object) -> bytes:
    """Fill a template of `report/templates`, and give the page as UTF-8."""
    environment = Environment(
        loader=PackageLoader("gpurqa.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "points": lambda share: f"{100 * share:z.1f}",
        "figures": "{:z.3g}".format,
        "short": short,
        "thousands": "{:,}".format,
        "embedded": _embedded,
    }
    page = environment.get_template(template).render(values, made_by=MADE_BY)
    return page.encode(errors="replace")


def _embedded(picture: Figure | Bytes | bytes) -> str:
    if isinstance(picture, Figure):
        picture = image_bytes(picture)
    elif not isinstance(picture, bytes):
        picture = cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
    return f"data:image/png;base64,{b64encode(picture).decode()}"
