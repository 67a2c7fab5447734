"""The pictures of a sweep: heat maps, and panels of recurrence plots."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes
from gpurqa.features.combinations import BASELINE, COMBINATIONS, WITH_EYES, WITHOUT_EYES, title
from gpurqa.recurrence import Parameters
from gpurqa.report.figures import COLOURS, FAINT, INK, SEQUENTIAL, new_figure, short, style
from gpurqa.report.method_figure import embed

SYMBOLS = {"m": "m", "tau": "τ", "eps": "ε", "rate": "rate"}
MAX_PLOTS = MAX_TICKS = 10
_MAPS_INCHES = 17
"""The width of a row of heat maps. Thresholds are skipped evenly if more would not fit."""
_PLOT_SIDE = 300

GridAxes = Mapping[str, Sequence[float]]
"""The values of m, of tau, and of either eps or rate."""


class Specimen(NamedTuple):
    """The object that stands for a class."""

    label: str
    picture: Bytes | None
    series: NDArray[np.float64]


def heat_maps(scores: pd.DataFrame, grid: GridAxes) -> Figure:
    """Draw accuracy over m and tau: a row for each combination and the eyes' gain, a column by threshold."""
    shape, threshold = [len(values) for values in grid.values()], list(grid)[-1]
    cubes = {
        name: 100 * scores.loc[scores["features"] == name, "accuracy"].to_numpy().reshape(shape)
        for name in COMBINATIONS
    }
    rows = {title(name): cube for name, cube in cubes.items() if name != BASELINE}
    gain = rows["Gain from ESQ"] = cubes[WITH_EYES] - cubes[WITHOUT_EYES]
    high, wide = 0.8 + 0.24 * np.clip(shape[0], 3, 10), 0.6 + 0.36 * np.clip(shape[1], 2, 10)
    shown = _spread(shape[2], int(_MAPS_INCHES / wide))
    figure = new_figure(max(6.5, 1.5 + wide * len(shown)), 0.5 + 4 * high)
    baseline = (
        f"Cross-validated accuracy, %.  STANDARD alone: {cubes[BASELINE].max():.1f}.  Framed: the best."
    )
    figure.suptitle(baseline, x=0.01, ha="left", fontsize=10, color=INK)
    for (name, cube), row in zip(rows.items(), figure.subplots(4, len(shown), squeeze=False), strict=True):
        reach = max(np.abs(cube).max(), 0.1)
        norm = Normalize(-reach, reach) if cube is gain else Normalize(cube.min() - 0.05, cube.max() + 0.05)
        m, tau, best = np.unravel_index(cube.argmax(), cube.shape)
        for axes, k in zip(row, shown, strict=True):
            image = _draw_map(axes, cube[..., k], grid, "RdBu" if cube is gain else SEQUENTIAL, norm)
            value = grid[threshold][k]
            style(axes, f"{SYMBOLS[threshold]} = {value:g}", "τ", "m" if k else f"{name}\nm")
            if k == best and cube is not gain:
                corner = (tau - 0.5, m - 0.5)
                axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=COLOURS[1], lw=2, clip_on=False))
        figure.colorbar(image, ax=row, pad=0.015, aspect=14).ax.tick_params(labelsize=8, color=FAINT)
    return figure


def _draw_map(
    axes: Axes, values: NDArray[np.float64], grid: GridAxes, colours: str, norm: Normalize
) -> AxesImage:
    image = axes.imshow(values, colours, norm, origin="lower", aspect="auto")
    for axis, name in ((axes.yaxis, "m"), (axes.xaxis, "tau")):
        ticks = _spread(len(grid[name]), MAX_TICKS)
        axis.set_ticks(ticks, [str(grid[name][k]) for k in ticks])
    if max(values.shape) <= MAX_TICKS:
        light = image.to_rgba(values)[..., :3] @ (0.3, 0.59, 0.11) > 0.5
        for (row, column), value in np.ndenumerate(values):
            colour = INK if light[row, column] else "white"
            axes.text(
                column,
                row,
                f"{value:z.1f}",
                ha="center",
                va="center",
                size=7.5,
                color=colour,
                in_layout=False,
            )
    return image


def plot_panels(
    specimens: Sequence[Specimen], base: Parameters, name: str, values: Sequence[float]
) -> Figure:
    """Draw a row of recurrence plots for each class, with one parameter of `base` varied."""
    values = [values[k] for k in _spread(len(values), MAX_PLOTS)]
    labels = [short(specimen.label, 28) for specimen in specimens]
    left, wide, high = 0.3 + 0.085 * max(map(len, labels)), 1.1 * (len(values) + 1), 1.1 * len(specimens)
    width, height = max(4.5, left + wide + 0.1), high + 0.7
    figure = new_figure(width, height)
    figure.set_layout_engine("none")  # It misjudges the labels' room beside square cells.
    axes = figure.add_axes((left / width, 0.05 / height, wide / width, high / height))
    for row, specimen in enumerate(specimens):
        if specimen.picture is not None:
            y, x = 0.46 * np.divide(specimen.picture.shape[:2], max(specimen.picture.shape[:2]))
            axes.imshow(specimen.picture, extent=(-x, x, row + y, row - y))
        for column, value in enumerate(values, 1):
            if embedding := embed(specimen.series, base.with_values({name: value}), _PLOT_SIDE):
                extent = (column - 0.46, column + 0.46, row + 0.46, row - 0.46)
                axes.imshow(embedding.plot, "binary", vmin=0, vmax=1.1, origin="lower", extent=extent)
            else:
                axes.text(column, row, "too short", ha="center", va="center", size=8, color=INK)
            axes.add_patch(
                Rectangle((column - 0.46, row - 0.46), 0.92, 0.92, fill=False, color=FAINT, lw=0.5)
            )
    axes.set(xlim=(-0.5, len(values) + 0.5), ylim=(len(specimens) - 0.5, -0.5))
    axes.set_xticks(range(1, len(values) + 1), [f"{SYMBOLS[name]} = {value:g}" for value in values])
    axes.set_yticks(range(len(specimens)), labels)
    axes.tick_params(length=0, labelsize=9, labelcolor=INK, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    fixed = [each for each in ("m", "tau", "eps" if base.rate is None else "rate") if each != name]
    held = " and ".join(f"{SYMBOLS[each]} = {getattr(base, each):g}" for each in fixed)
    figure.suptitle(
        f"Recurrence plots by {SYMBOLS[name]}, at {held}",
        x=0.01,
        y=1 - 0.1 / height,
        ha="left",
        size=10,
        color=INK,
    )
    return figure


def _spread(count: int, most: int) -> list[int]:
    """Choose up to `most` evenly spread places, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()  # type: ignore[no-any-return]
