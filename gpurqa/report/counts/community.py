"""The plot of a table of samples by classes: a heat map, on a logarithmic scale."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from gpurqa.report.figures import SEQUENTIAL, new_figure, short, style

MAX_CLASSES = MAX_NAMES = 40
MAX_DECADES = 4
"""The colours reach this many powers of ten below the greatest value."""


def plot_community(table: pd.DataFrame, measure: str) -> Figure:
    """Draw the most abundant classes of a table from `gpurqa.export(wide=measure)`."""
    shown = table[table.sum().sort_values(ascending=False, kind="stable").index[:MAX_CLASSES]]
    values = shown.to_numpy(float).T
    greatest = values.max() or 1
    least = min(values[values >= greatest / 10**MAX_DECADES].min(initial=greatest), greatest / 10)

    figure = new_figure(4.5 + 0.17 * min(len(table), MAX_NAMES), 2.6 + 0.18 * len(values))
    axes = style(figure.subplots(), xlabel=str(table.index.name))
    image = axes.imshow(
        np.ma.masked_less(values, least),
        cmap=SEQUENTIAL,
        norm=LogNorm(least, greatest),
        aspect="auto",
        interpolation="nearest",
    )
    bar = figure.colorbar(image, ax=axes)
    bar.set_label(measure, fontsize=9)
    bar.ax.tick_params(which="both", labelsize=8)
    step = math.ceil(len(table) / MAX_NAMES)
    axes.set_xticks(range(0, len(table), step), list(map(short, table.index[::step])), rotation=90)
    axes.set_yticks(range(len(values)), list(map(short, shown.columns)))
    notes = [f"White is below {least:.2g}."]
    if table.shape[1] > MAX_CLASSES:
        notes.append(f"These are the {MAX_CLASSES} most abundant of {table.shape[1]:,} classes.")
    figure.supxlabel(" ".join(notes), fontsize=8)
    return figure
