"""A simple scanning electron microscope: it lights reliefs, lays them on a filter, and records the scene."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gpurqa._core.arrays import Pixels
from gpurqa.synthetic.coccolith_forms import Form

Image = Pixels

GREATEST_TILT = math.radians(25)
_FINE = 2
"""Samples for each pixel's side."""


class Sprite(NamedTuple):
    """A lit particle, in the middle of a square."""

    light: Image
    """Its brightness, multiplied by its cover."""
    cover: Image
    """The share of each pixel that it covers."""
    whole: Image
    """The cover before any piece broke off."""


def blur(image: Image, sigma: float) -> Image:
    """Blur with a Gaussian."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def mottle(shape: tuple[int, ...], grain: float, rng: Generator) -> Image:
    """Return smooth noise with a spread of about 1, whose blotches are `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / grain) + 3 for side in shape], np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def render(form: Form, length: float, detector: float, rng: Generator, broken: float = 0) -> Sprite:
    """Turn, tilt and light a form that is `length` pixels long. About `broken` of its rim is snapped off."""
    side, unit = _FINE * (int(1.3 * length) + 12), _FINE * length / 2
    axis = (np.arange(side, dtype=np.float32) - (side - 1) / 2) / unit
    turn, lean, snap = (complex(np.exp(2j * np.pi * rng.random())) for _ in range(3))
    tilt = rng.uniform(0, GREATEST_TILT)
    z = (axis + 1j * axis[:, None]) / lean
    z = (z.real / math.cos(tilt) + 1j * z.imag) * turn
    height = np.asarray(form(z.astype(np.complex64), rng), np.float32)
    whole = (height > 0).astype(np.float32)
    if broken:
        reach = (z * snap).real + 0.04 * mottle(height.shape, unit / 5, rng)
        height = height * (reach < math.cos(math.pi * broken) * reach[height > 0].max())
    cover = (height > 0).astype(np.float32)
    height = blur(height + cover * 0.003 * mottle(height.shape, unit / 12, rng), 0.9)

    # Slopes and edges emit more electrons, more so towards the detector, and hollows trap them.
    down, across = (slope * unit for slope in np.gradient(height))
    down, across = down + math.tan(tilt) * lean.imag, across + math.tan(tilt) * lean.real
    secant = np.sqrt(1 + down**2 + across**2)
    facing = (across * math.cos(detector) + down * math.sin(detector)) / secant
    hollow = np.clip(height - blur(height, unit / 7), -0.15, 0.1)
    light = 0.42 + 0.5 * height + rng.uniform(0.2, 0.4) * (1 - 1 / secant) + rng.uniform(0.06, 0.18) * facing
    light = np.maximum(light + 1.6 * hollow, 0.05) * rng.uniform(0.8, 1.15) * cover
    size = (side // _FINE, side // _FINE)
    layers = (cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in (light, cover, whole))
    return Sprite(*(np.asarray(layer, np.float32) for layer in layers))


def draw_background(shape: tuple[int, int], pores: float, rng: Generator) -> Image:
    """Return a filter membrane, with `pores` dark, bright-lipped pores in every 10,000 pixels."""
    holes = np.zeros(shape, np.uint8)
    radius = rng.uniform(4, 8)
    for y, x in rng.integers(0, shape, (rng.poisson(pores * holes.size / 1e4), 2)).tolist():
        cv2.circle(holes, (x, y), round(radius * rng.uniform(0.8, 1.2)), (255,), -1, cv2.LINE_AA)
    dark = holes.astype(np.float32) / 255
    texture = 1 + 0.07 * mottle(shape, 3, rng) + 0.06 * mottle(shape, 14, rng) + 0.9 * blur(dark, 2)
    return np.asarray(rng.uniform(0.13, 0.24) * texture * (1 - 0.85 * dark))


def lay(scene: Image, sprite: Sprite, top: int, left: int, detector: float) -> None:
    """Lay a sprite, with its shadow, wholly within a scene."""
    side = len(sprite.cover)
    away = (round(0.025 * side * math.sin(detector)), round(0.025 * side * math.cos(detector)))
    shadow = blur(np.roll(sprite.cover, away, (0, 1)), 0.02 * side)
    window = scene[top : top + side, left : left + side]
    window[:] = window * (1 - 0.4 * shadow) * (1 - sprite.cover) + sprite.light


def photograph(scene: Image, uneven: float, rng: Generator) -> NDArray[np.uint8]:
    """Record a scene with uneven lighting, a beam of some width, shot noise and flickering scan lines."""
    lighting = np.exp(uneven * mottle(scene.shape, max(scene.shape), rng))
    signal = np.maximum(blur(scene, rng.uniform(0.5, 1.3)) * lighting * rng.uniform(0.85, 1.15), 0)
    signal += rng.uniform(0.025, 0.07) * np.sqrt(signal) * rng.standard_normal(scene.shape, np.float32)
    signal += rng.normal(0, 0.003, (len(scene), 1))
    return np.asarray(np.clip(255 * signal, 0, 255).round(), np.uint8)
