"""The exports of EcoPart, which give the water that a UVP saw in each bin of depth."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from gpurqa._core.errors import GpurqaError
from gpurqa._core.lazy import pd
from gpurqa.sources import Columns, DelimitedText, NoHeader, column_key, values

BIN_M = 5
_WIDE_EDGES = (
    *range(0, 150, 25),
    *range(150, 500, 50),
    *range(500, 1000, 100),
    *range(1000, 6000, 250),
    *range(6000, 12_000, 1000),
)
_WIDE_BINS = {(top + bottom) / 2: (top, bottom) for top, bottom in pairwise(_WIDE_EDGES)}
"""The bins of its reduced export of zooplankton, by their middles."""
_COLUMNS: Columns = {"sampled_volume_l": (), "profile": ("station_metavar_text_20",)}  # as TSV, and for ODV


def as_ranges(data: bytes) -> pd.DataFrame | None:
    """Give an export as a table of samples with ranges of depth, or None if this is no export."""
    try:
        table = DelimitedText([data], _COLUMNS, required=2)
    except NoHeader:
        return None
    others = list(map(column_key, table.want_the_rest()))
    # The depth of the bins comes first. A later column of that name is the CTD's.
    depth = next((at for at, title in enumerate(others) if title.startswith("depth_m")), None)
    if depth is None or not any(title.startswith("rawfilename") for title in others):
        return None
    is_zoo = any(title.endswith("_m_3") for title in others)  # Its concentrations are by the cubic metre.
    volumes: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    profile = ""
    for line, (volume, name, *cells) in table:
        profile = name or profile  # ODV names a profile only in its first row.
        try:
            middle, litres = (values.number(text, no_thousands=True) for text in (cells[depth], volume))
        except ValueError as error:
            raise GpurqaError(f"line {line}: the depth or the volume {error}") from None
        if middle is not None and litres is not None:
            volumes[profile].append((middle, litres))
    rows = [
        (profile, *ends, litres)
        for profile, own in volumes.items()
        for ends, (_, litres) in zip(_bins(profile, [middle for middle, _ in own], is_zoo), own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["sample", "depth_from_m", "depth_to_m", "volume_l"])


def _bins(profile: str, middles: list[float], is_zoo: bool) -> list[tuple[float, float]]:
    """Give the bins that have these middles. Rows may be missing, so neighbours say nothing of widths."""
    are_narrow = all(middle % BIN_M == BIN_M / 2 for middle in middles)
    are_wide = all(middle in _WIDE_BINS for middle in middles)
    if are_wide and are_narrow and len(middles) == 1 and is_zoo:
        raise GpurqaError(
            f"the one row of {profile!r} does not show how wide its bin is; give the PAR export"
        )
    if are_wide and (len(middles) > 1 or not are_narrow):
        return [_WIDE_BINS[middle] for middle in middles]
    if not are_narrow:
        raise GpurqaError(
            f"the depths of {profile!r} are not those of EcoPart's bins; it may be a time series"
        )
    return [(middle - BIN_M / 2, middle + BIN_M / 2) for middle in middles]
