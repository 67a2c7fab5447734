"""Cutting a stream of objects into units, and fingerprinting them."""

import hashlib
from collections.abc import Iterable, Iterator
from zlib import crc32

UNIT_OBJECTS = 2000
UNIT_BYTES = 32 * 2**20


class Cutter:
    """Decides where units end, by the objects' names rather than by counting them.

    A unit fills up by objects or by bytes. Once half full, it ends at a name whose hash is small
    enough, which takes another half on average, and at the latest when twice full. So the cuts after
    an added or deleted file soon fall where they fell before, and a rerun redoes few units.
    """

    def __init__(self) -> None:
        self._fill = 0.0

    def cuts(self, names: Iterable[str], sizes: Iterable[int]) -> Iterator[int]:
        """Take the next objects, and yield how many of them lie before each cut."""
        least, fill = UNIT_BYTES / UNIT_OBJECTS, self._fill
        for count, (name, size) in enumerate(zip(names, sizes, strict=True), 1):
            weight = size if size > least else least
            fill += weight
            if fill > UNIT_BYTES / 2 and (fill >= 2 * UNIT_BYTES or _chance(name) < 2 * weight / UNIT_BYTES):
                fill = 0.0
                yield count
        self._fill = fill


def _chance(name: str) -> float:
    """Hash to [0, 1). The multiplication mixes the CRCs of numbered names, which are regular."""
    return (crc32(name.encode(errors="surrogatepass")) * 0x9E3779B1 & 0xFFFFFFFF) / 2**32


def fingerprint(*parts: str | bytes | memoryview) -> str:
    """Give a hex digest of the parts."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()[:32]
