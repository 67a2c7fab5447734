"""Builds the CUDA files of this folder, after the few definitions that they take from Python."""

from collections.abc import Callable
from functools import cache
from inspect import signature, unwrap
from pathlib import Path

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpurqa._core import gpu
from gpurqa._core.arrays import Array
from gpurqa.recurrence import formulas
from gpurqa.recurrence.parameters import MAX_MAGNITUDE
from gpurqa.recurrence.tallies import SUM_NAMES

FOLDER = Path(__file__).parent

_OPERATIONS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "greater": "({} > {})",
    "maximum": "fmax({}, {})",
}


def launch(name: str, threads: int, *arguments: Array | int) -> None:
    """Launch a kernel on the current GPU. CuPy compiles them all on first use, and keeps them on disk."""
    gpu.launch(_kernel(name), threads, *arguments)


def source() -> str:
    """Join the definitions, the header and the kernels. CuPy caches by this text, so it notices an edit."""
    definitions = [
        f"struct Sums {{ long long {', '.join(SUM_NAMES)}; }};",
        f"constexpr double MAX_MAGNITUDE = {MAX_MAGNITUDE};",
        f"constexpr int LOG_TABLE_SIZE = {formulas.LOG_TABLE_SIZE}, LOG_DIVISOR = {formulas.LOG_DIVISOR};",
        _as_cuda(formulas.entropy_term),
        _as_cuda(formulas.clustering_term),
        _as_cuda(formulas.log_of_ratio),
    ]
    files = [FOLDER / "common.cuh", *sorted(FOLDER.glob("*.cu"))]
    texts = [f'#line 1 "{file.name}"\n{file.read_text(encoding="utf-8")}' for file in files]
    return "\n".join(definitions + texts)


@cache
def _kernel(name: str) -> Callable[..., None]:
    kernel: Callable[..., None] = gpu.load().RawModule(code=source(), options=gpu.OPTIONS).get_function(name)
    return kernel


class _Expression(NDArrayOperatorsMixin):
    """CUDA text for a float64. NumPy's arithmetic on it gives the text of the same arithmetic."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Array, **__: object) -> "_Expression":
        texts = [each.text if isinstance(each, _Expression) else repr(float(each)) for each in operands]
        return _Expression(_OPERATIONS[ufunc.__name__].format(*texts))


def _as_cuda(formula: Callable[..., Array]) -> str:
    """Write a Python function as a CUDA function of the same name, so that its formula exists only once."""
    formula = unwrap(formula)  # from Numba
    names = signature(formula).parameters
    parameters = ", ".join(f"double {name}" for name in names)
    result = formula(*map(_Expression, names))
    return f"__device__ inline double {formula.__name__}({parameters}) {{ return {result.text}; }}"
