"""Micrograph-like fields of coccoliths among debris, with the truth about each coccolith."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gpurqa.synthetic.coccolith_forms import FORMS, Form, Points, Relief, curve, plate, polar
from gpurqa.synthetic.coccolith_scene import Image, draw_background, lay, mottle, photograph, render
from gpurqa.synthetic.coccoliths import HAMMERS, SPECIES

LENGTHS = dict(zip(SPECIES, (115, 145, 100, 66, 60, 78, 135, 125, 95, 90, 85), strict=True))
"""Each species' usual length in pixels. Individuals are up to a fifth shorter or longer."""

_MARGIN = 260
"""The scene reaches this far past the picture, so that every sprite fits."""
_BROKEN = 0.15
_TOUCHING = 0.2
_TRIES = 50


@dataclass(frozen=True)
class Truth:
    """A coccolith in a field. All but `hidden` describes the whole of it, as if unbroken and uncovered."""

    species: str
    centre: tuple[float, float]
    """The centroid of `mask`, as (x, y) in the field."""
    axes: tuple[float, float]
    """The major and minor semi-axes of the ellipse with the second moments of `mask`."""
    angle: float
    """Of the major axis, in radians from x towards y."""
    mask: NDArray[np.bool_]
    """Its bounding box, true within its outline. The box may reach past the field's edge."""
    corner: tuple[int, int]
    """The (top, left) of `mask` in the field."""
    hidden: float
    """The share of its rim that is broken off, under another particle or the data bar, or out of view."""


@dataclass(frozen=True)
class Field:
    """A picture and what is in it."""

    image: NDArray[np.uint8]
    objects: list[Truth]
    bar_top: int
    """The first row of the data bar, or the picture's height if it has none."""


