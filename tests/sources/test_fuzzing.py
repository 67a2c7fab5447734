"""Whatever is done to a file, the outcome is pixels, rows with a status, or a GpurqaError."""

import os
import random
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

from gpurqa._core.errors import GpurqaError, Unmeasurable
from gpurqa.sources.decode import decode
from gpurqa.sources.shards import METADATA
from gpurqa.table.sample_table import read_samples
from gpurqa.table.user_tables import read_classes, read_labels
from tests.sources import test_ecotaxa, test_ifcb, test_loki
from tests.sources.making import NEW_BIN, OLD_BIN, encoded, flat, ifcb_bin, rows, write, zipped

ROUNDS = int(os.environ.get("GPURQA_FUZZ_ROUNDS", "150"))
PIECES = [
    b"\0",
    b"\xff" * 4,
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b"-",
    b"9" * 30,
    b"e400",
    b"nan",
    b"../",
    b"/0",
]
CRUISE = {
    "e/ecotaxa.tsv": test_ecotaxa.TABLE.encode(),
    **test_ecotaxa.IMAGES,
    **ifcb_bin(NEW_BIN, test_ifcb.REGIONS),
    **ifcb_bin(OLD_BIN, test_ifcb.REGIONS),
    **test_loki.HAUL,
}


def mutations(data):
    chance = random.Random(0)
    for _ in range(ROUNDS):
        changed = bytearray(data)
        for _ in range(chance.choice([1, 1, 2, 5])):
            at = chance.randrange(len(changed) + 1)
            piece = chance.choice([chance.randbytes(1), chance.choice(PIECES)])
            changed[at : at + chance.choice([len(piece)] * 6 + [0, 0, 9, len(data)])] = piece
        yield bytes(changed)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "TIFF tiff_lzw", "TIFF jpeg"])
def test_images(kind, shape, capfd):
    kind, _, compression = kind.partition(" ")
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for data in mutations(encoded(pixels, kind, **({"compression": compression} if compression else {}))):
        with suppress(Unmeasurable):
            image = decode(data)
            assert image.size
            assert image.shape[2:] in ((), (3,), (4,))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", [name for name in CRUISE if name.endswith((".tsv", ".adc", ".hdr", ".tmd"))])
def test_instruments(tmp_path, name):
    write(tmp_path, CRUISE)
    for data in mutations(CRUISE[name]):
        found = rows(write(tmp_path, {name: data}))
        assert len(pa.Table.from_pylist([dict(row.metadata) for row in found], METADATA)) >= 8


@pytest.mark.parametrize("method", [0, 8, 12, 14])
def test_zips(tmp_path, method):
    archive = zipped({"a/1.png": flat(1), "b.zip": zipped({"1.png": flat(1)}, method)}, method)
    for data in mutations(archive):
        found = rows(write(tmp_path, {"a.zip": data, "1.png": flat(1)}))
        assert all(row.pixels is None or (row.pixels == 1).all() for row in found)


@pytest.mark.parametrize(
    ("read", "table"),
    [
        (read_labels, 'id,class\n1,"egg, fish"\n2,é\n'),
        (read_classes, "a\tb\nc\td\n"),
        (
            read_samples,
            "sample;volume_l;fraction;time;lat\na;1,5;1/4;25.03.2024 4:30 PM;5\nb;2;5%;2024-01-01;\n",
        ),
    ],
)
def test_tables(tmp_path, read, table):
    for data in mutations(table.encode()):
        with suppress(GpurqaError):
            assert all(isinstance(key, str) and key for key in read(write(tmp_path, {"t": data}) / "t"))
