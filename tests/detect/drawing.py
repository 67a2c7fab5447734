"""Fields drawn with OpenCV's own shapes, which owe nothing to the coccolith generator."""

import cv2
import numpy as np

GROUND = 50


def blank(height=400, width=400):
    return np.full((height, width), GROUND, np.uint8)


def ellipse(image, centre, axes, angle=0, ringed=False, grey=180):
    cv2.ellipse(image, centre, axes, angle, 0, 360, grey, -1, cv2.LINE_AA)
    if ringed:
        cv2.ellipse(image, centre, (axes[0] // 3, axes[1] // 3), angle, 0, 360, GROUND, -1, cv2.LINE_AA)
    return image


def polygon(image, centre, corners, angle=0, grey=180):
    points = complex(*centre) + np.array(corners) * np.exp(1j * np.radians(angle))
    fixed = np.rint(16 * np.column_stack([points.real, points.imag])).astype(np.int32)
    return cv2.fillPoly(image, [fixed], grey, cv2.LINE_AA, 4)


def bar(length, width, at=0):
    return [at + x * length / 2 + 1j * y * width / 2 for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def hammer(image, centre, angle=0, length=120):
    polygon(image, centre, bar(length, length / 11), angle)
    return polygon(image, centre, bar(length / 9, length / 2, 0.45 * length), angle)


def photograph(image, noise=5, seed=0):
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.8)
    return (blurred + np.random.default_rng(seed).normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8)


def three_objects():
    image = ellipse(blank(), (100, 80), (50, 38), 30, ringed=True)
    return photograph(hammer(ellipse(image, (290, 170), (42, 40), ringed=True), (140, 300), 20))


def with_data_bar(image, paper, ink, rows=90):
    strip = np.full((rows, image.shape[1]), paper, np.uint8)
    cv2.putText(strip, "O 10 kV", (10, 70), 0, 2.4, ink, 8, cv2.LINE_AA)
    return np.vstack([image, ellipse(strip, (350, 45), (30, 24), grey=ink)])


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return path
