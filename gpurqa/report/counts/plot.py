"""The profile plot: a panel for each class, over depth, time or samples."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from gpurqa._core.arrays import Floats
from gpurqa.report.figures import COLOURS, new_figure, short, style

MAX_CLASSES = 12
MAX_NAMES = 40
LEAST_PART = 0.1
"""An estimate below this part of its upper limit is of less than one object, or lost in its error."""
_UNITS = {"per_litre": "Objects per litre", "total": "Objects"}
_PLAIN_NOTE = "Lines are 95% intervals of the counting error alone."
_CORRECTED_NOTE = "Corrected for the classifier's mistakes. Lines are 95% intervals."


def plot_abundance(table: pd.DataFrame) -> Figure:
    """Draw the most numerous classes of a table from `gpurqa.export`.

    The plot has concentrations if any are known, and otherwise counts.
    """
    key = next(name for name in ("depth_from_m", "time_from", "sample") if name in table)
    table = table[table[key].notna()]
    known = table["per_litre"].notna()
    measure = "per_litre" if known.any() else "total"
    ranked = table.groupby("class")["total"].sum().sort_values(ascending=False, kind="stable").index
    groups = table[key].nunique()
    shown = ranked[: MAX_CLASSES if groups > 1 else MAX_NAMES]

    notes = [_CORRECTED_NOTE if table["corrected"].any() else _PLAIN_NOTE]
    if unlike := table[key][table["unlike_training"].fillna(False)].nunique():
        notes.append(
            f"{unlike:,} of {groups:,} look unlike the training set, so their intervals may not hold."
        )
    if not known.any():
        notes.insert(0, "Counts, not concentrations: no volume is known.")
    elif not known.all():
        notes.append(
            f"{table[key][~known].nunique():,} of {groups:,} have no concentration, and are not drawn."
        )
    if len(ranked) > len(shown):
        notes.append(f"These are the {len(shown)} most numerous of {len(ranked):,} classes.")

    if groups == 1:
        figure = _one_panel(table.set_index("class").loc[shown], key, measure)
    else:
        figure = _panels(table, key, shown, measure)
    figure.supxlabel("\n".join(notes), fontsize=8)
    return figure


def _one_panel(rows: pd.DataFrame, key: str, measure: str) -> Figure:
    """Draw the classes of a single sample or bin."""
    figure = new_figure(7, 1.6 + 0.18 * len(rows))
    title = short(rows[key].iloc[0], 48) if key == "sample" else f"{key} = {rows[key].iloc[0]}"
    axes = style(figure.subplots(), title, _UNITS[measure])
    _down(axes, pd.DataFrame({"sample": rows.index}), *_estimates(rows, measure))
    return figure


def _panels(table: pd.DataFrame, key: str, shown: "pd.Index[str]", measure: str) -> Figure:
    groups = table[key].nunique()
    over_time = key == "time_from"
    lines = math.ceil(len(shown) / (2 if over_time else 6))
    across = math.ceil(len(shown) / lines)
    height = 1.8 if over_time else max(3.2, 0.17 * min(groups, MAX_NAMES) * (key == "sample"))
    width = across * (5 if over_time else 2) + (2.2 if key == "sample" else 0.6)
    figure = new_figure(max(width, 5.5), lines * height + 0.9)
    grid = figure.subplots(lines, across, sharex=over_time, sharey=not over_time, squeeze=False)
    unit = _UNITS[measure]
    for axes, name in zip(grid.flat, shown, strict=False):
        rows = table[table["class"] == name]
        style(axes, short(name, 48 if over_time else 22), *(("", unit) if over_time else (unit, "")))
        (_over_time if over_time else _down)(axes, rows, *_estimates(rows, measure))
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    for axes in () if over_time else grid[:, 0]:
        axes.set_ylabel("Sample" if key == "sample" else "Depth (m)", fontsize=9)
    return figure


def _estimates(rows: pd.DataFrame, measure: str) -> list[Floats]:
    return [rows[measure + end].to_numpy() for end in ("", "_low", "_high")]


def _limit(value: Floats, high: Floats) -> float:
    """End an axis past the largest estimate. An empty, tiny sample's interval may run off it."""
    is_present = value > LEAST_PART * high
    return 1.05 * float(np.nanmax(np.append(value, high[is_present] if is_present.any() else high)))


def _look(points: int) -> dict[str, Any]:
    return {"color": COLOURS[0], "markersize": 4 if points < 100 else 1, "clip_on": False}


def _down(axes: Axes, rows: pd.DataFrame, value: Floats, low: Floats, high: Floats) -> None:
    if "sample" in rows:
        place = np.arange(1.0, len(rows) + 1)
        axes.set_ylim(len(rows) + 0.5, 0.5)
        step = math.ceil(len(rows) / MAX_NAMES)
        axes.set_yticks(place[::step], [short(name) for name in rows["sample"][::step]])
    else:
        top, bottom = rows["depth_from_m"].to_numpy(), rows["depth_to_m"].to_numpy()
        place = (top + bottom) / 2
        axes.set_ylim(bottom.max(), min(0, top.min()))
        axes.barh(place, value, bottom - top, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.hlines(place, low, high, color=COLOURS[0], linewidth=1)
    axes.plot(value, place, "o", **_look(len(rows)))
    axes.set_xlim(0, _limit(value, high))
    axes.locator_params("x", nbins=4)


def _over_time(axes: Axes, rows: pd.DataFrame, value: Floats, low: Floats, high: Floats) -> None:
    start, end = (rows[name].dt.tz_localize(None).to_numpy() for name in ("time_from", "time_to"))
    place = start + (end - start) / 2
    axes.vlines(place, low, high, color=COLOURS[0], linewidth=1, alpha=0.6)
    axes.plot(place, value, "o", **_look(len(rows)))
    axes.set(xlim=(start.min(), end.max()), ylim=(0, _limit(value, high)))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.tick_params(labelbottom=True)
    axes.set_xlabel("Time (UTC)", fontsize=9)
