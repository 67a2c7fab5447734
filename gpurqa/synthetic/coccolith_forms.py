"""The reliefs of eleven coccolith species, after their published morphology.

A form maps points of its own plane, as complex numbers, to heights. The object is about 2 long, along the
real axis, and the height is 0 wherever there is no calcite.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.complex64]
Relief: TypeAlias = Any
"""An array of floats, with a value for each point."""
Form = Callable[[Points, Generator], Relief]


def polar(z: Points, ratio: float, rng: Generator, rough: float = 0.006) -> tuple[Relief, Relief]:
    """Return the radius (1 on a slightly uneven ellipse of that axis ratio) and the azimuth."""
    x, y = z.real, z.imag * ratio
    azimuth = np.arctan2(y, x)
    uneven = sum(rng.normal(0, rough) * np.cos(k * azimuth + rng.uniform(0, 7)) for k in (2, 3, 5, 8))
    return np.hypot(x, y) * (1 + uneven), azimuth


def curve(at: Relief, *knots: tuple[float, float]) -> Relief:
    """Join (position, height) knots by straight lines, with 0 outside them."""
    positions, heights = np.transpose(knots)
    return np.asarray(np.interp(at, positions, heights, left=0, right=0), np.float32)


def _elements(azimuth: Relief, fewest: int, most: int, rng: Generator) -> Relief:
    """Return the position, from 0 to 1, across each of a ring's slightly unequal crystals."""
    turn = azimuth + 0.025 * np.sin(3 * azimuth + rng.uniform(0, 7))
    return (turn * (int(rng.integers(fewest, most + 1)) / (2 * np.pi)) + rng.random()) % 1


def _calcidiscus(z: Points, rng: Generator) -> Relief:
    """Make a round dome of overlapping, curved elements, with a closed pit."""
    r, azimuth = polar(z, rng.uniform(1, 1.06), rng)
    tiles = _elements(azimuth + rng.uniform(0.6, 1.1) * r**2, 18, 30, rng)
    pit = rng.uniform(0.2, 0.32)
    dome = curve(r + 0.015 * tiles, (0, 0.1), (pit / 3, 0.13), (pit, 0.32), (0.6, 0.27), (1, 0.09))
    return dome + (dome > 0) * 0.03 * tiles * np.minimum(r / pit, 1)


def _coccolithus(z: Points, rng: Generator) -> Relief:
    """Make a broad oval shield of many straight elements, a collar, and an opening with or without a bar."""
    r, azimuth = polar(z, rng.uniform(1.13, 1.28), rng)
    hole = rng.uniform(0.14, 0.24)
    shield = curve(r, (hole, 0.08), (hole + 0.2, 0.3), (hole + 0.27, 0.33), (hole + 0.31, 0.28), (1, 0.08))
    shield += (shield > 0) * (r > hole + 0.3) * 0.014 * _elements(azimuth + 0.15 * r, 36, 52, rng)
    return np.maximum(shield, 0.12 * (r < 0.4) * (abs(z.real) < rng.uniform(-0.03, 0.06)))


def _emiliania(z: Points, rng: Generator) -> Relief:
    """Make an oval of T-shaped elements with slits between them, round a tube and a grill."""
    r, azimuth = polar(z, rng.uniform(1.14, 1.28), rng)
    across, tube = _elements(azimuth, 26, 38, rng), rng.uniform(0.38, 0.47)
    shield = curve(r, (tube, 0.12), (tube + 0.03, 0.25), (tube + 0.12, 0.25), (0.9, 0.15), (1, 0.12))
    slit = (across < rng.uniform(0.25, 0.5)) & (r > tube + 0.15) & (r < 0.91)
    return np.where(slit, 0.03, shield) + (r < tube) * (0.03 + 0.02 * (across < 0.5) * (r > 0.1))


def _gephyrocapsa(z: Points, rng: Generator) -> Relief:
    """Make an oval closed shield with a collar and a slanting bridge over its opening."""
    r, azimuth = polar(z, rng.uniform(1.1, 1.25), rng)
    tube = rng.uniform(0.36, 0.46)
    shield = curve(r, (tube, 0.12), (tube + 0.03, 0.27), (tube + 0.11, 0.27), (tube + 0.15, 0.2), (1, 0.09))
    shield += (r < 1) * (r > tube + 0.15) * 0.014 * (_elements(azimuth, 34, 46, rng) > 0.3)
    bar = z * complex(np.exp(1j * rng.uniform(0.5, 1.35)))
    bridge = (abs(bar.imag + 0.02 * np.sign(bar.real)) < rng.uniform(0.06, 0.1)) & (r < tube + 0.1)
    return np.maximum(shield + 0.02 * (r < tube), bridge * (0.42 - 0.6 * bar.real**2))


def _helicosphaera(z: Points, rng: Generator) -> Relief:
    """Make a long oval whose flange winds out into a wing, with two slits in line."""
    r, azimuth = polar(z, rng.uniform(1.45, 1.68), rng)
    wound = (azimuth + rng.uniform(0.3, 0.8)) % (2 * np.pi) / (2 * np.pi)
    flange = r / (0.91 + rng.uniform(0.1, 0.17) * wound**3)
    plate = curve(flange, (0, 0.17), (0.3, 0.2), (0.58, 0.27), (0.63, 0.22), (1, 0.09))
    plate += (plate > 0) * (flange > 0.63) * 0.01 * _elements(azimuth + 0.5 * r, 44, 60, rng)
    return plate * (np.hypot((abs(z.real) - 0.19) / 0.12, z.imag / rng.uniform(0.025, 0.06)) > 1)


