"""Generated pictures with known objects."""

import cv2
import numpy as np


def copepod(height=120, width=160):
    """A mask of a body with two one-pixel antennae."""
    mask = np.zeros((height, width), np.uint8)
    cv2.ellipse(mask, (80, 55), (26, 12), 20, 0, 360, 1, -1)
    for tip in ((40, 15), (30, 80)):
        cv2.line(mask, (57, 47), tip, 1)
    return mask.astype(bool)


def photograph(mask, ground, tone, noise=0.0, seed=0):
    """An 8-bit picture of a mask, with a little texture in the object so that it is never two-valued."""
    rng = np.random.default_rng(seed)
    texture = rng.uniform(0.85, 1, mask.shape)
    image = ground + (tone - ground) * texture * mask + rng.normal(0, noise, mask.shape)
    return np.rint(image).clip(0, 255).astype(np.uint8)


def draw_scale(image, x, y, ink, length=50, thickness=2, text="1 mm", smooth=False, size=0.4):
    """Draw a bar whose top left is (x, y), with text above it."""
    image[y : y + thickness, x : x + length] = ink
    letters = np.zeros(image.shape[:2], np.uint8)
    cv2.putText(letters, text, (x, y - 5), cv2.FONT_HERSHEY_SIMPLEX, size, 255, 1, cv2.LINE_AA)
    cover = letters / 255 if smooth else letters > 110
    image[:] = np.rint(image + cover * (ink - image.astype(float)))
    return image


def with_footer(image, rows=31, ground=255, ink=0, **scale):
    footer = draw_scale(np.full((rows, image.shape[1]), ground, np.uint8), 9, rows - 5, ink, **scale)
    return np.vstack([image, footer])


def jpeg(image, quality):
    return cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE
    )


def overlap(found, truth):
    """Intersection over union, with a frame that has lost its footer padded out again."""
    rows = max(len(found), len(truth))
    found, truth = (np.pad(each, ((0, rows - len(each)), (0, 0))) for each in (found, truth))
    return (found & truth).sum() / (found | truth).sum()
