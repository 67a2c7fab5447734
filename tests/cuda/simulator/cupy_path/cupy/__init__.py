"""A strict stand-in for CuPy, over NumPy. What passes here should pass there.

`signatures.txt` lists the functions that exist, with the parameters that they take in CuPy 14.
"""

import numpy as _np

from cupy import cuda, linalg
from cupy._arrays import SIGNATURES as _SIGNATURES
from cupy._arrays import Ufunc as _Ufunc
from cupy._arrays import function as _function
from cupy._arrays import ndarray
from cupy._kernels import RawModule
from cupy.cuda import pool as _pool

_SHARED = """bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp float16 float32 float64 complex64
complex128 integer floating dtype finfo iinfo isdtype issubdtype inf nan pi e newaxis"""

__all__ = ["RawModule", "cuda", "linalg", "ndarray", "result_type", *_SHARED.split()]
__all__ += [name for name in _SIGNATURES if "." not in name and hasattr(_np, name)]
__version__ = "14.0.0+simulated"


def __getattr__(name):
    if name in _SHARED.split():
        return getattr(_np, name)
    if name not in _SIGNATURES:
        raise AttributeError(
            f"module 'cupy' has no attribute {name!r} (if it does, add it to signatures.txt)"
        )
    found = getattr(_np, name)
    globals()[name] = _Ufunc(found) if isinstance(found, _np.ufunc) else _function(name, found)
    return globals()[name]


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else _np.asarray(a)


def result_type(*arrays_and_dtypes):
    return _np.result_type(*(each.dtype if isinstance(each, ndarray) else each for each in arrays_and_dtypes))


def get_default_memory_pool():
    return _pool
