"""ZooScan: a net's catch is sieved into size fractions, and one part in so many of each is scanned."""

import re

from gpurqa.sources.instruments.conventions import ML_PER_M3, Cells, Impossible, Instrument, Water

MAX_TOW_M3 = 1e6
MAX_PARTS = 2**17
_GROUPED_SPLITS = re.compile(r"1[.,]024|2[.,]048|4[.,]096|8[.,]192|16[.,]384")


def fraction(cells: Cells) -> float | None:
    """Give the part of the catch that was scanned."""
    if _GROUPED_SPLITS.fullmatch(text := cells.texts.get("acq_sub_part", "")):
        raise Impossible(f"acq_sub_part {text!r} may have three decimals or be over a thousand")
    parts = cells.amount("acq_sub_part", most=MAX_PARTS)
    if parts and parts < 1:
        raise Impossible(f"acq_sub_part is {text}, and must be 1 or more: it is 8 if an eighth was scanned")
    return parts and 1 / parts


def lacks_split(cells: Cells) -> bool:
    """Tell whether it is unknown how much of the catch was scanned."""
    try:
        return fraction(cells) is None
    except Impossible:
        return True


def water(cells: Cells) -> Water:
    """Give the water that went through the net."""
    if not (filtered := cells.amount("sample_tot_vol", most=MAX_TOW_M3, unit="m3")):
        return Water(None, "sample_tot_vol is empty, or a code for unknown")
    if lacks_split(cells):
        return Water(
            None, "acq_sub_part is unknown; give subsample_fraction in `samples=`", filtered * ML_PER_M3
        )
    return Water(filtered * ML_PER_M3, "sample_tot_vol in m³, of which one part in acq_sub_part was scanned")


ZOOSCAN = Instrument(
    name="ZooScan",
    spelling="zooscan",
    pixel_range_um=(2, 100),
    pixel_columns=("process_particle_pixel_size_mm", "process_particle_pixel_size_um", "process_pixel"),
    columns=("sample_tot_vol", "acq_sub_part"),
    telling_columns=("process_particle_pixel_size_mm", "process_particle_pixel_size_um", "acq_sub_part"),
    water=water,
    fraction=fraction,
    is_subsampled=lacks_split,
)