def _syracosphaera(z: Points, rng: Generator) -> Relief:
    """Make an oval dish with a narrow wall, three rings of fine laths and often a central knob."""
    r, azimuth = polar(z, rng.uniform(1.3, 1.5), rng)
    dish = curve(r, (0, 0.14), (0.8, 0.07), (0.86, 0.25), (0.94, 0.27), (1, 0.2))
    gaps = (_elements(azimuth, 38, 52, rng) < 0.4) & (r > 0.2) & (r < 0.78) & ((r - 0.2) % 0.2 < 0.15)
    return np.where(gaps, 0.03, dish) + curve(abs(z), (0, rng.uniform(0, 0.25)), (0.07, 0.05), (0.13, 0))


def _umbilicosphaera(z: Points, rng: Generator, hole: float, kink: float) -> Relief:
    r, azimuth = polar(z, rng.uniform(1, 1.06), rng)
    ring = curve(r, (hole, 0.14), (hole + 0.08, 0.26), (hole + 0.2, 0.25), (1, 0.09))
    return ring + (ring > 0) * 0.016 * _elements(azimuth + kink * abs(r - 0.68), 24, 38, rng)


def _foliosa(z: Points, rng: Generator) -> Relief:
    """Make a broad round shield with kinked sutures and a small opening."""
    return _umbilicosphaera(z, rng, rng.uniform(0.22, 0.34), 0.9)


def _sibogae(z: Points, rng: Generator) -> Relief:
    """Make a narrow round ring with a wide opening."""
    return _umbilicosphaera(z, rng, rng.uniform(0.42, 0.56), 0.2)


def plate(z: Points, corners: NDArray[np.complex128], rng: Generator) -> Relief:
    """Make a slab with bevelled edges, given the corners of a convex polygon in anticlockwise order."""
    sides = np.roll(corners, -1) - corners
    inward = [
        ((z - complex(corner)) * complex(abs(side) / side)).imag
        for corner, side in zip(corners, sides, strict=True)
    ]
    depth = np.min(inward, axis=0)
    slope = (z * complex(*rng.normal(0, 0.02, 2))).real
    return np.asarray((depth > 0) * (0.09 + slope + np.minimum(depth, rng.uniform(0.02, 0.07))))


def _florisphaera(z: Points, rng: Generator) -> Relief:
    """Make a plain, tapering plate with a peak at its broad end."""
    corners = np.array([-0.9 - 0.38j, 0.6 - 0.62j, 1 + 0.15j, 0.65 + 0.6j, -0.9 + 0.38j])
    corners += rng.normal(0, 0.05, 5) + 1j * rng.normal(0, 0.05, 5)
    return plate(z, corners.real + 1j * corners.imag * rng.uniform(0.8, 1.15), rng)


def _lathe(z: Points, half_width: Relief, rng: Generator) -> Relief:
    """Make a ribbed solid of revolution that lies on its side."""
    across = z.imag / np.maximum(half_width, 1e-6)
    ribs = 0.006 * np.sin(8 * across + 6 * z.real + rng.uniform(0, 7))
    return (abs(across) < 1) * (0.1 + ribs + 0.6 * np.sqrt(np.maximum(half_width**2 - z.imag**2, 0)))


def _disc(z: Points, at: float, radius: float, opening: float) -> Relief:
    """Return the radius within a disc that stands across the stem and is seen nearly edge on."""
    return np.hypot((z.real - at) / (radius * opening), z.imag / radius)


def _discosphaera(z: Points, rng: Generator) -> Relief:
    """Make a trumpet: a thin stem that flares into a wide bell, with or without its small base."""
    bell, stem, opening = rng.uniform(0.42, 0.7), rng.uniform(0.05, 0.08), rng.uniform(0.15, 0.4)
    along = curve(z.real, (-0.95, 1e-3), (0.78, 1))
    horn = _lathe(z, (along > 0) * (stem + (bell - stem) * along ** rng.uniform(3, 6)), rng)
    mouth = curve(_disc(z, 0.78, bell, opening), (0, 0.08), (0.8, 0.25), (1, 0.3))
    base = curve(_disc(z, -0.92, rng.uniform(0.08, 0.26), 0.35), (0, 0.2), (1, 0.12))
    return np.maximum(np.where(mouth > 0, mouth, horn), base)


def _rhabdosphaera(z: Points, rng: Generator) -> Relief:
    """Make a club-shaped spine that stands on a basal disc."""
    neck, club = rng.uniform(0.06, 0.09), rng.uniform(0.09, 0.17)
    width = curve(z.real, (-1, 0.02), (-0.88, 0.8 * club), (-0.6, club), (0.6, neck), (0.85, 1.8 * neck))
    base = curve(_disc(z, 0.85, rng.uniform(0.33, 0.5), rng.uniform(0.2, 0.45)), (0, 0.2), (1, 0.12))
    return np.maximum(_lathe(z, width, rng), base)


FORMS: dict[str, Form] = {
    "calcidiscus_leptoporus": _calcidiscus,
    "coccolithus_pelagicus": _coccolithus,
    "discosphaera_tubifera": _discosphaera,
    "emiliania_huxleyi": _emiliania,
    "florisphaera_profunda": _florisphaera,
    "gephyrocapsa": _gephyrocapsa,
    "helicosphaera_carteri": _helicosphaera,
    "rhabdosphaera_clavigera": _rhabdosphaera,
    "syracosphaera_pulchra": _syracosphaera,
    "umbilicosphaera_foliosa": _foliosa,
    "umbilicosphaera_sibogae": _sibogae,
}
