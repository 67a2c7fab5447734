"""What every source format gives: objects, in shards of about the same work."""

import hashlib
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from zlib import crc32

import pyarrow as pa

from gpurqa.sources.decode import Image
from gpurqa.sources.samples import Sample

SHARD_OBJECTS = 2000
SHARD_BYTES = 32 * 2**20
SECONDS_PER_OBJECT, SECONDS_PER_BYTE = 2e-4, 1e-7
"""About what one core takes to measure an object, with the default features."""

METADATA: pa.Schema = pa.schema(
    [
        ("sample", pa.string()),
        ("size_fraction", pa.string()),
        ("subsample_fraction", pa.float64()),
        ("time", pa.timestamp("ms", tz="UTC")),
        ("depth_m", pa.float64()),
        ("latitude", pa.float64()),
        ("longitude", pa.float64()),
        ("temperature_c", pa.float64()),
        ("salinity", pa.float64()),
        ("oxygen", pa.float64()),
        ("annotation_status", pa.string()),
        ("annotation_category", pa.string()),
    ]
)
"""An object's metadata, under the same names whatever the instrument. Null where unknown."""


class LabelSource(StrEnum):
    """Where a label came from."""

    FOLDER = "folder"  # the name of the image's folder, which a person or a machine may have filled
    FILE = "file"  # the user's own table of labels
    ECOTAXA = "ecotaxa"  # a category that a person has validated there


class Reader(StrEnum):
    """Who reads an object's pixels. A locator is one of these, a colon, and what that reader needs."""

    FILE = "file"  # the image's path within its source, and its `File.shortcut`
    CROP = "crop"  # the name of a crop in a folder of `detect`
    ECOTAXA = "ecotaxa"  # the image's path from the folder of its table, and the same
    IFCB = "ifcb"  # x, y, width, height and offset of each region in the bin's .roi file
    FLOWCAM = "flowcam"  # x, y, width and height of the tile, a slash, and the name of its collage
    FRAME = "frame"  # the frame's path, how it was searched, and the object's number in it
    ARRAY = "array"  # the position in the caller's sequence


@dataclass(slots=True)
class Item:
    """One object of a source."""

    id: str
    load: Callable[[], Image]
    """Read and decode it, or raise `Unmeasurable` or `OwnOutput`. Valid until the shard's next item."""
    locator: str | None
    """How to find its pixels again without listing the source. None if it has none."""
    metadata: Mapping[str, object]
    """Values for some of the columns of `METADATA`."""
    label: str | None = None
    label_source: LabelSource | None = None
    own: Sequence[str] = ()
    """Its cells in the instrument's own columns that the run keeps, or none if its format has no columns."""
    enlargement: float = 1
    """How many of its pixels lie along one of the camera's."""


class Shard(ABC):
    """A bin, or a slice of an archive or folder: what one task reads, and what a run resumes by.

    Shards are pickled and sent to workers, so those of files hold names and offsets, never pixels.
    """

    source: str
    """The `source` column of its rows."""
    fingerprint: str
    """A hex digest that changes whenever its rows would. No two shards of a listing share one."""
    count: int
    """About how many objects it holds."""
    size_bytes: int = 0
    samples: tuple[Sample, ...] = ()
    """The samples that its objects belong to, and any empty ones that it stands for."""

    @abstractmethod
    def items(self) -> Iterator[Item]:
        """Yield its objects in a fixed order. No pixels are decoded until `load` is called."""

    @property
    def seconds(self) -> float:
        """About how long one core takes to measure it."""
        return SECONDS_PER_OBJECT * self.count + SECONDS_PER_BYTE * self.size_bytes


class Cutter:
    """Decides where shards end, by the objects' names rather than by counting them.

    A shard fills up by objects or by bytes. Once half full, it ends at a name whose hash is small enough,
    which takes another half on average, and at the latest when twice full. So the cuts after an added or
    deleted file soon fall where they fell before, and a rerun redoes few shards.
    """

    def __init__(self) -> None:
        self._fill = 0.0

    def cuts(self, names: Iterable[str], sizes: Iterable[int]) -> Iterator[int]:
        """Take the next objects, and yield how many of them lie before each cut."""
        least, fill = SHARD_BYTES / SHARD_OBJECTS, self._fill
        for count, (name, size) in enumerate(zip(names, sizes, strict=True), 1):
            weight = size if size > least else least
            fill += weight
            if fill > SHARD_BYTES / 2 and (
                fill >= 2 * SHARD_BYTES or _chance(name) < 2 * weight / SHARD_BYTES
            ):
                fill = 0.0
                yield count
        self._fill = fill


def shard_slices(names: Iterable[str], sizes: list[int]) -> Iterator[slice]:
    """Cut a whole list of objects into shards."""
    return (slice(*ends) for ends in pairwise(sorted({0, *Cutter().cuts(names, sizes), len(sizes)})))


def _chance(name: str) -> float:
    """Hash to [0, 1). The multiplication mixes the CRCs of numbered names, which are regular."""
    return (crc32(name.encode(errors="surrogatepass")) * 0x9E3779B1 & 0xFFFFFFFF) / 2**32


def fingerprint(*parts: str | bytes) -> str:
    """Give a hex digest of the parts."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()[:32]


def fold_name(name: str) -> str:
    """Spell alike the names that differ only in letter case, in spacing, or in how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
