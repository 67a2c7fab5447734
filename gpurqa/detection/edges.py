"""Local edges: a field at one scale, with its gradient, and how far edges stand above its noise."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.detection.found import Floats, Points

_NOISE_MULTIPLE = 5.0  # an edge's slope over that of the smoothest 15% of a field, which noise sets
_MIN_SLOPE = 0.004  # of the grey range in a pixel, for pictures without noise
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


class Edges:
    """A field whose grey range is 0 to 1, shrunk by `step` and smoothed. Positions are in its own pixels."""

    def __init__(self, field: Floats, step: float, sigma: float = 1.0) -> None:
        self.step = step
        if step != 1:
            method = cv2.INTER_AREA if step > 1 else cv2.INTER_LINEAR
            field = np.asarray(
                cv2.resize(field, None, fx=1 / step, fy=1 / step, interpolation=method), np.float32
            )
        self.grey = np.asarray(cv2.GaussianBlur(field, (0, 0), sigma), np.float32)
        slopes = [cv2.Sobel(self.grey, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        self._gradient = np.asarray(cv2.merge(slopes), np.float32)
        usual = np.percentile(abs(self._gradient[::3, ::3].view(np.complex64)), 15)
        self.least = max(_NOISE_MULTIPLE * float(usual), _MIN_SLOPE)
        """The least slope of an edge."""

    def to_field(self, points: Points) -> Points:
        """Give points in the pixels of the field."""
        return np.asarray((points + _CORNER) * self.step - _CORNER, np.complex64)

    def from_field(self, points: Points) -> Points:
        """Undo `to_field`."""
        return np.asarray((points + _CORNER) / self.step - _CORNER, np.complex64)

    def gradient(self, points: Points) -> Points:
        """Give the slope and direction in which the grey rises. Outside the field it is 0."""
        height, width = self.grey.shape
        inside = (abs(points.real - (width - 1) / 2) < width / 2) & (
            abs(points.imag - (height - 1) / 2) < height / 2
        )
        return np.asarray(sample(self._gradient, points).view(np.complex64)[..., 0] * inside)

    def chains(self, shortest: int) -> list[NDArray[np.int32]]:
        """Give Canny's edges as runs of pixels. A run goes along an edge and comes back."""
        scale = 100 / self.least
        across, down = cv2.split(cv2.multiply(self._gradient, (scale,) * 4, dtype=cv2.CV_16S))
        marked = cv2.Canny(across, down, 100, 200, L2gradient=True)
        contours, _ = cv2.findContours(marked, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        return [np.asarray(contour, np.int32) for contour in contours if len(contour) >= shortest]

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
