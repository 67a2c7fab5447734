"""Particles of no one species, as varied as those of real sediments: shields, spines, plates and debris.

The eleven species are too few and too neat to learn from. These are painted from random rings, ribs and
openings, so that what they have in common is little more than what all coccoliths do.
"""

import cv2
import numpy as np
from numpy.random import Generator

from gpurqa.synthetic.coccolith_fields import DEBRIS
from gpurqa.synthetic.coccolith_forms import FORMS, Points, Relief, plate, polar
from gpurqa.synthetic.coccolith_scene import Image, Sprite, blur, mottle, render
from gpurqa.synthetic.coccoliths import HAMMERS, SPECIES

PLATES = ("florisphaera_profunda",)
ELLIPSES = tuple(species for species in SPECIES if species not in HAMMERS + PLATES)
_ROOM = 1.25
"""A sprite's side, in lengths of its particle."""


def draw_particle(kind: str, length: int, rng: Generator) -> Sprite:
    """Draw an ellipse, a slitted one, a hammer, a plate or a piece of debris, about `length` pixels long."""
    species = {"ellipse": ELLIPSES, "hammer": HAMMERS, "plate": PLATES}.get(kind)
    forms = [FORMS[name] for name in species] if species else DEBRIS
    if rng.random() < {"ellipse": 0.15, "slitted": 0, "debris": 0.45}.get(kind, 0.7):
        return render(forms[rng.integers(len(forms))], length, rng.uniform(0, 2 * np.pi), rng)
    axis = np.linspace(-_ROOM, _ROOM, int(_ROOM * length), dtype=np.float32)
    z = (axis + 1j * axis[:, None]).astype(np.complex64)
    if kind == "ellipse":
        return _shield(z, rng)
    if kind == "slitted":
        return _slitted(z, rng)
    shapes = {"hammer": [_mallet], "plate": [_pentagon]}.get(kind, [_star, _star, _shard, _lump, _arc, _rod])
    return _textured(shapes[rng.integers(len(shapes))](z, rng), rng)


def _sprite(light: Relief, cover: Relief, whole: Relief) -> Sprite:
    layers = (np.maximum(light, 0.04) * cover, cover, whole)
    return Sprite(*(blur(np.asarray(layer, np.float32), 0.5) for layer in layers))


def _glow(cover: Relief, rng: Generator) -> Image:
    """Give the light that escapes from a particle's edges, more of it on one side."""
    inside = blur(np.asarray(cover, np.float32), len(cover) * rng.uniform(0.01, 0.035))
    down, across = np.gradient(inside)
    facing = down * rng.normal() + across * rng.normal()
    return np.asarray(rng.uniform(0, 0.7) * (1 - inside) + 0.08 * facing / (abs(facing).max() + 1e-6))


