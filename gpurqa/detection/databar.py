"""The strip of settings and scale that a microscope prints across the foot of a picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TOLERANCE = 2 / 255  # of the picture's range, for the errors of JPEG
_PAPER_SHARE = 0.3  # even a row of dense text has more paper than this, and a row of the scene has less


def scene_rows(grey: NDArray[Any]) -> int:
    """Count the rows above the data bar: paper of one flat grey that starts abruptly, or below a rule."""
    height = len(grey)
    if height < 24:
        return height
    thinned = grey[:, :: max(1, grey.shape[1] // 512)].astype(np.float32)
    tolerance = _TOLERANCE * np.ptp(thinned)
    paper = np.median(thinned[-max(8, height // 40) :])
    shares = (abs(thinned - paper) <= tolerance).mean(axis=1)
    tops = np.arange(height - height // 3, height - 6)
    below = np.cumsum(shares[::-1])[::-1][tops] / (height - tops)

    top = int(tops[((below - _PAPER_SHARE) * (height - tops)).argmax()])
    is_abrupt = np.median(abs(thinned[top - 3] - thinned[top + 1])) > 2.5 * tolerance
    if not (is_abrupt and shares[top:].mean() > 0.5 and np.median(shares[:top]) < _PAPER_SHARE):
        top = height

    scene = np.median(thinned[: tops[0]])
    spread = np.median(abs(thinned[: tops[0]] - scene))
    levels = np.median(thinned[tops], axis=1)
    is_flat = (abs(thinned[tops] - levels[:, None]) <= 4 * tolerance).mean(axis=1) > 0.9
    is_rule = is_flat & (abs(levels - scene) > 5 * spread + 8 * tolerance) & (below > 0.5)
    is_rule &= abs(levels - np.median(thinned[tops - 4], axis=1)) > 8 * tolerance
    return int(tops[is_rule].min(initial=top))
