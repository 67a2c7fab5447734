"""A `RawModule` that g++ builds, and whose launches are checked against each kernel's parameters.

The real CuPy loads the result and launches it, so it goes through the same streams as CuPy's own kernels.
"""

import ctypes
import re
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np

from tests.cuda.simulator import build

HERE = Path(__file__).parent
SANITIZERS = (
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-fsanitize-sections=shared_memory",
)

_KERNEL_NAME = re.compile(r"__global__ void (?:__launch_bounds__\(.*?\))?\s*(\w+)\(")
_ParameterNote = ctypes.CFUNCTYPE(None, ctypes.c_char, ctypes.c_bool)
_RealRawModule = cupy.RawModule


class Parameter(NamedTuple):
    dtype: np.dtype
    is_pointer: bool


class RawModule:
    def __init__(self, *, code, options=()):
        exports = "".join(f"\nEXPORT({name})" for name in _KERNEL_NAME.findall(code))
        definitions = [option for option in options if option.startswith("-D")]
        headers = ["-include", HERE / "device.h", "-include", HERE / "export.h"]
        command = ["g++", "-std=c++20", "-O2", "-g1", *SANITIZERS, *definitions, *headers]
        self._path = str(build.kernels(command, code + exports, ".cpp"))

    def get_function(self, name):
        kernel = _RealRawModule(path=self._path).get_function(name)
        parameters = []

        def note(code, is_pointer):
            parameters.append(Parameter(np.dtype(code.decode()), is_pointer))

        ctypes.CDLL(self._path)[f"parameters_of_{name}"](_ParameterNote(note))
        return CheckedKernel(kernel, parameters)


class CheckedKernel:
    """Refuses the arguments that CuPy would pass on, and a GPU would then misread."""

    def __init__(self, kernel, parameters):
        self._kernel, self._parameters = kernel, parameters
        self.name = kernel.name

    def __call__(self, grid, block, arguments):
        if len(arguments) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, not {len(arguments)}")
        for place, (argument, parameter) in enumerate(zip(arguments, self._parameters, strict=True)):
            where = f"argument {place} of {self.name}"
            if not isinstance(argument, cupy.ndarray if parameter.is_pointer else np.generic):
                raise TypeError(
                    f"{where} must be a {'CuPy array' if parameter.is_pointer else 'NumPy scalar'}"
                )
            if argument.dtype != parameter.dtype:
                raise TypeError(f"{where} must be {parameter.dtype}, not {argument.dtype}")
            if not argument.flags.c_contiguous:
                raise TypeError(f"{where} must be contiguous")
        self._kernel(grid, block, arguments)