def _shield(z: Points, rng: Generator) -> Sprite:
    """Paint a coccolith from either side: its shields, their elements, and the central area."""
    ratio = rng.choice([rng.uniform(1, 1.08), rng.uniform(1.1, 1.35), rng.uniform(1.1, 1.7)])
    r, azimuth = polar(z, ratio, rng, rough=rng.uniform(0, 0.014))
    twist = rng.choice([rng.normal(0, 0.1), rng.normal(0, 0.8)])
    turn = azimuth + twist * r**2 + 0.03 * np.sin(5 * azimuth + rng.uniform(0, 7))
    elements = np.cos(int(rng.integers(16, 44)) * turn)
    whole = r + rng.choice([0, 0.01, 0.03]) * elements < 1

    # The inner rings of a tilted coccolith lie off its centre.
    shift = complex(*rng.normal(0, 0.035, 2))
    inner, _ = polar(z - shift, ratio * rng.uniform(1, 1 + 1.2 * min(ratio - 1, 0.3)), rng, rough=0.012)
    centre = rng.choice([rng.uniform(0.05, 0.2), rng.uniform(0.25, 0.6), rng.uniform(0.3, 0.55), 0.75])
    light: Relief = np.interp(r, np.linspace(0, 1, 5), 0.5 + rng.normal(0, rng.uniform(0.01, 0.09), 5))
    cover = whole.astype(np.float32)
    light += rng.uniform(0, 0.06) * elements * (inner > centre)
    for radius in rng.uniform(min(centre + 0.1, 0.6), 0.92, rng.integers(0, 4)):
        beyond = (inner - radius) / rng.uniform(0.025, 0.06)
        light += rng.uniform(0, 0.25) * np.exp(-(beyond**2))
        light -= rng.uniform(0, 0.2) * np.exp(-((beyond - 1.7) ** 2))
        light += rng.normal(0.02, 0.04) * (beyond < 0)

    collar = (inner - centre - 0.04) / rng.uniform(0.03, 0.12)
    light += rng.uniform(-0.03, 0.25) * np.exp(-(collar**2))
    slope = np.cos(azimuth + rng.uniform(0, 7)) * np.tanh(collar / 2)
    light += rng.uniform(0, 0.12) * slope + _glow(whole, rng)
    floor = inner < centre
    light -= floor * rng.uniform(0, 0.35) * (1 + rng.uniform(0, 0.4) * mottle(z.shape, len(z) / 25, rng))
    if rng.random() < 0.25:
        cover *= ~floor
    if rng.random() < 0.35:
        across = ((z - shift) * np.exp(1j * rng.uniform(0, np.pi))).imag
        bridge = (abs(across) < rng.uniform(0.04, 0.13)) & (inner < centre + 0.1)
        light, cover = np.where(bridge, rng.uniform(0.45, 0.95), light), np.maximum(cover, bridge)
    light += rng.uniform(0, 0.04) * mottle(z.shape, len(z) / rng.uniform(4, 25), rng)
    if rng.random() < 0.2:
        cover *= r + 0.1 * mottle(z.shape, len(z) / 8, rng) < 1.06
    return _sprite(light, cover, whole)


def _slitted(z: Points, rng: Generator) -> Sprite:
    """Paint a shield of spokes between a tube and a thin rim, like that of Emiliania."""
    ratio = rng.uniform(1.1, 1.35)
    r, azimuth = polar(z, ratio, rng, rough=0.01)
    inner, _ = polar(z - complex(*rng.normal(0, 0.03, 2)), ratio * rng.uniform(1.05, 1.3), rng)
    tube = rng.uniform(0.36, 0.56)
    uneven = rng.uniform(0, 0.03) * mottle(z.shape, len(z) / 10, rng)
    spokes = np.cos(int(rng.integers(18, 38)) * (azimuth + uneven + rng.normal(0, 0.08) * r))
    slits = (spokes > rng.uniform(-0.4, 0.6)) & (inner > tube + rng.uniform(0.06, 0.2))
    slits &= r < rng.uniform(0.88, 0.97)
    whole, floor = r + rng.choice([0, 0.025]) * spokes < 1, inner < tube
    light = 0.55 + rng.uniform(0.2, 0.8) * _glow(whole, rng) - rng.uniform(0.08, 0.5) * slits
    light += rng.uniform(0, 0.2) * np.exp(-(((inner - tube - 0.03) / rng.uniform(0.03, 0.08)) ** 2))
    light -= floor * rng.uniform(0, 0.3) * (1 + rng.uniform(0, 0.4) * mottle(z.shape, len(z) / 25, rng))
    wall = np.cos(azimuth + rng.uniform(0, 7)) * rng.uniform(0, 0.12) + rng.uniform(0, 0.15)
    light -= floor * wall * (inner / tube) ** 4
    light += rng.uniform(0, 0.04) * mottle(z.shape, len(z) / 5, rng)
    return _sprite(light, whole * (1 - slits * rng.choice([0, 0.4, 0.8])), whole)


