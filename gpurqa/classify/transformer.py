"""The features as a scikit-learn transformer."""

import os
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa._core.outputs import PathLike
from gpurqa.classify.data import feature_matrix
from gpurqa.features import catalogue
from gpurqa.outline import Background
from gpurqa.pipeline import extract_to
from gpurqa.recurrence import Parameters
from gpurqa.sources import Image, existing_path, read_image

CHUNK = 512
"""The most image files held in memory at once."""


class FeatureExtractor(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn images into features, as a step of a scikit-learn pipeline. It learns nothing.

    Parameters
    ----------
    features, background, threshold, footer, bit_depth, backend
    m, tau, eps, rate, theiler, lmin, vmin, zscore, circular, norm
        As for `extract`.
    errors : {"raise", "nan"}
        Whether an image that cannot be measured is an error, or a row of NaN for an imputer to fill.

    Examples
    --------
    >>> image = np.zeros((40, 60), np.uint8)
    >>> image[10:30, 10:50] = 255
    >>> FeatureExtractor(features="paper").fit_transform([image, image.T]).shape
    (2, 25)
    """

    def __init__(
        self,
        features: str | Sequence[str] | None = None,
        *,
        background: Background = "auto",
        threshold: float | None = None,
        footer: int | None = None,
        bit_depth: int | None = None,
        m: int = Parameters.m,
        tau: int = Parameters.tau,
        eps: float = Parameters.eps,
        rate: float | None = None,
        theiler: int = Parameters.theiler,
        lmin: int = Parameters.lmin,
        vmin: int = Parameters.vmin,
        zscore: bool = Parameters.zscore,
        circular: bool = Parameters.circular,
        norm: str = Parameters.norm,
        backend: str = "auto",
        errors: str = "raise",
    ) -> None:
        self.features, self.backend, self.errors = features, backend, errors
        self.background, self.threshold, self.footer, self.bit_depth = (
            background,
            threshold,
            footer,
            bit_depth,
        )
        self.m, self.tau, self.eps, self.rate, self.norm = m, tau, eps, rate, norm
        self.theiler, self.lmin, self.vmin = theiler, lmin, vmin
        self.zscore, self.circular = zscore, circular

    def fit(self, X: object, y: object = None) -> Self:
        """Do nothing: an image's features depend on no other image."""
        return self

    def transform(self, X: Iterable[Pixels | PathLike]) -> NDArray[np.float64]:
        """Give a row of features for each image array or image file in `X`, in the same order."""
        options = self.get_params()
        if options.pop("errors") not in ("raise", "nan"):
            raise GpurqaError(f"errors={self.errors!r} must be 'raise' or 'nan'")
        if isinstance(X, str | os.PathLike) or getattr(X, "ndim", 1) == 2:
            raise GpurqaError("X must be a sequence of images or of image files, one for each row")
        columns = self.get_feature_names_out().tolist()
        blocks = [np.empty((0, len(columns)))]
        numbered = enumerate(X)
        while chunk := list(islice(numbered, CHUNK)):
            images = [self._load(image) for _, image in chunk]
            table = extract_to(images, None, workers=1, **options).table
            if table.record and table.record.bit_depth and not self.bit_depth:
                raise GpurqaError("the images have more than 8 bits, so give the camera's `bit_depth=`")
            [rows] = table.chunks(["status", *columns])
            for (number, image), status in zip(chunk, rows["status"].to_pylist(), strict=True):
                if status != Status.OK and self.errors == "raise":
                    raise _failure(image if isinstance(image, str | os.PathLike) else number, status)
            blocks.append(feature_matrix(rows, columns))
        return np.concatenate(blocks)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the columns that `transform` gives."""
        return np.array(catalogue.columns(catalogue.resolve(self.features)), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def _load(self, image: Pixels | PathLike) -> Pixels | Image:
        if not isinstance(image, str | os.PathLike):
            return image
        path: Path = existing_path(image)
        if path.is_dir():
            raise GpurqaError(f"{image} is a folder; give one image file for each row, or use extract")
        try:
            return read_image(path.read_bytes())
        except Unmeasurable as fault:
            if self.errors == "raise":
                raise _failure(image, fault.reason) from None
            return np.zeros((1, 1), np.uint8)  # blank, so its row is NaN


def _failure(image: object, why: str) -> GpurqaError:
    return GpurqaError(f"image {image} cannot be measured ({why}); leave it out, or set `errors='nan'`")
