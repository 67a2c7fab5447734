"""The canonical plot: objects on an LDA's first two roots."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gpurqa.classify import Evaluation, canonical_scores
from gpurqa.report.figures import COLOURS, FAINT, INK, MARKERS, new_figure, short, style

MAX_POINTS = 6000
_COLOURS = (*COLOURS[:7], "#8C6D31", "#882255")
"""The largest classes each get one. The rest are grey."""


def canonical_plot(result: Evaluation) -> Figure:
    """Draw a sample of the objects and every class's centroid. With one root, classes are strips."""
    rows, arrays = result.labelled.rows, result.model.arrays
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(rows.y))[:MAX_POINTS]
    points, y = canonical_scores(arrays, rows.x[shown])[:, :2], rows.y[shown]
    centroids = arrays["centroids"][:, :2]
    labels = [f"LD{k + 1} ({share:.1%} of trace)" for k, share in enumerate(arrays["proportion_of_trace"])]
    if strips := len(labels) == 1:
        points = np.column_stack([points, y + rng.uniform(-0.3, 0.3, len(y))])
        centroids = np.column_stack([centroids, np.arange(len(centroids))])
        labels.append("Classes, spread at random")

    figure = new_figure(7, 4.6)
    axes = style(figure.add_subplot(), xlabel=labels[0], ylabel=labels[1])
    named = np.sort(np.argsort(-rows.counts, kind="stable")[: len(_COLOURS)])
    size, alpha = (18, 0.7) if len(y) < 1500 else (5, 0.55)

    def dots(where: NDArray[np.float64], **look: Any) -> None:
        axes.scatter(where[:, 0], where[:, 1], **look)

    keys = []
    for place, k in enumerate(named):
        colour, marker = _COLOURS[place], MARKERS[place % len(MARKERS)]
        dots(points[y == k], s=size, c=colour, marker=marker, alpha=alpha, lw=0, zorder=2)
        dots(centroids[[k]], s=70, c=colour, marker=marker, edgecolors=INK, zorder=4)
        keys.append(Line2D([], [], ls="", marker=marker, color=colour, label=short(rows.classes[k], 30)))
    if others := len(rows.classes) - len(named):
        dots(points[~np.isin(y, named)], s=size, c=FAINT, alpha=alpha, lw=0, zorder=1)
        dots(np.delete(centroids, named, axis=0), s=12, c="white", edgecolors=INK, lw=0.6, zorder=3)
        keys.append(Line2D([], [], ls="", marker="o", color=FAINT, label=f"{others:,} more"))
    keys.append(Line2D([], [], ls="", marker="o", color=INK, mfc="white", label="outlined: centroids"))
    # A few far outliers would squeeze all else into a corner.
    for column, limit in enumerate(("xlim", "ylim")):
        low, high = np.sort(points[:, column])[[len(y) // 300, -1 - len(y) // 300]]
        low, high = min(low, centroids[named, column].min()), max(high, centroids[named, column].max())
        margin = 0.06 * (high - low) + 0.01
        axes.update({limit: (low - margin, high + margin)})
    if strips:
        axes.set_yticks([])
    # Labels are given by hand, or matplotlib would hide a class whose name starts with an underscore.
    names = [str(key.get_label()) for key in keys]
    figure.legend(keys, names, loc="outside right upper", fontsize=8, frameon=False, handletextpad=0.2)
    return figure