def _textured(cover: Relief, rng: Generator) -> Sprite:
    """Make a silhouette plain, or else rough, striped or perforated."""
    side = len(cover)
    light = 0.5 + _glow(cover, rng)
    light += rng.uniform(0, 0.12) * mottle(cover.shape, side / rng.uniform(4, 20), rng)
    if rng.random() < 0.2:
        stripes = np.cos(np.linspace(0, rng.uniform(40, 120), side))
        light += rng.uniform(0.05, 0.2) * (stripes + rng.integers(2) * stripes[:, None])
    return _sprite(light, cover, cover)


def _mallet(z: Points, rng: Generator) -> Relief:
    stem = (abs(z.real) < 1) & (abs(z.imag) < rng.uniform(0.06, 0.12))
    return stem | ((z.real < 1) & (z.real > rng.uniform(0.72, 0.86)) & (abs(z.imag) < rng.uniform(0.35, 0.6)))


def _pentagon(z: Points, rng: Generator) -> Relief:
    return FORMS[PLATES[0]](z, rng) > 0


def _star(z: Points, rng: Generator) -> Relief:
    """Make a discoaster, whose rays may taper, fork or be broken off."""
    rays = int(rng.choice([3, 4, 5, 6, 6, 6]))
    width, taper, has_forks = rng.uniform(0.06, 0.2), rng.uniform(0, 0.8), rng.random() < 0.3
    cover = abs(z) < rng.uniform(0.1, 0.35)
    for ray in range(rays):
        own = z * complex(np.exp(2j * np.pi * (ray + rng.normal(0, 0.05)) / rays))
        aside = abs(own.imag) - has_forks * np.maximum(own.real - 0.7, 0)
        cover |= (
            (own.real > 0) & (own.real < rng.uniform(0.65, 1)) & (abs(aside) < width * (1 - taper * own.real))
        )
    return cover


def _shard(z: Points, rng: Generator) -> Relief:
    count = int(rng.integers(3, 5))
    corners = np.exp(2j * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count)
    ragged = z + rng.uniform(0, 0.08) * mottle(z.shape, len(z) / 8, rng)
    return plate(ragged, corners.real + 1j * corners.imag * rng.uniform(0.4, 1), rng) > 0


def _lump(z: Points, rng: Generator) -> Relief:
    r, _ = polar(z, rng.uniform(1, 2), rng, rough=0.12)
    return r + 0.15 * mottle(z.shape, len(z) / rng.uniform(6, 14), rng) < 0.8


def _arc(z: Points, rng: Generator) -> Relief:
    """Make a piece of a shield's rim, or two shields seen edge on."""
    r, azimuth = polar(z, rng.uniform(1, 2.5), rng)
    gap = abs(r - 0.8) < rng.uniform(-0.05, 0.06)
    return (r < 1) & (r > rng.uniform(0.45, 0.8)) & ~gap & (abs(azimuth - 1.5) < rng.uniform(0.7, 1.4))


def _rod(z: Points, rng: Generator) -> Relief:
    return (abs(z.real) < 1) & (abs(z.imag) < rng.uniform(0.04, 0.35) * (1 + rng.uniform(0, 0.6) * z.real))


def made_plain(layers: Image, is_ellipse: bool, rng: Generator) -> Image:
    """Give a particle one grey throughout, as in a diagram. An ellipse may have an opening."""
    whole = cover = layers[..., 2]
    if is_ellipse and rng.random() < 0.5:
        middle = (len(whole) - 1) / 2
        narrowing = cv2.getRotationMatrix2D((middle, middle), 0, rng.uniform(0.2, 0.45))
        cover = whole * (1 - cv2.warpAffine(whole, narrowing, whole.shape))
    return np.dstack([0.6 * cover, cover, whole])


def shrunk(sprite: Sprite, side: int) -> Image:
    """Give a sprite at another size, with its three layers as channels."""
    method = cv2.INTER_AREA if side < len(sprite.cover) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(cv2.merge(sprite), (side, side), interpolation=method), np.float32)
