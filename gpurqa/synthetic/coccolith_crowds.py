"""Small fields as untidy as real ones, in which `detect` learns to find coccoliths.

Particles lie apart, in clumps, in heaps or on coccospheres, over any substrate and under lettering.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gpurqa.synthetic.coccolith_particles import draw_particle, made_plain, shrunk
from gpurqa.synthetic.coccolith_scene import Image, Sprite, blur
from gpurqa.synthetic.coccolith_surroundings import add_lettering, draw_substrate, record

_SHARES = {"ellipse": 0.42, "slitted": 0.12, "hammer": 0.05, "plate": 0.05, "debris": 0.36}
_SMALL, _LARGE = 64, 128
"""The lengths at which particles are drawn, before they are shrunk into a field."""
_DIAGRAMS = 0.1
"""The share of fields whose particles have no texture."""
_BROKEN = 0.1
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))

Matrix = NDArray[np.float64]


class LaidParticle(NamedTuple):
    """The truth about a particle, as if it were whole and uncovered."""

    kind: str
    centre: Matrix
    """As (x, y)."""
    covariance: Matrix
    """Of the pixels within its outline."""
    visible: float
    """The share of those pixels that are in view."""


class Stock:
    """Particles that are drawn once, and laid in many fields."""

    def __init__(self, count: int, rng: Generator) -> None:
        self._sprites = {
            (kind, length): [draw_particle(kind, length, rng) for _ in range(int(share * number) + 1)]
            for kind, share in _SHARES.items()
            for length, number in ((_SMALL, count), (_LARGE, count // 8))
        }

    def take(self, kind: str, length: float, rng: Generator) -> Image:
        """Give a particle of about this length, with its light, cover and whole outline as channels."""
        drawn = _SMALL if length < _SMALL else _LARGE
        sprites: list[Sprite] = self._sprites[kind, drawn]
        sprite = sprites[rng.integers(len(sprites))]
        return shrunk(sprite, max(round(len(sprite.cover) * length / drawn), 3))


def _turn(angle: float) -> Matrix:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _broken_off(side: int, rng: Generator) -> Image:
    """Give 0 beyond a random crack across a square, and 1 elsewhere."""
    axis = np.arange(side, dtype=np.float32) - side / 2
    across, down = _turn(rng.uniform(0, 7))[0].tolist()
    reach = across * axis + down * axis[:, None]
    return np.asarray((rng.uniform(-0.08, 0.3) * side - reach).clip(0, 1), np.float32)


class _Stub:
    """A field while its particles are laid, one on another."""

    def __init__(self, substrate: Image, rng: Generator) -> None:
        self.scene, self._rng = substrate, rng
        self.uppermost = np.full(self.scene.shape, -1, np.int32)
        self._laid: list[tuple[str, Matrix, Matrix, float]] = []
        self.shadow = rng.uniform(0, 0.7)
        self._opacity = min(rng.uniform(0.8, 1.3), 1)

    def lay(
        self, kind: str, layers: Image, centre: Matrix, pose: Matrix, gain: float, lift: float = 0
    ) -> None:
        """Lay a particle, turned and foreshortened by `pose`. Its light is scaled, and raised by `lift`."""
        side = len(layers)
        corner = np.floor(centre - side / 2).astype(int)
        start, stop = np.maximum(corner, 0), np.minimum(corner + side, len(self.scene))
        if (stop <= start).any():
            return
        shift = centre - corner - pose @ np.full(2, (side - 1) / 2)
        light, cover, whole = cv2.split(cv2.warpAffine(layers, np.column_stack([pose, shift]), (side, side)))
        moments = cv2.moments(whole)
        if (area := moments["m00"]) < 1:
            return
        view = np.s_[start[1] : stop[1], start[0] : stop[0]]
        own = np.s_[start[1] - corner[1] : stop[1] - corner[1], start[0] - corner[0] : stop[0] - corner[0]]
        intact = _broken_off(side, self._rng) if self._rng.random() < _BROKEN else np.float32(1)
        light, cover = light * intact, cover * intact
        shaded = self.scene[view] * (1 - self.shadow * blur(cover, 0.3 + side / 25)[own])
        lit = gain * light[own] + lift * cover[own]
        self.scene[view] = shaded * (1 - self._opacity * cover[own]) + lit
        self.uppermost[view][(whole * intact)[own] > 0.5] = len(self._laid)
        middle = corner + np.array([moments["m10"], moments["m01"]]) / area
        spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
        self._laid.append((kind, middle, spread / area, area))

    def particles(self) -> list[LaidParticle]:
        """Give the truth about all that was laid, but for the debris."""
        in_view = np.bincount(self.uppermost.ravel() + 1, minlength=len(self._laid) + 1)[1:]
        return [
            LaidParticle("ellipse" if kind == "slitted" else kind, centre, covariance, count / area)
            for (kind, centre, covariance, area), count in zip(self._laid, in_view, strict=True)
            if kind != "debris"
        ]


def draw_crowd(stock: Stock, side: int, rng: Generator) -> tuple[NDArray[np.uint8], list[LaidParticle]]:
    """Draw a square field, most of whose coccoliths are 15 to 50 pixels long."""
    is_diagram = rng.random() < _DIAGRAMS
    stub = _Stub(np.full((side, side), 0.15, np.float32) if is_diagram else draw_substrate(side, rng), rng)
    usual = rng.uniform(17, 38) if rng.random() < 0.85 else np.exp(rng.uniform(np.log(8), np.log(130)))
    coverage = rng.choice([0.05, 0.2, 0.4, 0.7, 1, 1.6]) * rng.uniform(0.5, 1.2)
    count = min(rng.poisson(coverage * (side / usual) ** 2), side**2 // 350)
    shares = np.array(list(_SHARES.values())) * rng.uniform(0.25, 1, len(_SHARES))
    if is_diagram:
        stub.shadow, count, shares = 0, rng.integers(6, 22), np.array([5, 0, 2, 1, 2])
    brightness = max(rng.uniform(0.6, 1.2), rng.uniform(1.9, 2.8) * float(np.median(stub.scene)))
    clumping, centre = rng.uniform(0, 0.8), rng.uniform(0, side, 2)
    for number, kind in enumerate(rng.choice(list(_SHARES), count, p=shares / shares.sum()).tolist()):
        length = min(usual * np.exp(rng.normal(0, 0.5 if kind == "debris" else 0.25)), side)
        if rng.random() < clumping:
            centre = (centre + _turn(rng.uniform(0, 7))[0] * usual * rng.uniform(0.55, 1.05)) % side
        else:
            centre = rng.uniform(0, side, 2)
        foreshortening = 1 - 0.45 * rng.random() ** 4
        pose = _turn(rng.uniform(0, 7)) @ np.diag([rng.choice([-1, 1]), foreshortening])
        depth = 0.4 * min(coverage, 1) * (1 - number / count)
        gain = brightness * np.exp(rng.normal(0, 0.15)) * (1 - depth)
        layers = stock.take(kind, length, rng)
        if is_diagram:
            layers = made_plain(layers, kind == "ellipse", rng)
        stub.lay(kind, layers, centre, pose @ _turn(rng.normal(0, 0.6)), gain)
    boulders, crumbs = rng.uniform(45, 125, rng.integers(0, 3)), rng.uniform(4, 16, rng.integers(0, 14))
    for length in (*boulders, *crumbs):
        layers = stock.take("debris", length, rng)
        stub.lay("debris", layers, rng.uniform(0, side, 2), _turn(rng.uniform(0, 7)), 1.1 * brightness)
    if rng.random() < 0.35:
        for _ in range(rng.integers(1, 5)):
            _lay_coccosphere(stub, stock, usual * rng.choice([0.45, 0.6, 1, 1.2, 1.4]), brightness, rng)
    image = record(stub.scene, rng)
    for _ in range(rng.integers(0, 4)):
        stub.uppermost[add_lettering(image, rng)] = -1
    return image, stub.particles()


def _lay_coccosphere(stub: _Stub, stock: Stock, length: float, brightness: float, rng: Generator) -> None:
    """Lay a ball of interlocking coccoliths of one species, which differ little in brightness."""
    radius, middle = length * rng.uniform(0.8, 1.25), rng.uniform(0.1, 0.9, 2) * len(stub.scene)
    disc = (round(middle[0]), round(middle[1])), round(0.97 * radius)
    contrast, sunk = rng.uniform(0.4, 1.1), rng.uniform(0.8, 0.94)
    gain, lift = contrast * brightness, (1.15 - contrast) * 0.55 * brightness
    cv2.circle(stub.scene, *disc, (lift + gain * rng.uniform(0.35, 0.65),), -1)
    cv2.circle(stub.uppermost, *disc, (-1,), -1)
    layers = stock.take("slitted" if rng.random() < 0.7 else "ellipse", length, rng)
    stub.shadow = rng.uniform(0, 0.3)
    count = round(rng.uniform(8, 13) * (radius / length) ** 2)
    heights = (np.arange(count) + rng.random()) / count
    phase = rng.uniform(0, 7)
    for number in np.argsort(heights + rng.normal(0, 0.2, count)):
        outwards = _turn(phase + _GOLDEN_ANGLE * number + rng.normal(0, 0.1))
        centre = middle + sunk * radius * np.sqrt(1 - heights[number] ** 2) * outwards[:, 0]
        pose = outwards @ np.diag([max(heights[number], 0.2), 1]) @ _turn(rng.uniform(0, 7))
        stub.lay("ellipse", layers, centre, pose, gain, lift + 0.1 * (1 - heights[number]))
