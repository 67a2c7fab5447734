"""A drawn copepod on a dark field. `python -m tests.report.copepod` makes docs/method.png of it."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

import gpurqa
from gpurqa.report.figures import image_bytes


def draw_copepod(side=220):
    """Draw it large, as grey levels, then turn, shrink and tint it."""
    body = np.zeros((1000, 1000), np.uint8)

    def stroke(points, first, last, level):
        t = np.linspace(0, 1, 200)[:, None]
        start, bend, end = np.array(points)
        curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
        for centre, radius in zip(curve.astype(int), np.linspace(first, last, 200), strict=True):
            cv2.circle(body, centre.tolist(), int(radius), level, -1)

    for way in (-1, 1):
        stroke([(500, 235), (500 + 300 * way, 150), (500 + 400 * way, 400)], 19, 8, 170)
        stroke([(500, 320), (500 + 150 * way, 300), (500 + 175 * way, 385)], 16, 8, 150)
        stroke([(500, 760), (500 + 25 * way, 820), (500 + 75 * way, 890)], 17, 8, 150)
    stroke([(500, 560), (500, 660), (500, 770)], 44, 26, 175)
    cv2.ellipse(body, (500, 400), (105, 215), 0, 0, 360, 140, -1)
    cv2.ellipse(body, (500, 400), (100, 210), 0, 0, 360, 205, 10)
    for row in (380, 440, 495, 545):
        reach = int(100 * np.sqrt(1 - ((row - 400) / 210) ** 2))
        cv2.ellipse(body, (500, row), (reach, 18), 0, 0, 180, 200, 6)
    cv2.ellipse(body, (500, 410), (26, 120), 0, 0, 360, 235, -1)
    cv2.circle(body, (500, 228), 14, 255, -1)
    turned = cv2.warpAffine(body, cv2.getRotationMatrix2D((500, 500), 24, 1.05), (1000, 1000))
    grey = cv2.resize(cv2.GaussianBlur(turned, (0, 0), 2), (side, side), interpolation=cv2.INTER_AREA)
    return (grey[..., None] * (0.85, 0.95, 1.0)).astype(np.uint8)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        Image.fromarray(draw_copepod()).save(image := Path(folder) / "drawn-copepod.png")
        picture = Image.open(io.BytesIO(image_bytes(gpurqa.inspect(image))))
    picture.convert("RGB").quantize(256, dither=Image.Dither.NONE).save("docs/method.png", optimize=True)
