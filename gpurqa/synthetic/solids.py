"""Solids of known size, photographed with blur, halos and noise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Flags, Floats

Places = NDArray[np.complex128]

_SAMPLES = 3
"""Each pixel is sampled this many times along each side."""
_MARGIN = 30
"""Pixels of background round a solid, which leave room for its halo."""
_BEADS = 7


class Solid(NamedTuple):
    """A solid's silhouette, and its true sizes in pixels."""

    outside: Floats
    """How far each sample lies outside the silhouette. It is negative inside."""
    diameter: float
    """Of the disc that has the silhouette's area."""
    volume: float


class Look(NamedTuple):
    """How a solid is photographed. Tones are grey levels, and all but the background's are added to it."""

    background: float
    body: float
    blur: float
    """The standard deviation in pixels."""
    noise: float = 0
    glow: float = 0
    """The tone of a far more blurred copy of the body."""
    ring: float = 0
    """The tone of a band of 4 pixels outside the body."""
    wall: float = 0
    """The tone of the body's outermost 2 pixels."""


LOOKS = {
    "sharp": Look(250, -200, blur=0.5),
    "blurred": Look(250, -200, blur=3),
    "noisy": Look(180, -100, blur=2, noise=5),
    "faint": Look(180, -20, blur=1.5, noise=2),
    "dark field": Look(5, 200, blur=2, noise=1.5),
    "dark field with a glow": Look(5, 160, blur=1, noise=1, glow=70),
    "bright halo": Look(170, -130, blur=1.5, noise=2, glow=70),
    "bright ring": Look(170, -80, blur=1.2, noise=2, ring=35),
    "transparent with a wall": Look(190, -12, blur=1, noise=2, wall=-70),
}


def _sphere(radius: float) -> float:
    return 4 / 3 * math.pi * radius**3


def _disc(z: Places, radius: float) -> tuple[Floats, float]:
    return np.abs(z) - radius, _sphere(radius)


def _rod(z: Places, radius: float) -> tuple[Floats, float]:
    """A cylinder with flat ends."""
    length = 8 * radius
    return np.maximum(np.abs(z.real) - length / 2, np.abs(z.imag) - radius), math.pi * radius**2 * length


def _bent_tube(z: Places, radius: float) -> tuple[Floats, float]:
    """A half circle with round ends."""
    bend = 5 * radius
    axis = bend * np.exp(1j * np.angle(z).clip(-math.pi / 2, math.pi / 2))
    return np.abs(z - axis) - radius, math.pi * radius**2 * math.pi * bend + _sphere(radius)


def _bent_chain(z: Places, radius: float) -> tuple[Floats, float]:
    """Spheres along an arc, each touching the next."""
    bend = 5 * radius
    turns = (np.arange(_BEADS) - _BEADS // 2) * 2 * math.asin(radius / bend)
    nearest = np.min([np.abs(z - bend * np.exp(1j * turn)) for turn in turns], axis=0)
    return nearest - radius, _BEADS * _sphere(radius)


FORMS: dict[str, Callable[[Places, float], tuple[Floats, float]]] = {
    "disc": _disc,
    "rod": _rod,
    "bent tube": _bent_tube,
    "bent chain": _bent_chain,
}


def draw_solid(form: str, radius: float, rng: np.random.Generator) -> Solid:
    """Draw one of the `FORMS`, with this radius across, at a random angle and fraction of a pixel."""
    side = 2 * (math.ceil(6 * radius) + _MARGIN)
    x, y = (np.arange(side * _SAMPLES) / _SAMPLES - side / 2 + rng.random() for _ in range(2))
    outside, volume = FORMS[form]((x + 1j * y[:, None]) * np.exp(2j * math.pi * rng.random()), radius)
    area = np.count_nonzero(outside < 0) / _SAMPLES**2
    return Solid(outside, 2 * math.sqrt(area / math.pi), volume)


def photograph(solid: Solid, look: Look, rng: np.random.Generator) -> Bytes:
    """Give an 8-bit picture of a solid."""

    def blurred(samples: Flags, blur: float) -> Floats:
        cover = cv2.resize(samples.astype(np.float32), None, None, 1 / _SAMPLES, 1 / _SAMPLES, cv2.INTER_AREA)
        return np.asarray(cv2.GaussianBlur(cover, (0, 0), blur), np.float64)

    inside = solid.outside < 0
    image = look.background + look.body * blurred(inside, look.blur)
    image += look.glow * blurred(inside, 3 * look.blur + 2)
    image += look.ring * blurred(~inside & (solid.outside < 4), look.blur)
    image += look.wall * blurred(inside & (solid.outside > -2), look.blur)
    return np.rint(rng.normal(image, look.noise)).clip(0, 255).astype(np.uint8)
