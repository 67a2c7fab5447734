"""One object's way through the method, in six panels."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from gpurqa._core.errors import GpurqaError
from gpurqa.outline import Shape
from gpurqa.recurrence import MEASURES, Batch, Parameters, eye_labels, for_each_batch, gather, measure_series
from gpurqa.report.figures import COLOURS, FAINT, INK, SEQUENTIAL, new_figure, short, style
from gpurqa.report.size_edges import draw_size_edges, size_edges
from gpurqa.report.thumbnails import viewable

MAX_VECTORS = 1500
"""Longer outlines are drawn at every second, third... point. Their figures still come from all points."""
_IMAGE_SIDE = 1200
_EYE_COLOURS = (*COLOURS[:6], COLOURS[7])

_METRICS = {"euclidean": "sqeuclidean", "maximum": "chebyshev", "manhattan": "cityblock"}


@dataclass(frozen=True)
class Embedding:
    """Every `step`-th vector of a series, and the cells of its recurrence plot that they meet in."""

    size: int
    """The number of vectors before thinning."""
    step: int
    vectors: NDArray[np.float64]
    distances: NDArray[np.float64]
    eps: float
    """Under a fixed rate, the one that was found."""
    plot: NDArray[np.bool_]


def method_figure(shape: Shape, parameters: Parameters, name: str) -> Figure:
    """Draw the outline, series, phase space, distance map, recurrence plot and eyes of one object."""
    embedding = embed(shape.series, parameters, MAX_VECTORS)
    if embedding is None:
        raise GpurqaError(
            f"{name!r} has {len(shape.series):,} outline points, but m and tau need {parameters.span + 1} "
            "with circular=False"
        )
    figure = new_figure(10.5, 6.9)
    outline, series, space, distances, plot, eyes = figure.subplots(2, 3, height_ratios=(0.85, 1)).flat
    threshold = f"ε = {embedding.eps:.3g}" + (
        f" for a rate of {parameters.rate:g}" if parameters.rate else ""
    )
    thinned = f"    plots show 1 point in {embedding.step}" if embedding.step > 1 else ""
    heading = f"{short(name, 56)}    m = {parameters.m}, τ = {parameters.tau}, {threshold}{thinned}"
    figure.suptitle(heading, x=0.01, ha="left", fontsize=10, color=INK)

    _draw_outline(style(outline, f"1  Outline of {len(shape.series):,} points, and centroid"), shape)
    style(series, "2  Distance series", "Outline point", "Relative distance from the centroid")
    _draw_path(series, np.column_stack([np.arange(len(shape.series)), shape.series]))
    series.set_ylim(0, 1.04)
    style(space, f"3  Phase space (m = {parameters.m})", "First principal axis", "Second principal axis")
    _draw_trajectory(space, embedding, parameters.circular)
    _draw_plots(distances, plot, eyes, embedding, parameters.circular)

    values, failed = measure_series(gather(shape.series), parameters, "cpu")
    measured = dict(zip(MEASURES, values[0], strict=True))
    rate, count = f": {measured['rr']:.0%} recurrent", f": {measured['eye_count']:,.0f}"
    if failed:
        rate, count = f" ({failed[0]})", ""
    style(distances, "4  Distances in phase space", "Outline point", "Outline point")
    style(plot, f"5  Recurrence plot{rate}", "Outline point")
    style(eyes, f"6  Eyes{', joined across the edges' * parameters.circular}{count}", "Outline point")
    return figure


def _draw_outline(axes: Axes, shape: Shape) -> None:
    low, high = shape.outline.min(axis=0), shape.outline.max(axis=0)
    margin = max(4, int((high - low).max()) // 8)
    left, top = np.maximum(low - margin, 0)
    crop = shape.pixels[top : high[1] + margin + 1, left : high[0] + margin + 1]
    extent = (left - 0.5, left + crop.shape[1] - 0.5, top + crop.shape[0] - 0.5, top - 0.5)
    axes.imshow(viewable(crop, _IMAGE_SIDE), extent=extent)
    _draw_path(axes, np.vstack([shape.outline, shape.outline[:1]]).astype(float))
    draw_size_edges(axes, size_edges(shape))
    axes.plot(*np.transpose([shape.centroid, shape.outline[0]]), "--", color=COLOURS[5], lw=1)
    axes.plot(*shape.centroid, "o", color=COLOURS[5], mec=INK)
    axes.set(xlim=extent[:2], ylim=extent[2:], anchor="NW")
    axes.set_axis_off()


def _draw_path(axes: Axes, points: NDArray[np.float64]) -> None:
    """Draw a line whose colour tells the place along the outline, in the same way in every panel."""
    pieces = np.array_split(np.arange(len(points)), min(256, len(points)))
    segments = [points[piece[0] : piece[-1] + 2] for piece in pieces]
    along = np.linspace(0.2, 0.85, len(segments))
    line = LineCollection(segments, array=along, cmap="plasma", clim=(0, 1), lw=1.5, capstyle="round")
    axes.add_collection(line)
    axes.autoscale_view()


def _draw_trajectory(axes: Axes, embedding: Embedding, circular: bool) -> None:
    centred = np.pad(embedding.vectors - embedding.vectors.mean(axis=0), ((0, 0), (0, 1)))
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    _draw_path(axes, np.vstack([points, points[: int(circular)]]))


def _draw_plots(distances: Axes, plot: Axes, eyes: Axes, embedding: Embedding, circular: bool) -> None:
    extent = (0, embedding.size, 0, embedding.size)
    image = distances.imshow(embedding.distances, SEQUENTIAL, origin="lower", extent=extent, vmin=0)
    bar = distances.figure.colorbar(image, cax=distances.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8, color=FAINT, labelcolor=INK)
    if embedding.eps < embedding.distances.max():
        bar.ax.axhline(embedding.eps, color="white", lw=1.5)
    labels = label_eyes(embedding.plot, circular)
    palette = (255 * to_rgba_array([INK, "white", *_EYE_COLOURS])).round().astype(np.uint8)
    plot.imshow(palette[np.minimum(labels, 1)], origin="lower", extent=extent)
    coloured = np.where(labels, 2 + (labels - 1) % len(_EYE_COLOURS), 0)
    eyes.imshow(palette[coloured], origin="lower", extent=extent)


def embed(series: NDArray[np.float64], parameters: Parameters, most: int) -> Embedding | None:
    """Embed a series as `quantify` does, keeping at most `most` vectors. None if it is too short."""
    batches: list[Batch] = []
    for_each_batch(lambda batch, _: batches.append(batch), gather(series), parameters, "cpu")
    if not batches:
        return None
    [samples], [size], [eps] = batches[0]
    step = -(-int(size) // most)
    vectors = samples[np.arange(0, size, step)[:, None] + np.arange(0, parameters.span + 1, parameters.tau)]
    distances = cdist(vectors, vectors, _METRICS[parameters.norm])
    if parameters.norm == "euclidean":
        return Embedding(int(size), step, vectors, np.sqrt(distances), float(eps), distances < eps * eps)
    return Embedding(int(size), step, vectors, distances, float(eps), distances < eps)


def label_eyes(plot: NDArray[np.bool_], circular: bool) -> NDArray[np.intp]:
    """Number a plot's eyes from 1, largest first, joining them across the edges. Recurrent cells get 0."""
    labels = eye_labels(plot, circular)
    order = np.argsort(-np.bincount(labels[~plot], minlength=labels.max() + 1), kind="stable")
    return np.where(plot, 0, np.argsort(order)[labels] + 1)
