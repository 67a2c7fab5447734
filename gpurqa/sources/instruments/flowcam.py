"""FlowCam: the water of a run, from the files beside its list or from a table of ZooProcess."""

import re

from gpurqa.sources.instruments.conventions import ML_PER_M3, Cells, Impossible, Instrument, Water
from gpurqa.sources.values import decimal_mark

MAX_IMAGED_ML = 1e5
MAX_COLLECTED_M3 = 1e6
MAX_COUNT = 1e9
LEAST_LISTED_SHARE = 0.98
"""A list with fewer of its run's particles has been filtered or cut, and is not that of the run's water."""
_CONCENTRATE = ("sample_conc_vol_ml", "sample_volconc")
_VOLUMES = ("fluid volume imaged", "fluidvolumeimaged_ml")
_SETTING = re.compile(r'^[ \t"]*([A-Za-z][\w ]*?)"? *[:=,][ \t"]*([-\d][^\r\n"]*)', re.MULTILINE)


def water_of_run(summary: str, context: str, particles: int) -> Water:
    """Give the water that was imaged, from the text of a run's summary and of its .ctx file."""
    if summary.lower().count(_VOLUMES[0]) > 1:
        return Water(None, "the summary is that of several runs")
    texts = {key.lower(): text.strip(" \t,") for key, text in _SETTING.findall(f"{context}\n{summary}")}
    cells = Cells(texts, decimal_mark(texts.get(key, "").removesuffix("ml") for key in _VOLUMES))
    counted = cells.amount("particle count", most=MAX_COUNT, unknown=()) or 0
    if particles < LEAST_LISTED_SHARE * counted:
        return Water(None, "the list has fewer particles than the run's summary counts")
    if cells.amount("usedilutioncalculation", most=1) and cells.amount("sampledilution", most=MAX_COUNT) != 1:
        return Water(None, "the .ctx file gives a SampleDilution, which may dilute or concentrate")
    manual = ["manualvolumeml"] if cells.amount("usemanualvolume", most=1) else []
    if imaged := cells.amount("fluid volume imaged", most=MAX_IMAGED_ML, unit="ml"):
        return Water(imaged, "Fluid Volume Imaged in the run's summary")
    if imaged := cells.amount(*manual, "fluidvolumeimaged_ml", most=MAX_IMAGED_ML):
        return Water(imaged, "the volume imaged in the run's .ctx file")
    return Water(None, "no summary or .ctx file beside the list gives the volume imaged")


def water(cells: Cells) -> Water:
    """Give the sea water that the processed frames stand for."""
    if not (imaged := cells.amount("acq_fluid_volume_imaged", most=MAX_IMAGED_ML, unit="ml")):
        return Water(None, "acq_fluid_volume_imaged is empty")
    formula = "acq_fluid_volume_imaged"
    processed, taken = (
        cells.amount(each, most=MAX_COUNT, unknown=())
        for each in ("process_nb_images", "acq_raw_image_total")
    )
    if processed and taken and processed < taken:
        imaged, formula = imaged * processed / taken, f"{formula} × process_nb_images / acq_raw_image_total"
    concentrate = cells.amount(*_CONCENTRATE, most=MAX_IMAGED_ML, unit="ml")
    collected_m3 = cells.amount("sample_initial_col_vol_m3", most=MAX_COLLECTED_M3)
    collected = collected_m3 and collected_m3 * ML_PER_M3
    if not concentrate and not collected:
        return Water(imaged, formula)
    if not concentrate or not collected:
        return Water(None, "it is a concentrate, and needs both sample_volconc and sample_initial_col_vol_m3")
    if collected < concentrate:
        raise Impossible(f"sample_initial_col_vol_m3 is less than the {concentrate:g} ml kept of it")
    return Water(
        imaged * collected / concentrate,
        f"{formula} × sample_initial_col_vol_m3 / {cells.first(*_CONCENTRATE)}",
    )


FLOWCAM = Instrument(
    name="FlowCam",
    spelling="flowcam",
    pixel_range_um=(0.1, 50),
    pixel_columns=("process_pixel", "cal_const"),
    columns=(
        *("acq_fluid_volume_imaged", "process_nb_images", "acq_raw_image_total"),
        *(*_CONCENTRATE, "sample_initial_col_vol_m3"),
    ),
    telling_columns=("acq_fluid_volume_imaged",),
    water=water,
    is_subsampled=lambda cells: cells.has_amount(*_CONCENTRATE, "sample_initial_col_vol_m3"),
)
