"""What a user could write without gpurqa: AccRQA for the series, Pillow and scikit-image for the images.

`python -m benchmarks.peers IMAGES.zip OUT.parquet` is the whole job, as a script.
"""

import io
import sys
import zipfile

import accrqa
import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from skimage import feature, measure

_EUCLIDEAN, _CPU = accrqa.accrqaDistance("euclidean"), accrqa.accrqaCompPlatform("cpu")
_TWO = np.array([2], np.intc)


def accrqa_measures(series: np.ndarray, m: int = 6, tau: int = 6, eps: float = 3.0) -> dict[str, float]:
    """AccRQA's eight measures of a closed series. Its `rr` and vertical lines count the main diagonal."""
    x = np.resize(series, len(series) + (m - 1) * tau)
    return accrqa_lines((x - x.mean()) / (x.std(ddof=1) or 1), m, tau, eps)


def accrqa_lines(x: np.ndarray, m: int, tau: int, eps: float) -> dict[str, float]:
    """The same of an open series, in its own units."""
    arguments = (x, np.array([tau], np.intc), np.array([m], np.intc), _TWO, np.array([eps]), _EUCLIDEAN)
    det, l_mean, l_max, entr, rr = accrqa.DET(*arguments, True, _CPU, False).ravel()
    lam, tt, v_max, *_ = accrqa.LAM(*arguments, True, _CPU, False).ravel()
    return {"rr": rr, "det": det, "l_mean": l_mean, "l_max": l_max, "entr": entr} | {
        "lam": lam,
        "tt": tt,
        "v_max": v_max,
    }


def segment(bright: np.ndarray) -> np.ndarray:
    """Threshold, close, and keep the largest piece with its holes filled."""
    closed = ndimage.binary_closing(np.pad(bright > 5, 1), np.ones((3, 3)))[1:-1, 1:-1]
    labels = measure.label(closed)
    return ndimage.binary_fill_holes(labels == np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1)


def features(bright: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """The eight standard features and AccRQA's eight."""
    [region] = measure.regionprops(mask.view(np.uint8), bright / 255)
    # At a level just under 1, marching squares passes through the centres of the boundary pixels.
    contour = max(measure.find_contours(np.pad(region.image, 1), 0.99, fully_connected="high"), key=len)
    points = contour.round() - 1
    steps = np.hypot(*np.diff(points, axis=0).T)
    outline = points[1:][steps > 0] if steps.any() else points[:1]
    series = np.hypot(*(outline - region.centroid_local).T)
    levels = np.where(region.image, bright[region.slice] >> 5, 8).astype(np.uint8)
    pairs = feature.graycomatrix(levels, [1], [0], levels=9)[:8, :8, 0, 0]
    pairs = pairs / max(pairs.sum(), 1)
    step = np.abs(np.subtract.outer(range(8), range(8)))
    return {
        "area": region.area,
        "boundary_length": len(outline),
        "compactness": 2 * np.sqrt(np.pi * region.area) / max(steps.sum(), 1),
        "eccentricity": region.eccentricity,
        "solidity": region.solidity,
        "hu1": region.moments_weighted_hu[0],
        "contrast": (pairs * step**2).sum(),
        "homogeneity": (pairs / (1 + step)).sum(),
    } | accrqa_measures(np.roll(series, -series.argmax()))


def extract(archive: str) -> pd.DataFrame:
    """Measure a zip of dark objects on white."""
    rows = []
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            if not member.is_dir():
                bright = 255 - np.asarray(Image.open(io.BytesIO(opened.read(member))).convert("L"))
                mask = segment(bright)
                rows.append({"id": member.filename} | (features(bright, mask) if mask.any() else {}))
    return pd.DataFrame(rows)


if __name__ == "__main__":
    extract(sys.argv[1]).to_parquet(sys.argv[2])
