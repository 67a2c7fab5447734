"""What else a real micrograph shows: the filter, the lettering, and the marks of the microscope."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from gpurqa.synthetic.coccolith_scene import Image, blur, mottle

_FINE = 3
"""Samples for each pixel's side, so that small pores are round."""
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", "cmss10")
_WORDS = ("10 µm", "5.0µm", "20 kV", "x8,000", "SE 06", "200 nm", "WD 9.0", "1000", *"ABCDGOOQ00689abdeoo")


def draw_substrate(side: int, rng: Generator) -> Image:
    """Draw a square of a track-etched filter, a lumpy film, a spongy membrane or a plain stub."""
    shape = (side, side)
    texture = 1 + rng.uniform(0, 0.1) ** 1.3 * mottle(shape, rng.uniform(1.5, 12), rng)
    choice = rng.random()
    if choice < 0.68:
        texture = texture * _pores(side, rng)
    elif choice < 0.74:
        texture += 0.25 * mottle(shape, rng.uniform(5, 20), rng)
    elif choice < 0.9:
        for grain in rng.uniform(4, 26, 2):
            holes = mottle(shape, grain, rng) + 0.3 * mottle(shape, grain / 2, rng) > rng.uniform(0.3, 1.2)
            hollow = blur(holes.astype(np.float32), 0.7)
            texture *= (1 + rng.uniform(0, 1) * blur(hollow, 1.5)) * (1 - rng.uniform(0.4, 0.9) * hollow)
    return np.asarray(rng.uniform(0.05, 0.42) * texture, np.float32)


def _pores(side: int, rng: Generator) -> Image:
    """Give the shading of round pores, whose lips may glow and whose walls may be as bright as the filter."""
    radius = float(np.exp(rng.uniform(np.log(1.5), np.log(14))) if rng.random() < 0.5 else rng.uniform(3, 8))
    count = rng.poisson(rng.uniform(0.02, 0.13) * side**2 / (np.pi * radius**2))
    holes, floors = np.zeros((2, _FINE * side, _FINE * side), np.uint8)
    palest = rng.choice([110, 255, 255])
    for x, y, size, grey, wall in rng.random((count, 5)).tolist():
        centre = np.rint(_FINE * side * np.array([x, y])).astype(int)
        size = round(_FINE * radius * (0.85 + 0.3 * size))
        cv2.circle(holes, centre.tolist(), size, (255,), -1)
        cv2.circle(floors, centre.tolist(), size, (int(grey**0.7 * palest),), -1)
        if wall < 0.4:  # a slanting pore shows its wall on one side, and darkness on the other
            aside = centre + rng.integers(-(size // 3), size // 3 + 1, 2)
            cv2.circle(floors, aside.tolist(), 2 * size // 3, (int(400 * wall),), -1)
    hollow, floor = (
        cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        for layer in (holes, floors)
    )
    lips = sum(
        blur(hollow, max(0.6, radius * rng.uniform(*widths))) * rng.uniform(0.2, 1.4) ** 2
        for widths in ((0.1, 0.35), (0.35, 0.9))
    )
    lips *= 1 + 0.25 * mottle(hollow.shape, 2 * radius, rng)
    floor *= 1 + rng.uniform(0, 1.5) * (blur(hollow, max(0.5, radius / 5)) - 0.8)
    return np.asarray((1 + lips) * (1 - hollow) + floor, np.float32)


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)


def add_lettering(image: NDArray[np.uint8], rng: Generator) -> NDArray[np.bool_]:
    """Print a word or a scale bar on a picture, at times in a box. Give the pixels that it covers."""
    layer = Pillow.new("LA", image.shape[::-1])
    pen = ImageDraw.Draw(layer)
    x, y = (rng.uniform(0, 0.85, 2) * layer.size).tolist()
    size = int(4 * rng.integers(3, 14))
    ink = (255, 255) if rng.random() < 0.8 else (0, 255)
    if rng.random() < 0.12:
        pen.rectangle((x - 6, y - 8, x + 1.5 * size, y + size), (255 - ink[0], 255))
    if rng.random() < 0.7:
        pen.text((x, y), str(rng.choice(_WORDS)), ink, _font(str(rng.choice(_FONTS)), size))
    else:
        thickness, tick = int(rng.integers(1, 5)), size * rng.uniform(0, 0.3)
        pen.line((x, y, x + size, y), ink, thickness)
        for end in (x, x + size):
            pen.line((end, y - tick, end, y + tick), ink, thickness)
    grey, opacity = np.moveaxis(np.asarray(layer, np.float32), 2, 0)
    image[:] = image + (grey - image) * opacity / 255
    return np.asarray(opacity > 127)


def record(scene: Image, rng: Generator) -> NDArray[np.uint8]:
    """Record a scene with any contrast, focus and noise, from a crisp scan to a print that was sharpened."""
    signal = scene * np.exp(rng.uniform(0, 0.25) * mottle(scene.shape, rng.uniform(60, 250), rng))
    signal = blur(np.maximum(signal, 0) ** rng.uniform(0.7, 1.5), 0.3 + 0.9 * rng.random() ** 3)
    noise = rng.standard_normal(scene.shape, np.float32)
    signal += 0.07 * rng.random() ** 3 * blur(noise, rng.uniform(0.2, 0.8))
    if rng.random() < 0.25:
        signal += rng.uniform(0, 1) * (signal - blur(signal, rng.uniform(1, 3)))
    return np.asarray(np.clip(255 * rng.uniform(0.7, 1.5) * signal, 0, 255), np.uint8)
