"""The part of `cupy.linalg` that scikit-learn's LDA needs."""

import numpy as np

from cupy._arrays import unwrap, wrap

__all__ = ["lstsq", "svd"]


def svd(a, full_matrices=True, compute_uv=True):
    result = np.linalg.svd(unwrap(a), full_matrices, compute_uv)
    return wrap(tuple(result) if compute_uv else result)


def lstsq(a, b, rcond=None):
    return wrap(np.linalg.lstsq(unwrap(a), unwrap(b), rcond))
