"""The profile plot: a panel for each class, over depth, time or samples."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gpurqa.report.figures import COLOURS, new_figure, short, style

MAX_CLASSES = 12
MAX_NAMED_SAMPLES = 40
_NOTE = "Lines are 95% intervals of the counting error alone."


def plot_abundance(table: pd.DataFrame) -> Figure:
    """Draw the most numerous classes of a table from `gpurqa.export`.

    The plot has concentrations if any are known, and otherwise counts.
    """
    key = next(name for name in ("depth_from_m", "time_from", "sample") if name in table)
    table = table[table[key].notna()]
    known = table["per_litre"].notna()
    measure = "per_litre" if known.any() else "total"
    ranked = table.groupby("class")["total"].sum().sort_values(ascending=False, kind="stable").index
    shown, groups = ranked[:MAX_CLASSES], table[key].nunique()

    notes = [_NOTE]
    if not known.any():
        notes.insert(0, "Counts, not concentrations: no volume is known for these rows.")
    elif not known.all():
        notes.append(f"{table[key][~known].nunique():,} of {groups:,} have no volume, and are not drawn.")
    if len(ranked) > len(shown):
        notes.append(f"These are the {len(shown)} most numerous of {len(ranked):,} classes.")

    over_time = key == "time_from"
    lines = math.ceil(len(shown) / (2 if over_time else 6))
    across = math.ceil(len(shown) / lines)
    height = 1.8 if over_time else max(3.2, 0.17 * groups * (key == "sample" and groups <= MAX_NAMED_SAMPLES))
    width = across * (5 if over_time else 2) + (2.2 if key == "sample" else 0.6)
    figure = new_figure(max(width, 5.5), lines * height + 0.6 + 0.15 * len(notes))
    grid = figure.subplots(lines, across, sharex=over_time, sharey=not over_time, squeeze=False)
    unit = "Objects per litre" if known.any() else "Objects"
    for axes, name in zip(grid.flat, shown, strict=False):
        rows = table[table["class"] == name]
        style(axes, short(name, 48 if over_time else 22), *(("", unit) if over_time else (unit, "")))
        estimates = [rows[measure + end].to_numpy() for end in ("", "_low", "_high")]
        (_over_time if over_time else _down)(axes, rows, *estimates)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    for axes in () if over_time else grid[:, 0]:
        axes.set_ylabel("Sample" if key == "sample" else "Depth (m)", fontsize=9)
    figure.supxlabel("\n".join(notes), fontsize=8)
    return figure


def _look(points: int) -> dict[str, Any]:
    return {"color": COLOURS[0], "markersize": 4 if points < 100 else 1, "clip_on": False}


def _down(axes: Axes, rows: pd.DataFrame, value: Any, low: Any, high: Any) -> None:
    if "sample" in rows:
        place = np.arange(1.0, len(rows) + 1)
        axes.set_ylim(len(rows) + 0.5, 0.5)
        if len(rows) <= MAX_NAMED_SAMPLES:
            axes.set_yticks(place, [short(name) for name in rows["sample"]])
    else:
        top, bottom = rows["depth_from_m"].to_numpy(), rows["depth_to_m"].to_numpy()
        place = (top + bottom) / 2
        axes.set_ylim(bottom.max(), min(0, top.min()))
        axes.barh(place, value, bottom - top, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.hlines(place, low, high, color=COLOURS[0], linewidth=1)
    axes.plot(value, place, "o", **_look(len(rows)))
    axes.set_xlim(0, 1.05 * np.nanmax(high))
    axes.locator_params("x", nbins=4)


def _over_time(axes: Axes, rows: pd.DataFrame, value: Any, low: Any, high: Any) -> None:
    start, end = (rows[name].dt.tz_localize(None).to_numpy() for name in ("time_from", "time_to"))
    place = start + (end - start) / 2
    axes.vlines(place, low, high, color=COLOURS[0], linewidth=1, alpha=0.6)
    axes.plot(place, value, "o", **_look(len(rows)))
    axes.set(xlim=(start.min(), end.max()), ylim=(0, 1.05 * np.nanmax(high)))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.tick_params(labelbottom=True)
    axes.set_xlabel("Time (UTC)", fontsize=9)
