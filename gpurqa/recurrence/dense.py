"""The `numpy` back end: the definitions, written on dense matrices. The other back ends must equal it."""

import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.formulas import add_up
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.tallies import Batch, Counts, Extended, Sums, Tallies, Wanted

Matrix = NDArray[np.bool_]
Floats = NDArray[np.float64]

MAX_LENGTH = 8_192


def threads() -> int:
    return 1


def capacity(width: int, parameters: Parameters, wanted: Wanted) -> int:
    return max(1, (1 << 18) // (width + parameters.span))


def extend(samples: Floats, starts: Counts, lengths: Counts, columns: int) -> Extended:
    rows = samples[starts[:, None] + np.arange(columns) % lengths[:, None]]
    usable = np.abs(rows) <= limits.MAX_MAGNITUDE
    return Extended(np.where(usable, rows, 0), (rows != rows[:, :1]).any(axis=1), ~usable.all(axis=1))


def ordered_sums(rows: Floats, counts: Counts) -> Floats:
    return np.cumsum(rows, axis=1)[np.arange(len(rows)), counts - 1]


def plot(batch: Batch, parameters: Parameters) -> Matrix:
    width = batch.samples.shape[1] - parameters.span
    plots = np.zeros((len(batch.sizes), width, width), bool)
    for out, x, n, eps in zip(plots, *batch, strict=True):
        out[:n, :n] = _recurrences(x, n, eps, parameters)
    return plots


def black_cells(batch: Batch, parameters: Parameters) -> Counts:
    return np.array([_recurrences(x, n, eps, parameters).sum() for x, n, eps in zip(*batch, strict=True)])


def count(batch: Batch, parameters: Parameters, wanted: Wanted) -> Sums:
    return add_up(tally(batch, parameters, wanted), batch.sizes, parameters)


def tally(batch: Batch, parameters: Parameters, wanted: Wanted) -> Tallies:
    tallies = Tallies.zeros(len(batch.sizes), batch.samples.shape[1] - parameters.span + 1)
    for b, (x, n, eps) in enumerate(zip(*batch, strict=True)):
        r = _recurrences(x, n, eps, parameters)
        a = np.triu(r, parameters.theiler) | np.tril(r, -parameters.theiler)
        tallies.degrees[b, :n] = degrees = a.sum(axis=0)

        column, start, end = _runs(a.T)
        follows = column[1:] == column[:-1]
        onset_steps = np.diff(start)[follows & (start[:-1] > 0)]
        tallies.onset_span[b], tallies.onset_steps[b] = onset_steps.sum(), len(onset_steps)
        np.add.at(tallies.verticals[b], end - start, 1)
        np.add.at(tallies.gaps[b], (start[1:] - end[:-1])[follows], 1)
        tallies.gaps[b, n] = np.sum(degrees == 0)

        # A row of this reshape steps down and right through the matrix. The zeros keep lines from wrapping.
        sheared = np.pad(a, ((0, 2), (0, 1))).ravel()[: n * (n + 2)].reshape(n, n + 2)
        _, first, last = _runs(sheared.T)
        np.add.at(tallies.diagonals[b], last - first, 1)

        if wanted.walks:
            ones = a.astype(np.float32)  # exact, since no entry of A² exceeds N
            tallies.walks[b, :n] = ((ones @ ones) * ones).sum(axis=0, dtype=np.float64)
        if wanted.eyes:
            eyes = np.bincount(eye_labels(r, parameters.circular).ravel())[1:]
            np.add.at(tallies.small_eyes[b], eyes[eyes <= n], 1)
            tallies.large_eyes[b, : np.sum(eyes > n)] = eyes[eyes > n]
    return tallies


def _recurrences(x: Floats, n: int, eps: float, parameters: Parameters) -> Matrix:
    total = np.zeros((n, n))
    for offset in range(0, parameters.span + 1, parameters.tau):
        difference = np.abs(x[offset : offset + n, None] - x[offset : offset + n])
        if parameters.norm == "maximum":
            np.maximum(total, difference, out=total)
        else:
            total += difference * difference if parameters.norm == "euclidean" else difference
    return total < (eps * eps if parameters.norm == "euclidean" else eps)


def _runs(rows: Matrix) -> tuple[Counts, Counts, Counts]:
    """Return the row, first cell and one past the last cell of each run of ones, in reading order."""
    row, edge = np.nonzero(np.diff(rows, axis=1, prepend=False, append=False))
    return row[::2], edge[::2], edge[1::2]


def eye_labels(r: Matrix, circular: bool) -> NDArray[np.int32]:
    """Number a plot's eyes from 1, joining them across the edges if it is circular. Black cells get 0."""
    labels: NDArray[np.int32]
    labels, count = scipy.ndimage.label(~r)
    if circular:
        seam = np.concatenate([labels[[0, -1]], labels.T[[0, -1]]], axis=1)
        seam = seam[:, seam.all(axis=0)]
        links = scipy.sparse.coo_array((np.ones(seam.shape[1]), tuple(seam)), shape=(count + 1, count + 1))
        labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1][labels]
    return labels
