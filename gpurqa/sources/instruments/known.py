"""The instruments that are known, and what is done for one that is not."""

import re
from dataclasses import replace

from gpurqa._core.errors import GpurqaError
from gpurqa.sources.delimited import column_key
from gpurqa.sources.instruments import zooscan
from gpurqa.sources.instruments.conventions import Cells, Instrument, Water
from gpurqa.sources.instruments.flowcam import FLOWCAM
from gpurqa.sources.instruments.ifcb import IFCB
from gpurqa.sources.instruments.loki import LOKI
from gpurqa.sources.instruments.planktoscope import PLANKTOSCOPE
from gpurqa.sources.instruments.uvp import UVP5, UVP6
from gpurqa.sources.samples import Direction, Sample

INSTRUMENTS = (UVP6, UVP5, FLOWCAM, IFCB, PLANKTOSCOPE, zooscan.ZOOSCAN, LOKI)
"""In the order in which their telling columns are tried."""
COLUMNS = tuple(
    dict.fromkeys(
        column
        for each in INSTRUMENTS
        for column in (*each.pixel_columns, *each.columns, *each.telling_columns)
    )
)
"""Every column of an EcoTaxa table that says something of some instrument's samples."""
_BY_NAME = {instrument.name: instrument for instrument in INSTRUMENTS}
_OWN_COLUMNS = {"acq_imaged_volume", "sample_tot_vol", "acq_sub_part", "process_pixel"}
_MAX_OWN_VOLUME_ML = 1e12


def _own_water(cells: Cells) -> Water:
    imaged = cells.amount("acq_imaged_volume", most=_MAX_OWN_VOLUME_ML, unknown=())
    return Water(imaged, "acq_imaged_volume") if imaged else zooscan.water(cells)


def _own_fraction(cells: Cells) -> float | None:
    return None if "acq_imaged_volume" in cells.texts else zooscan.fraction(cells)


OWN_ARCHIVE = Instrument(
    name="gpurqa's export",
    spelling="",
    pixel_range_um=(0, 1e9),
    pixel_columns=("process_pixel",),
    water=_own_water,
    fraction=_own_fraction,
    unknown_depths=(),
)


def _unknown_water(cells: Cells) -> Water:
    if doubtful := [column for column in cells.texts if "vol" in column]:
        return Water(None, f"confirm the unit and meaning of {' and '.join(doubtful)} by giving `samples=`")
    return Water(None, "its table has no known column for one")


UNKNOWN = Instrument(
    name="an unknown instrument",
    spelling="",
    pixel_range_um=(0, 1e9),
    water=_unknown_water,
    fraction=zooscan.fraction,
)


def recognise(cells: Cells, has_own_columns: bool) -> Instrument:
    """Tell a sample's instrument by its name, or else by its columns, which may be gpurqa's own."""
    if written := cells.texts.get("acq_instrument"):
        name = column_key(written).replace("_", "")
        named = (each for each in INSTRUMENTS if re.search(each.spelling, name))
        return next(named, replace(UNKNOWN, name=f"{UNKNOWN.name}, {written!r}"))
    if has_own_columns and cells.texts.keys() <= _OWN_COLUMNS:
        return OWN_ARCHIVE
    return next((each for each in INSTRUMENTS if cells.first(*each.telling_columns)), UNKNOWN)


def usual_direction(name: str | None) -> Direction | None:
    """Give the way on which the instrument of this name samples in a cast."""
    return _BY_NAME.get(name or "", UNKNOWN).direction


def check_sample(sample: Sample) -> None:
    """Refuse a sample, as the user has described it, that still has a value which cannot be true."""
    for quantity, reason in sample.impossible:
        option = "`pixel_size=`" if quantity == "pixel_size_um" else f"{quantity} in `samples=`"
        raise GpurqaError(f"{reason}. Correct that, or give {option} for the sample {sample.name!r}")
    instrument = _BY_NAME.get(sample.instrument or "", UNKNOWN)
    if (size := sample.pixel_size_um) and not instrument.can_have(size):
        hint = f"; {size:g} pixels to the µm is {1 / size:.3g}" if instrument.can_have(1 / size) else ""
        raise GpurqaError(
            f"the sample {sample.name!r} is given a pixel size of {size:g} µm, and "
            f"{instrument.describe_pixels()}{hint}"
        )
