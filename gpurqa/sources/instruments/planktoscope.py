"""PlanktoScope: it images a few millilitres, which are mostly of a net's concentrated catch."""

import math

from gpurqa.sources.instruments.conventions import ML_PER_LITRE, Cells, Impossible, Instrument, Water

MAX_IMAGED_ML = 1e3
MAX_FILTERED_L = 1e8
MAX_FACTOR = 1e7
# In each pair, the second is the newer software's name.
_FILTERED = ("sample_total_volume", "sample_filtered_volume")
_CONCENTRATE = ("sample_concentrated_sample_volume", "sample_collected_volume")
_GEAR = ("sample_sampling_gear", "sample_gear")
_FACTOR = ("sample_concentration_factor", "sample_dilution_factor")
"""The instrument describes both as 2 for a sample that was then concentrated twofold, and 0.5 if diluted."""


def is_subsampled(cells: Cells) -> bool:
    """Tell a catch from plain sea water, such as a bottle's."""
    gear = cells.texts.get(cells.first(*_GEAR) or "", "").lower()
    return "net" in gear or cells.has_amount(*_CONCENTRATE) or (cells.has_amount(*_FILTERED) and not gear)


def water(cells: Cells) -> Water:
    """Give the sea water that the imaged volume stands for."""
    if not (imaged := cells.amount("acq_imaged_volume", most=MAX_IMAGED_ML, unit="ml")):
        return Water(None, "acq_imaged_volume is empty")
    filtered = cells.amount(*_FILTERED, most=MAX_FILTERED_L, unit="l")
    concentrate = cells.amount(*_CONCENTRATE, most=MAX_FILTERED_L, unit="ml")
    factor = cells.amount(*_FACTOR, most=MAX_FACTOR) or 1
    formula = "acq_imaged_volume" + (f" × {cells.first(*_FACTOR)}" if factor != 1 else "")
    if filtered and concentrate:
        names = cells.first(*_FILTERED), cells.first(*_CONCENTRATE)
        thickening = filtered * ML_PER_LITRE / concentrate
        if thickening < 1:
            raise Impossible(
                f"{names[0]} is {filtered:g} l, which is less than the {concentrate:g} ml kept of it"
            )
        if factor != 1 and math.isclose(factor, thickening, rel_tol=0.01):
            return Water(None, f"{cells.first(*_FACTOR)} may only repeat {names[0]} / {names[1]}")
        return Water(imaged * factor * thickening, f"{formula} × {names[0]} / {names[1]}")
    if is_subsampled(cells):
        lacking = " and ".join(
            pair[0] for pair, value in ((_FILTERED, filtered), (_CONCENTRATE, concentrate)) if not value
        )
        return Water(None, f"it is a concentrated catch, and the table lacks {lacking}")
    return Water(imaged * factor, f"{formula}, of a sample that was not from a net")


PLANKTOSCOPE = Instrument(
    name="PlanktoScope",
    spelling="plankton?scope",
    pixel_range_um=(0.1, 20),
    pixel_columns=("process_pixel_size", "process_pixel"),  # Where both are filled, the second is a constant.
    columns=("acq_imaged_volume", *_FILTERED, *_CONCENTRATE, *_FACTOR, *_GEAR),
    telling_columns=("acq_imaged_volume",),
    water=water,
    is_subsampled=is_subsampled,
)
