"""Local edges: a field at one scale, with its gradient, and how far edges stand above its noise."""

from functools import cached_property

import cv2
import numpy as np

from gpurqa.detection.found import Floats, Points

_SMOOTHEST_PERCENT = 15
_NOISE_MULTIPLE = 5.0  # an edge's slope over that of so much of a field, which noise sets
_MIN_SLOPE = 0.004  # of the grey range in a pixel, for pictures without noise
_SURE_SLOPE = 0.012  # enough in any field: in a crowded one, even the smoothest part is not mere noise
_CORNER = 0.5 + 0.5j  # scaling keeps a pixel's corner in place, not its centre
_MAX_ROWS = 32_000  # OpenCV's limit on a map


def sample(image: Floats, points: Points) -> Floats:
    """Interpolate an image of one or two channels at points of any shape. Its border is repeated outwards."""
    where = np.ascontiguousarray(points, np.complex64).view(np.float32).reshape(-1, points.shape[-1], 2)
    parts = [
        cv2.remap(image, where[top : top + _MAX_ROWS], None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        for top in range(0, len(where), _MAX_ROWS)
    ]
    values = np.concatenate(parts) if parts else np.empty(0, np.float32)
    return np.asarray(values, np.float32).reshape(*points.shape, *image.shape[2:])


def rescaled(field: Floats, step: float) -> Floats:
    """Shrink a field so that each pixel spans `step` of its own, or enlarge it if that is below 1."""
    method = cv2.INTER_AREA if step > 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(field, None, fx=1 / step, fy=1 / step, interpolation=method), np.float32)


def to_field(points: Points, step: float) -> Points:
    """Give points of a rescaled field in the pixels of the field itself."""
    return np.asarray((points + _CORNER) * step - _CORNER, np.complex64)


class Edges:
    """A field whose grey range is 0 to 1, shrunk by `step` and smoothed. Positions are in its own pixels.

    If it is a window on a larger field, `origin` is its top left corner there.
    """

    def __init__(self, field: Floats, step: float, origin: complex = 0) -> None:
        self.step, self._origin = step, origin
        self.grey = np.asarray(cv2.GaussianBlur(rescaled(field, step), (0, 0), 1), np.float32)

    @cached_property
    def _gradient(self) -> Floats:
        slopes = [cv2.Sobel(self.grey, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        return np.asarray(cv2.merge(slopes), np.float32)

    @cached_property
    def least(self) -> float:
        """The least slope of an edge."""
        usual = np.percentile(abs(self._gradient[::3, ::3].view(np.complex64)), _SMOOTHEST_PERCENT)
        return float(np.clip(_NOISE_MULTIPLE * usual, _MIN_SLOPE, _SURE_SLOPE))

    def to_field(self, points: Points) -> Points:
        """Give points in the pixels of the field."""
        return np.asarray(to_field(points, self.step) + self._origin, np.complex64)

    def from_field(self, points: Points) -> Points:
        """Undo `to_field`."""
        return to_field(points - np.complex64(self._origin), 1 / self.step)

    def gradient(self, points: Points) -> Points:
        """Give the slope and direction in which the grey rises. Outside the field it is 0."""
        height, width = self.grey.shape
        inside = (abs(points.real - (width - 1) / 2) < width / 2) & (
            abs(points.imag - (height - 1) / 2) < height / 2
        )
        return np.asarray(sample(self._gradient, points).view(np.complex64)[..., 0] * inside)

    def nearest(self, points: Points, inwards: Points, reach: float | Floats) -> tuple[Floats, Points]:
        """Seek the steepest rise within `reach` of each point, along its unit normal `inwards`.

        Returns
        -------
        shift : ndarray
            How far inwards the edge lies.
        gradient : ndarray
            The gradient there, turned so that a positive real number points inwards. It is 0 with no edge.
        """
        steps = np.linspace(-1, 1, 9, dtype=np.float32).reshape(-1, *[1] * points.ndim)
        turned = self.gradient(points + steps * (reach * inwards)) * inwards.conj()
        rise = turned.real
        peaks = (rise[1:-1] >= rise[:-2]) & (rise[1:-1] > rise[2:])
        at = (rise[1:-1] * peaks * (1 - 0.6 * steps[1:-1] ** 2)).argmax(axis=0)[None] + 1
        before, best, after = (np.take_along_axis(turned, at + offset, 0)[0] for offset in (-1, 0, 1))
        bend = before.real - 2 * best.real + after.real
        is_edge = np.take_along_axis(peaks, at - 1, 0)[0] & (best.real > self.least)
        between = 0.5 * (before.real - after.real) / np.minimum(bend, -1e-12) * is_edge
        return ((at[0] - 4 + between) / 4 * reach).astype(np.float32), best * is_edge
