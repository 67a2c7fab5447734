"""The pictures of the page: thumbnails, and one object with its outline and recurrence plot."""

import base64
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import simplejpeg

from gpurqa import report
from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline import shape_of
from gpurqa.sources import Image, PixelReader, encode_png
from gpurqa.table import Provenance, Settings

THUMBNAIL_SIDE, LARGE_SIDE, PLOT_SIDE = 256, 1600, 500
JPEG_QUALITY = 92

Facts = Mapping[str, Any]
"""An object's row of the `ObjectIndex`."""


class PageImages(ExitStack):
    """Reads objects' images for the page, as data URLs. One that cannot be read has a `fault` instead."""

    def __init__(self, reader: PixelReader, record: Provenance | None) -> None:
        super().__init__()
        self._reader, self._record, self._lock = self.enter_context(reader), record, threading.Lock()

    def read(self, facts: Facts) -> Image:
        """Give an object's pixels."""
        with self._lock:
            return self._reader.read(facts["source"], facts["id"], facts["locator"], facts["pixel_hash"])

    def thumbnail(self, facts: Facts) -> dict[str, object]:
        """Give a small picture, with the size of the image itself and the colour of its background."""
        try:
            pixels = self.read(facts).pixels
            small = report.viewable(pixels, THUMBNAIL_SIDE)
        except (GpurqaError, OSError) as error:
            return {"fault": str(error)}
        data = simplejpeg.encode_jpeg(small, JPEG_QUALITY, fastdct=True)
        corners = sorted(small[row, column].tolist() for row in (0, -1) for column in (0, -1))
        background = f"#{bytes(corners[len(corners) // 2]).hex()}"
        height, width = pixels.shape[:2]
        return {"image": _url("jpeg", data), "width": width, "height": height, "background": background}

    def large(self, facts: Facts) -> dict[str, object]:
        """Give a large picture, with its outline and recurrence plot as they were measured."""
        shown: dict[str, object] = {}
        settings = (self._record and self._record.settings) or Settings()
        try:
            image = self.read(facts)
            shown["height"], shown["width"] = image.pixels.shape[:2]
            shown["image"] = _url("png", encode_png(Image(report.viewable(image.pixels, LARGE_SIDE))))
            if self._record and self._record.masks:
                raise GpurqaError("it was measured within a mask of yours, which is not at hand")
            shape = shape_of(facts["id"], image, settings.segmentation, None)
            shown["outline"] = (shape.outline + shape.origin).tolist()
            if embedding := report.embed(shape.series, settings.recurrence, PLOT_SIDE):
                plot = np.where(embedding.plot[::-1], 30, 255).astype(np.uint8)
                shown["plot"] = _url("png", encode_png(Image(plot)))
        except (GpurqaError, OSError) as error:
            shown["fault"] = str(error)
        return shown


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
