"""The MorphoCut pipelines that `benchmarks.frames` times. They run in an environment that has MorphoCut.

Both divide by a background, smooth, threshold, close small gaps, and cut out what FindRegions finds.
The plain one uses NumPy and SciPy, as MorphoCut does, and one background for a whole sequence. The tuned one
hands all that it can to OpenCV. Neither removes streaks from a single frame or joins pieces. Neither uses
VignettingCorrector or ExtractROI, which would be far slower: the latter converts the frame for every object.
"""

import json
import sys
import time
from functools import partial

import cv2
import numpy as np
import skimage.measure._regionprops  # noqa: F401 (MorphoCut uses it, and scikit-image no longer loads it)
from morphocut import Call, Pipeline
from morphocut.image import FindRegions, ThresholdConst
from morphocut.stream import Unpack
from scipy import ndimage

SHRINK, WINDOW, THRESHOLD, MIN_AREA, PADDING = 16, 21, 235, 50, 8


def plain_grey(frame):
    return frame.astype(np.float32) if frame.ndim == 2 else frame @ np.float32([0.299, 0.587, 0.114])


def plain_steps(frames):
    if len(frames) > 1:
        light = np.median([plain_grey(frame) for frame in frames[:5]], axis=0)
    else:
        grey = plain_grey(frames[0])
        small = ndimage.median_filter(grey[:: 2 * SHRINK, :: 2 * SHRINK], WINDOW // 2)
        light = ndimage.zoom(small, np.divide(grey.shape, small.shape), order=1)
    is_dark, gain = light.mean() < 64, 255 / np.maximum(light, 1)

    def flatten(frame):
        return 255 - (plain_grey(frame) - light) if is_dark else plain_grey(frame) * gain

    return flatten, partial(ndimage.uniform_filter, size=3), partial(ndimage.binary_closing, iterations=2)


def tuned_steps(frames):
    def flatten(frame):
        grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        small = cv2.medianBlur(cv2.resize(grey, None, fx=1 / SHRINK, fy=1 / SHRINK), WINDOW)
        light = cv2.resize(small, grey.shape[::-1])
        return ~cv2.subtract(grey, light) if small.mean() < 64 else cv2.divide(grey, light, scale=255)

    def close(mask):
        return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)).view(bool)

    return flatten, partial(cv2.blur, ksize=(3, 3)), close


def cut(region):
    return np.where(region.image, region.image_intensity, 255), region.centroid, region.bbox


def run(steps, frames):
    """Give the CPU seconds that a pipeline takes, and the objects that it finds."""
    found, start = [], time.process_time()
    flatten, smooth, close = steps(frames)
    with Pipeline() as pipeline:
        flat = Call(flatten, Unpack(list(frames)))
        mask = Call(close, ThresholdConst(Call(smooth, flat), THRESHOLD))
        vignette = Call(cut, FindRegions(mask, flat, min_area=MIN_AREA, padding=PADDING))
        Call(lambda each: found.append(each[1:]), vignette)
    pipeline.run()
    return time.process_time() - start, len(found)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    given = np.load(sys.argv[1])
    print(json.dumps([min(run(steps, given) for _ in range(5)) for steps in (plain_steps, tuned_steps)]))
