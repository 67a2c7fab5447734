"""LOKI: a camera at the end of a net that is hauled up. Its telemetry has a file for each second or so."""

import math
import re

from gpurqa.sources.instruments.conventions import Cells, Instrument, Water
from gpurqa.sources.samples import Direction
from gpurqa.sources.values import number

ATMOSPHERE_KPA = 101.325
"""The sensor gives absolute pressure, and so reads about this in air."""
KPA_PER_DECIBAR = 10
NO_VOLUME = "a LOKI records none; give volume_l_per_m in `samples=`"
# The number of each value in a .tmd file, and its place from 1 in a .dat file.
_TMD = {5: "longitude", 6: "latitude", 10: "pressure", 11: "temperature_c", 20: "oxygen", 32: "salinity"}
_DAT = {6: "salinity", 7: "oxygen", 20: "pressure", 21: "temperature_c", 26: "latitude", 27: "longitude"}
_TMD_LINE = re.compile(rb"(?:^|[\r\n])[^\w\r\n]*(\d{1,3})[ \"]*;([^;\r\n]*)")
_POSSIBLE = {
    "pressure": (60, 115_000),
    "latitude": (-90, 90),
    "longitude": (-180, 360),
    "temperature_c": (-60, 60),
    "salinity": (0, 60),
    "oxygen": (0, math.inf),
}


def read_record(data: bytes, is_tmd: bool) -> tuple[dict[str, float], bool]:
    """Give a file's values under the names of the metadata, and whether all could be read and be true."""
    if is_tmd:
        texts = [(_TMD.get(int(index)), text) for index, text in _TMD_LINE.findall(data)]
    else:
        cells = next(iter(data.strip(b"\r\n").splitlines()), b"").split(b"\t")
        texts = [(_DAT.get(place), text) for place, text in enumerate(cells, 1)]
    record, is_sound = {}, True
    for name, text in texts:
        try:
            if name and (value := number(text.decode().strip('" \t'), no_thousands=True)) is not None:
                record[name] = value
        except ValueError:
            is_sound = False
    if record.get("pressure") == 0:  # The sensors had not yet answered, and all read zero.
        return {}, True
    if record.get("latitude") == record.get("longitude") == 0:  # There was no fix.
        del record["latitude"], record["longitude"]
    possible = {
        name: value for name, value in record.items() if _POSSIBLE[name][0] <= value <= _POSSIBLE[name][1]
    }
    is_sound &= bool(record) and len(possible) == len(record)
    if "pressure" in possible:
        decibars = max(possible.pop("pressure") - ATMOSPHERE_KPA, 0) / KPA_PER_DECIBAR
        possible["depth_m"] = _depth(decibars, possible.get("latitude", 45))
    return possible, is_sound


def _depth(decibars: float, latitude: float) -> float:
    """Give the depth in metres of a sea pressure, by the UNESCO 1983 formula."""
    sine = math.sin(math.radians(latitude)) ** 2
    gravity = 9.780318 * (1 + (5.2788e-3 + 2.36e-5 * sine) * sine) + 1.092e-6 * decibars
    potential = (((-1.82e-15 * decibars + 2.279e-10) * decibars - 2.2512e-5) * decibars + 9.72659) * decibars
    return potential / gravity


def water(_: Cells) -> Water:
    """Say how the volume is to be given."""
    return Water(None, NO_VOLUME)


LOKI = Instrument(
    name="LOKI",
    spelling="loki",
    pixel_range_um=(1, 200),
    water=water,
    direction=Direction.UP,
    unknown_depths=(),
)