def draw_field(
    seed: int = 0,
    shape: tuple[int, int] = (2048, 2048),
    coccoliths: int | None = None,
    debris: int | None = None,
    data_bar: bool = True,
) -> Field:
    """Draw coccoliths of random species and debris on a filter, with some of them broken or overlapping.

    Parameters
    ----------
    seed
        The same seed gives the same field.
    shape
        The picture's height and width.
    coccoliths, debris
        How many of each, which may be 0. By default, 60 and 150 for every 2,048 x 2,048 pixels.
    data_bar
        Whether the microscope's settings and scale bar cover the foot of the picture.
    """
    rng = np.random.default_rng(seed)
    share = shape[0] * shape[1] / 2048**2
    bar_top = shape[0] - max(shape[0] // 16, 24) * data_bar
    names = [
        str(name) for name in rng.choice(SPECIES, round(60 * share) if coccoliths is None else coccoliths)
    ]
    particles = names + [""] * (round(150 * share) if debris is None else debris)
    rng.shuffle(particles)

    detector = rng.uniform(0, 2 * np.pi)
    scene = draw_background((shape[0] + 2 * _MARGIN, shape[1] + 2 * _MARGIN), rng.uniform(1, 4), rng)
    uppermost = np.full(scene.shape, -1, np.int32)
    placed: list[tuple[complex, float]] = []
    laid = []
    for number, species in enumerate(particles):
        if species:
            form, length = FORMS[species], LENGTHS[species] * rng.uniform(0.8, 1.2)
        else:
            form, length = DEBRIS[rng.integers(len(DEBRIS))], 16 * 10 ** rng.random()
        breaks = species and species not in HAMMERS and rng.random() < _BROKEN
        sprite = render(form, length, detector, rng, rng.uniform(0.1, 0.3) if breaks else 0)
        centre = _place(placed, length / 2, (bar_top, shape[1]), rng)
        placed.append((centre, length / 2))
        side = len(sprite.cover)
        top, left = (int(at) + _MARGIN - side // 2 for at in (centre.imag, centre.real))
        lay(scene, sprite, top, left, detector)
        uppermost[top : top + side, left : left + side][sprite.cover > 0.5] = number
        if species:
            laid.append((species, sprite.whole, number, top, left))

    view = np.s_[_MARGIN : _MARGIN + bar_top, _MARGIN : _MARGIN + shape[1]]
    seen = np.full_like(uppermost, -1)
    seen[view] = uppermost[view]
    image = photograph(scene[view], 0.16, rng)
    if data_bar:
        image = np.vstack([image, _data_bar(shape[0] - bar_top, shape[1], rng)])
    return Field(image, [_truth(*each, seen) for each in laid], bar_top)


def _place(
    placed: list[tuple[complex, float]], radius: float, shape: tuple[int, int], rng: np.random.Generator
) -> complex:
    """Choose a centre, at times against an earlier particle, and if there is room never squarely on one."""
    touching = placed and rng.random() < _TOUCHING
    for _ in range(_TRIES):
        centre = complex(rng.uniform(0, shape[1]), rng.uniform(0, shape[0]))
        if touching:
            other, reach = placed[rng.integers(len(placed))]
            beside = other + (radius + reach) * rng.uniform(0.65, 0.95) * np.exp(2j * np.pi * rng.random())
            centre = beside if 0 <= beside.real < shape[1] and 0 <= beside.imag < shape[0] else centre
        if all(abs(centre - other) > 0.65 * (radius + reach) for other, reach in placed):
            break
    return centre


def _truth(species: str, whole: Image, number: int, top: int, left: int, seen: NDArray[np.int32]) -> Truth:
    outlines, _ = cv2.findContours((whole > 0.5).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = np.asarray(max(outlines, key=len), np.int32)
    hidden = np.mean(seen[outline[:, 0, 1] + top, outline[:, 0, 0] + left] != number)
    x, y, width, height = cv2.boundingRect(outline)
    mask = np.zeros((height, width), np.uint8)
    cv2.drawContours(mask, [outline], 0, (1,), -1, offset=(-x, -y))
    top, left = top + y - _MARGIN, left + x - _MARGIN
    rows, columns = np.nonzero(mask)
    (minor, major), directions = np.linalg.eigh(np.cov(columns, rows))
    return Truth(
        species,
        (left + float(columns.mean()), top + float(rows.mean())),
        (2 * math.sqrt(major), 2 * math.sqrt(minor)),
        math.atan2(directions[1, 1], directions[0, 1]) % math.pi,
        mask > 0,
        (top, left),
        float(hidden),
    )


def _data_bar(height: int, width: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    paper, ink = (0, 255) if rng.random() < 0.7 else (235, 0)
    bar = np.full((height, width), paper, np.uint8)
    size, pen = min(height / 100, width / 1500), max(height // 50, 1)
    lines = (
        f"EHT = {rng.integers(5, 21)}.00 kV    Signal A = SE2    Photo No. {rng.integers(9000):04d}",
        f"WD = {rng.uniform(4, 12):.1f} mm    Mag = 8.00 K X    SYNTHETIC",
    )
    for text, row in zip(lines, (0.4, 0.82), strict=True):
        cv2.putText(bar, text, (width // 3, int(row * height)), 0, size, (ink,), pen, cv2.LINE_AA)
    cv2.putText(bar, "10 um", (width // 16, int(0.45 * height)), 0, size, (ink,), pen, cv2.LINE_AA)
    bar[int(0.65 * height) : int(0.75 * height), width // 40 : width // 40 + min(180, width // 4)] = ink
    cv2.rectangle(bar, (0, 0), (width - 1, height - 1), (ink,), pen)
    return bar


def _lumps(z: Points, per_side: float, rng: Generator) -> Relief:
    return mottle(z.shape, len(z) / per_side, rng)


def _grain(z: Points, rng: Generator) -> Relief:
    r, _ = polar(z, rng.uniform(1, 1.7), rng, rough=0.08)
    return (r < 0.9) * (0.12 + 0.25 * np.sqrt(np.maximum(0.81 - r**2, 0)) + 0.025 * _lumps(z, 12, rng))


def _flake(z: Points, rng: Generator) -> Relief:
    r, _ = polar(z, rng.uniform(1, 2), rng, rough=0.1)
    layers = np.floor(1.2 * _lumps(z, 5, rng)).clip(-1, 2)
    return (r + 0.08 * _lumps(z, 14, rng) < 0.85) * (0.06 + 0.025 * layers)


def _clump(z: Points, rng: Generator) -> Relief:
    centres = rng.normal(0, 0.33, (rng.integers(6, 20), 2)).clip(-0.65, 0.65)
    balls = [rng.uniform(0.12, 0.3) ** 2 - abs(z - complex(*centre)) ** 2 for centre in centres]
    return np.asarray(1.3 * np.sqrt(np.max(balls, axis=0).clip(0)))


def _crystal(z: Points, rng: Generator) -> Relief:
    count = int(rng.integers(3, 5))
    slab = plate(z, np.exp(2j * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count), rng)
    return slab + (slab > 0) * 0.3 * (1 - abs(z.real + rng.uniform(-0.3, 0.3))).clip(0)


def _needle(z: Points, rng: Generator) -> Relief:
    across = (z.imag + rng.normal(0, 0.12) * z.real**2) / rng.uniform(0.025, 0.07)
    return (abs(z.real) < 1) * curve(across, (-1, 0.08), (0, 0.13), (1, 0.08))


def _diatom_shard(z: Points, rng: Generator) -> Relief:
    pitch = rng.uniform(22, 40)
    return _crystal(z, rng).clip(0, 0.12) * (np.cos(pitch * z.real) + np.cos(pitch * z.imag) < 0.9)


def _coccolith_chip(z: Points, rng: Generator) -> Relief:
    shifted = 0.6 * z + 0.6
    return FORMS["coccolithus_pelagicus"](shifted, rng) * (abs(np.angle(shifted)) < rng.uniform(0.35, 0.7))


DEBRIS: tuple[Form, ...] = (_grain, _flake, _clump, _crystal, _needle, _diatom_shard, _coccolith_chip)
