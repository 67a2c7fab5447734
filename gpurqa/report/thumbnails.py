"""Small pictures of objects."""

from collections.abc import Collection
from typing import NamedTuple, Self

import cv2
import numpy as np
import pandas as pd

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.errors import GpurqaError
from gpurqa.outline import as_image, as_picture, eight_bit
from gpurqa.pipeline import ObjectReader
from gpurqa.sources import Source

THUMBNAIL = 128


class Located(NamedTuple):
    """What finds an object's pixels."""

    source: str
    id: str
    locator: str | None
    pixel_hash: str | None

    @classmethod
    def of(cls, objects: pd.DataFrame) -> list[Self]:
        """Take some rows of `Labelled.objects`."""
        rows = objects[list(cls._fields)].fillna("").itertuples(index=False)
        return [
            cls(source, name, locator or None, pixel_hash or None)
            for source, name, locator, pixel_hash in rows
        ]


def viewable(pixels: Pixels, side: int) -> Bytes:
    """Give any image as 8-bit RGB, shrunk until it is at most `side` pixels each way."""
    picture = as_picture(as_image(pixels))
    image: Pixels = eight_bit(picture)
    image = image if picture.colour is None else picture.colour
    if (scale := side / max(image.shape[:2])) < 1:
        size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.array(np.dstack([image] * 3) if image.ndim == 2 else image, np.uint8)


def read_thumbnails(
    objects: Collection[Located], images: Source | None = None
) -> tuple[dict[Located, Bytes], str]:
    """Fetch small pictures from `images`, or else from where they were measured. Say why any are missing."""
    found, reason = {}, ""
    with ObjectReader(images) as reader:
        for each in sorted(objects, key=lambda each: each[:2]):
            try:
                found[each] = viewable(reader.read(*each).pixels, THUMBNAIL)
            except (GpurqaError, OSError) as error:
                reason = f"{each.id!r} cannot be read: {error}."
    return found, reason
