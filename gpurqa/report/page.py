"""Filling the HTML templates. Every value is escaped, and a page holds its own pictures and styles."""

from base64 import b64encode
from typing import Any

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

import gpurqa
from gpurqa.report.figures import SIGNATURE, image_bytes, short
from gpurqa.report.objects import Pixels


def render(template: str, **values: Any) -> bytes:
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
    page = environment.get_template(template).render(values, made_by=f"{SIGNATURE} {gpurqa.__version__}")
    return page.encode(errors="replace")


def _embedded(picture: Figure | Pixels | bytes) -> str:
    if isinstance(picture, Figure):
        picture = image_bytes(picture)
    elif not isinstance(picture, bytes):
        picture = cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
    return f"data:image/png;base64,{b64encode(picture).decode()}"
