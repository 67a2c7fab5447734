"""The reliefs of the particles that lie among coccoliths in a sediment."""

import numpy as np
from numpy.random import Generator

from gpurqa.synthetic.coccolith_forms import FORMS, Form, Points, Relief, curve, plate, polar
from gpurqa.synthetic.coccolith_scene import mottle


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
