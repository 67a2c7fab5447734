"""Small sources to test on, and their rows."""

import io
import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
from PIL import Image

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.listing import Listing

NEW_BIN, OLD_BIN = "D20240102T030405_IFCB007", "IFCB5_2012_028_081515"


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def flat(value=0, kind="PNG"):
    """An image that is known again by its value."""
    return encoded(np.full((4, 6), value, np.uint8), kind)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def rows(source):
    """Read every object, as a worker would."""
    found = []
    for shard in Listing(source):
        for item in pickle.loads(pickle.dumps(shard)).items():
            row = SimpleNamespace(source=shard.source, id=item.id, label=item.label, metadata=item.metadata)
            try:
                row.pixels, row.status, row.reason = item.load().pixels, Status.OK, ""
            except Unmeasurable as fault:
                row.pixels, row.status, row.reason = None, fault.status, fault.reason
            found.append(row)
    assert len({(row.source, row.id) for row in found}) == len(found)
    return found


def samples(source):
    return {sample.name: sample for shard in Listing(source) for sample in shard.samples}


def prints(source):
    return [shard.fingerprint for shard in Listing(source)]


def ifcb_bin(name, regions, header="runTime: 1260\r\ninhibitTime: 60\r\n"):
    """Give the files of a bin from (trigger, x, y, width, height, value) for each line."""
    lines, pixels = [], b""
    for trigger, x, y, width, height, value in regions:
        before = [trigger] + [0.5] * (8 if name.startswith("IFCB") else 12)
        lines.append(",".join(map(str, [*before, x, y, width, height, len(pixels), 0])) + "\r\n")
        pixels += bytes([value]) * (width * height)
    return {f"{name}.adc": "".join(lines).encode(), f"{name}.hdr": header.encode(), f"{name}.roi": pixels}


def tsv(*lines):
    """Join lines whose cells are parted by bars."""
    return "".join(line.replace("|", "\t") + "\n" for line in lines).encode()
