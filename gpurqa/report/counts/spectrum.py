"""The plot of size spectra: a panel for each class, and a line for each sample."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from gpurqa.report.figures import COLOURS, MARKERS, new_figure, short, style

MAX_CLASSES, ACROSS = 6, 3
MAX_NAMED = 6
"""Up to this many samples have their own colours and intervals."""
MAX_SAMPLES = 200
NARROW_RANGE = 50
"""An axis that spans less than this factor has too few powers of ten to be read by."""
LEAST_TOTAL = 0.5
"""An octave with less than half an object is empty, which a logarithmic axis cannot show."""
_UNITS = {
    "normalised_biovolume_per_litre": "Normalised biovolume (mm³ L⁻¹ mm⁻³)",
    "normalised_biovolume": "Normalised biovolume (mm³ mm⁻³)",
}


def plot_spectrum(table: pd.DataFrame) -> Figure:
    """Draw the classes with most biovolume in a table from `gpurqa.export(by="size")`."""
    has_water = table["volume_l"].notna()
    measure = "normalised_biovolume_per_litre" if has_water.any() else "normalised_biovolume"
    notes = [] if has_water.any() else ["Not concentrations: no volume is known."]
    if has_water.any() and not has_water.all():
        notes.append(f"{table['sample'][~has_water].nunique():,} samples have no volume, and are not drawn.")
    table = table[(table["total"] >= LEAST_TOTAL) & (table[measure] > 0)]
    samples = table["sample"].unique()
    drawn = list(samples[:: math.ceil(len(samples) / MAX_SAMPLES) or 1])
    if len(drawn) < len(samples):
        notes.append(f"{len(drawn)} of {len(samples):,} samples are drawn.")
    ranked = table.groupby("class")["biovolume_mm3"].sum().sort_values(ascending=False, kind="stable").index
    if len(ranked) > MAX_CLASSES:
        notes.append(f"These are the {MAX_CLASSES} of {len(ranked):,} classes with most biovolume.")
    if len(drawn) <= MAX_NAMED and has_water.any():
        notes.append("Upright lines are 95% intervals.")

    shown = ranked[:MAX_CLASSES]
    across, lines = int(np.clip(len(shown), 1, ACROSS)), math.ceil(len(shown) / ACROSS) or 1
    figure = new_figure(2.4 + 3.6 * across, 0.6 + 3.4 * lines)
    grid = figure.subplots(lines, across, squeeze=False)
    for axes, name in zip(grid.flat, shown, strict=False):
        style(axes, short(name, 40), "Biovolume of an object (mm³)", _UNITS[measure])
        _panel(axes, table[table["class"] == name], drawn, measure)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    figure.supxlabel("\n".join(notes), fontsize=8)
    return figure


def _panel(axes: Axes, table: pd.DataFrame, samples: list[str], measure: str) -> None:
    axes.set(xscale="log", yscale="log")
    is_named = len(samples) <= MAX_NAMED
    lines, labels = [], []
    for name, rows in table[table["sample"].isin(samples)].groupby("sample", sort=False):
        slope = rows["slope"].iloc[0]
        # A line breaks at an empty octave.
        octaves = np.log2(rows["biovolume_from_mm3"].to_numpy()).round().astype(int)
        rows = rows.set_index(octaves).reindex(range(octaves.min(), octaves.max() + 1))
        middle = 2 ** (rows.index.to_numpy() + 0.5)
        if not is_named:
            axes.plot(middle, rows[measure], ".-", color=COLOURS[0], alpha=0.3, linewidth=0.8, markersize=3)
            continue
        number = samples.index(str(name))
        colour = COLOURS[number]
        lines += axes.plot(
            middle, rows[measure], color=colour, marker=MARKERS[number], markersize=3, linewidth=1
        )
        labels.append(short(name, 24) + ("" if np.isnan(slope) else f", slope {slope:.2f}"))
        if f"{measure}_low" in rows:
            axes.vlines(middle, rows[f"{measure}_low"], rows[f"{measure}_high"], color=colour, linewidth=0.7)
    # The interval of a single object reaches far down, and may run off the axis.
    axes.set_ylim(table[measure].min() / 3, table[measure].max() * 3)
    axes.set_xlim(table["biovolume_from_mm3"].min(), table["biovolume_to_mm3"].max())
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_minor_formatter(NullFormatter())
        if high < NARROW_RANGE * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
    slopes = table.groupby("sample")["slope"].first().dropna()
    if lines:
        axes.legend(lines, labels, fontsize=7, frameon=False)
    elif len(slopes):
        axes.text(
            0.98,
            0.98,
            f"Median slope {slopes.median():.2f}",
            transform=axes.transAxes,
            ha="right",
            va="top",
            fontsize=8,
        )
