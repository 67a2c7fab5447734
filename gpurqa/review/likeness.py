"""Every object as a short vector, so that look-alikes lie near each other."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa.classify import transform
from gpurqa.review.objects import ObjectIndex
from gpurqa.table import Table, whole_paths

Vectors: TypeAlias = NDArray[np.float32]

MAX_DIMENSIONS = 96
MAX_BYTES = 400 * 2**20
"""Over a million objects get fewer dimensions, so that their vectors take no more than this."""
SAMPLE_ROWS, SAMPLE_PARTS = 8000, 16
"""The transform and the groups are fitted to so many objects, from so many places in the table."""
MAX_GROUPS, GROUP_SIZE = 24, 40
"""There is a group for about every so many objects, up to the most."""
WARD_ROWS = 1500
"""Ward's method takes time and memory with the square of its objects."""
_BLOCK_ROWS = 20_000


class Groups(NamedTuple):
    """Groups of look-alikes."""

    centres: Vectors
    members: NDArray[np.int8]
    """Each object's group, or -1."""


class Likeness:
    """The principal components of the objects' features, once their skews are undone."""

    def __init__(self, objects: ObjectIndex) -> None:
        self._objects = objects
        self.vectors: Vectors = np.zeros((objects.count, 0), np.float32)
        self.is_known = np.zeros(objects.count, bool)
        """Which objects have a vector so far. Those that could not be measured never get one."""
        self._lengths = np.zeros(objects.count, np.float32)

    def read(self, tables: Sequence[Table], columns: Sequence[str]) -> Iterator[float]:
        """Fill in the vectors from tables of features, and yield the share that is done now and then."""
        sample = _sample(tables, columns)
        if len(sample) < 2:
            raise GpurqaError("fewer than two objects have features")
        arrays = transform.fit(sample, np.zeros(len(sample), np.intp))
        even = transform.apply(arrays, sample)
        variances, axes = np.linalg.eigh(even.T @ even / len(even))
        dimensions = min(MAX_DIMENSIONS, MAX_BYTES // (4 * self._objects.count), len(columns))
        # Halfway to equal variances: the chief axes, which are mostly size, then do not swamp the rest.
        projection = (axes * np.maximum(variances, 1e-3) ** -0.25)[:, : -dimensions - 1 : -1].astype(
            np.float32
        )
        self.vectors = np.zeros((self._objects.count, dimensions), np.float32)

        start, total = 0, sum(table.num_rows for table in tables)
        for rows in (
            rows for table in tables for rows in table.chunks(["source", "id", *columns], _BLOCK_ROWS)
        ):
            places = self._places(pa.table({name: rows[name] for name in ("source", "id")}), start)
            values = _matrix(rows, columns)
            is_usable = (places >= 0) & np.isfinite(values).all(axis=1)
            start += len(places)
            places, vectors = places[is_usable], transform.apply(arrays, values[is_usable]) @ projection
            self.vectors[places], self._lengths[places] = vectors, np.linalg.norm(vectors, axis=1)
            self.is_known[places] = True
            yield start / total

    def _places(self, keys: pa.Table, start: int) -> Indices:
        """Find the objects of some rows, which mostly are in the same order."""
        if keys.equals(self._objects.columns.select(["source", "id"]).slice(start, len(keys))):
            return np.arange(start, start + len(keys))
        found = (
            pc.index_in(whole_paths(self._objects.columns), whole_paths(keys).combine_chunks())
            .fill_null(-1)
            .to_numpy()
        )
        places = np.full(len(keys), -1)
        places[found[found >= 0]] = np.flatnonzero(found >= 0)
        return places

    def distances(self, rows: Indices, to: Vectors) -> Floats:
        """Give some objects' cosine distances from a point, which is infinite for those with no vector.

        On real images the angle finds more of a class than the Euclidean distance, which favours the average.
        """
        is_most = 4 * len(rows) > len(self.vectors)  # Then it is quicker not to copy them.
        products = (self.vectors @ to)[rows] if is_most else self.vectors[rows] @ to
        lengths = np.maximum(self._lengths[rows] * np.linalg.norm(to), np.finfo(np.float32).tiny)
        return np.where(self.is_known[rows], 1 - products / lengths, np.inf)

    def centre(self, rows: Indices) -> Vectors | None:
        """Give the mean of those of some objects that have vectors."""
        rows = rows[self.is_known[rows]]
        return self.vectors[rows[:: -(-len(rows) // SAMPLE_ROWS)]].mean(axis=0) if len(rows) else None

    def group(self, rows: Indices) -> Groups:
        """Divide some objects into groups by the angles between them, the largest first."""
        from scipy.cluster.vq import kmeans2

        members, rows = np.full(len(self.vectors), -1, np.int8), rows[self.is_known[rows]]
        if not len(rows):
            return Groups(self.vectors[:0], members)
        sample = np.unique(self._directions(rows[:: -(-len(rows) // SAMPLE_ROWS)]), axis=0)
        starts = _first_centres(sample, min(MAX_GROUPS, -(-len(sample) // GROUP_SIZE)))
        with warnings.catch_warnings(action="ignore"):  # A group that ends up empty is just not shown.
            centres, nearest = kmeans2(sample, starts, minit="matrix")
        centres = centres[np.argsort(-np.bincount(nearest, minlength=len(starts)), kind="stable")]
        for block in np.array_split(rows, -(-len(rows) // _BLOCK_ROWS)):
            members[block] = (
                np.square(centres).sum(axis=1) - 2 * self._directions(block) @ centres.T
            ).argmin(axis=1)
        return Groups(centres, members)

    def _directions(self, rows: Indices) -> Vectors:
        lengths = np.maximum(self._lengths[rows, None], np.finfo(np.float32).tiny)
        return np.asarray(self.vectors[rows] / lengths, np.float32)


def _first_centres(sample: Vectors, count: int) -> Vectors:
    """Start k-means from Ward's clusters. From random points it often leaves two kinds in one group."""
    from scipy.cluster.hierarchy import fcluster, ward

    if count == 1:
        return sample[:1]
    few = sample[:: -(-len(sample) // WARD_ROWS)]
    clusters = fcluster(ward(few), count, "maxclust")
    return np.array([few[clusters == number].mean(axis=0) for number in np.unique(clusters)])


def _matrix(rows: dict[str, pa.Array], columns: Sequence[str]) -> Floats:
    return np.array([rows[name].to_numpy(zero_copy_only=False) for name in columns], np.float64).T


def _sample(tables: Sequence[Table], columns: Sequence[str]) -> Floats:
    """Take the features of some objects from all through the tables."""
    parts = [replace(table, parts=[part]) for table in tables for part in table.parts]
    parts = parts[:: -(-len(parts) // SAMPLE_PARTS)]
    blocks = []
    for part in parts:
        values = next(
            (_matrix(rows, columns) for rows in part.chunks(columns, SAMPLE_ROWS)),
            np.empty((0, len(columns))),
        )
        values = values[np.isfinite(values).all(axis=1)]
        blocks.append(values[:: max(len(values) * len(parts) // SAMPLE_ROWS, 1)].copy())
    return np.concatenate(blocks)
