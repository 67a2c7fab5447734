"""The MorphoCut pipeline that `benchmarks.frames` times. It runs in an environment that has MorphoCut.

MorphoCut's own VignettingCorrector and ExtractROI take seconds a frame, so this does without them: the
background is OpenCV's median of a shrunken frame, and a vignette is a plain slice. It removes neither streaks
nor dirt, and joins no pieces beyond closing gaps of a few pixels.
"""

import json
import sys
import time

import cv2
import numpy as np
import skimage.measure._regionprops  # noqa: F401 (MorphoCut uses it, and scikit-image no longer loads it)
from morphocut import Call, Pipeline
from morphocut.image import FindRegions, ThresholdConst
from morphocut.stream import Unpack

SHRINK, WINDOW, THRESHOLD, MIN_AREA, PADDING = 16, 21, 235, 50, 8


def flatten(frame):
    grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    small = cv2.medianBlur(cv2.resize(grey, None, fx=1 / SHRINK, fy=1 / SHRINK), WINDOW)
    light = cv2.resize(small, grey.shape[::-1])
    return ~cv2.subtract(grey, light) if small.mean() < 64 else cv2.divide(grey, light, scale=255)


def close(mask):
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)).view(bool)


def cut(region):
    return np.where(region.image, region.image_intensity, 255), region.centroid, region.bbox


def run(frames):
    found, start = [], time.process_time()
    with Pipeline() as pipeline:
        flat = Call(flatten, Unpack(list(frames)))
        mask = Call(close, ThresholdConst(Call(cv2.blur, flat, (3, 3)), THRESHOLD))
        vignette = Call(cut, FindRegions(mask, flat, min_area=MIN_AREA, padding=PADDING))
        Call(lambda each: found.append(each[1:]), vignette)
    pipeline.run()
    return len(found), time.process_time() - start


if __name__ == "__main__":
    cv2.setNumThreads(1)
    given = np.load(sys.argv[1])
    print(json.dumps(min(run(given) for _ in range(3))))
