"""The Underwater Vision Profilers. Their tables do not say how many frames were taken at each depth."""

from dataclasses import replace

from gpurqa.sources.instruments.conventions import Cells, Instrument, Water
from gpurqa.sources.samples import Direction

ORIGINAL_RANK = 100
"""Where EcoTaxa has enlarged a UVP6's vignette, it may keep the original as the image of this rank."""
RECIPE_FILE = "compute_vignette.txt"
ARCHIVE_END = "_images.zip"
"""These two mark the archives that UVPapp writes, whose vignettes are yet to be enlarged."""
MAX_ENLARGEMENT = 20


def water(_: Cells) -> Water:
    """Say where the volumes are to be had."""
    return Water(None, "a UVP's table has none; give EcoPart's export as `samples=`")


def enlargement(cells: Cells) -> float:
    """Give how many times EcoTaxa's import has enlarged the vignettes of a UVP6."""
    return cells.amount("process_scale", most=MAX_ENLARGEMENT) or 1


UVP5 = Instrument(
    name="UVP5",
    spelling="uvp(?!6)|underwatervisionprofiler(?!6)",
    pixel_range_um=(30, 500),
    pixel_columns=("process_pixel", "acq_pixel"),
    telling_columns=("acq_volimage",),
    water=water,
    direction=Direction.DOWN,
    unknown_depths=(),
)
UVP6 = replace(
    UVP5,
    name="UVP6",
    spelling="uvp6|underwatervisionprofiler6",
    pixel_range_um=(10, 200),
    pixel_columns=("acq_pixel", "process_pixel"),
    columns=("process_scale",),
    telling_columns=("sample_sampletype", "sample_integrationtime"),
)
