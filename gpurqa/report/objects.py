"""Picking single objects out of a source, and making small pictures of them."""

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.outline.grey import as_image, as_picture, eight_bit
from gpurqa.pipeline.tables import is_table
from gpurqa.sources.listing import list_units
from gpurqa.sources.units import Item, Unit

Key = tuple[str, str]
"""An object's `source` and `id`."""
Pixels = NDArray[np.uint8]

THUMBNAIL = 128


def images_only(source: Any, command: str) -> Any:
    """Refuse a table where images are needed, and give a source that can be listed more than once."""
    source = list(source) if isinstance(source, Iterator) else source
    if any(map(is_table, source if isinstance(source, list | tuple) else [source])):
        raise GpurqaError(f"{command} needs the images, and a table holds no outlines; give its source")
    return source


def load(item: Item) -> NDArray[Any]:
    """Read an object's pixels, or raise `Unmeasurable`."""
    try:
        return as_image(item.load())
    except OSError as error:
        raise Unmeasurable(Status.READ_ERROR, str(error)) from error


def viewable(pixels: NDArray[Any], side: int) -> Pixels:
    """Give any image as 8-bit RGB, shrunk until it is at most `side` pixels each way."""
    picture = as_picture(pixels)
    image: NDArray[Any] = eight_bit(picture)
    image = image if picture.colour is None else picture.colour
    if (scale := side / max(image.shape[:2])) < 1:
        size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return np.array(np.dstack([image] * 3) if image.ndim == 2 else image, np.uint8)


def random_items(source: Any, count: int, seed: int, masks: Path | None = None) -> tuple[Iterator[Item], int]:
    """Draw objects at random, opening only units that may hold one. Also give about how many there are."""
    rng = np.random.default_rng(seed)
    tickets: list[tuple[float, int, Unit]] = []
    total = 0
    for number, unit in enumerate(list_units(source, masks)):
        drawn = rng.random(unit.count)
        if len(tickets) < count or drawn.min(initial=1) < tickets[-1][0]:
            drawn = drawn[: sum(1 for _ in unit.items())]  # a bin's count includes its empty triggers
        total += len(drawn)
        best = np.sort(drawn)[:count].tolist()
        tickets = heapq.nsmallest(count, tickets + [(ticket, number, unit) for ticket in best])
    units = {number: unit for _, number, unit in tickets}

    def items() -> Iterator[Item]:
        for number, wanted in sorted(Counter(number for _, number, _ in tickets).items()):
            chosen = set(rng.permutation(sum(1 for _ in units[number].items()))[:wanted].tolist())
            yield from (item for place, item in enumerate(units[number].items()) if place in chosen)

    return items(), total


def thumbnails(keys: Collection[Key], images: Any = None) -> tuple[dict[Key, Pixels], str]:
    """Fetch small pictures of some objects, from `images` or else from where their `source` says.

    Returns
    -------
    dict, str
        The pictures that were found, and why any were not.
    """
    places: dict[Path | None, set[Key]] = defaultdict(set)
    for key in keys:
        places[None if images is not None else place_of(key[0])].add(key)
    found, reason = {}, ""
    for place, sought in sorted(places.items()):
        try:
            if place and not place.is_absolute():
                raise GpurqaError("The table does not say where its images are.")
            for key, item in _keyed_items(place or images):
                if not sought:
                    break
                if key in sought:
                    sought.remove(key)
                    try:
                        found[key] = viewable(load(item), THUMBNAIL)
                    except Unmeasurable as error:
                        reason = f"{item.id!r} can no longer be read: {error}."
        except (GpurqaError, OSError) as error:
            reason = str(error)
        else:
            if sought:
                reason = "{} no longer holds {!r}.".format(*min(sought))
    return found, reason


def place_of(source: str) -> Path:
    """Give the path that lists a `source`, which may lie within a zip, or be a bin's name less its suffix."""
    path = Path(source)
    candidates = [*(Path(source + suffix) for suffix in (".adc", ".ADC", ".hdr")), *path.parents]
    return next(filter(os.path.isfile, candidates), path)


def _keyed_items(source: Any) -> Iterator[tuple[Key, Item]]:
    for unit in list_units(source):
        for item in unit.items():
            yield (unit.source, item.id), item
