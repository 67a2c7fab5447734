"""Puts the simulated runtime under the real CuPy.

CuPy reaches CUDA and cuBLAS through the tables of C functions that `cuda.bindings` and `nvmath` export. Each
entry for which the runtime has a function is pointed at that function, before CuPy reads the tables.
"""

import ctypes
import math
import os
import traceback
from functools import cache
from pathlib import Path

import numpy as np

from tests.cuda.simulator import build
from tests.cuda.simulator.machine import Machine
from tests.cuda.simulator.ptx import translate

MACHINE = Machine.from_environment()

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


@cache
def runtime():
    """Load the runtime, and describe the machine to it."""
    library = ctypes.CDLL(str(build.runtime()))
    launches_left = ctypes.c_int64(-1 if MACHINE.fail_after is None else MACHINE.fail_after)
    for number in MACHINE.visible_devices():
        library.simulator_add_device(
            number, ctypes.c_size_t(MACHINE.memory), number in MACHINE.busy, launches_left
        )
    library.simulator_configure(MACHINE.early_uploads, MACHINE.dry)
    library.simulator_seed(ctypes.c_uint64(MACHINE.seed))
    library.simulator_load_ptx_with(_load_ptx)
    library.simulator_nanoseconds.restype = ctypes.c_uint64
    return library


def log_to(folder):
    """Log what this process's GPUs do in a folder, or nowhere."""
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
    runtime().simulator_log_to(bytes(Path(folder, f"{os.getpid()}.log")) if folder else None)


def before_cupy():
    from cuda.bindings import cydriver, cyruntime
    from nvmath.bindings import cycublas

    for table in cyruntime.__pyx_capi__, cydriver.__pyx_capi__, cycublas.__pyx_capi__:
        for name, capsule in table.items():
            # cuBLAS's header gives some of its functions this suffix.
            if function := getattr(runtime(), name, None) or getattr(runtime(), f"{name}_v2", None):
                table[name] = _new_capsule(function, _capsule_name(capsule), None)
    log_to(MACHINE.log)


def after_cupy(cupy):
    _replace_machine_code(cupy)
    if MACHINE.compile_error is not None:
        _spoil_sources(cupy.cuda.compiler)
    if MACHINE.sanitize:
        from tests.cuda.simulator.sanitized.modules import RawModule

        cupy.RawModule = RawModule
        cupy.cuda.set_allocator(None)  # Without the pool, ASan knows where each array ends.


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
def _load_ptx(ptx):
    try:
        return ctypes.CDLL(str(translate.library(ptx.decode())))._handle
    except Exception:  # An exception cannot pass through the runtime, which reports invalid PTX instead.
        traceback.print_exc()
        return None


def _spoil_sources(compiler):
    compile_module = compiler._compile_module_with_cache

    def spoilt(source, *arguments, **options):
        if MACHINE.compile_error in source:
            source += "\n#error the simulated machine cannot compile this\n"
        return compile_module(source, *arguments, **options)

    compiler._compile_module_with_cache = spoilt


def _replace_machine_code(cupy):
    """Thrust and cuSOLVER have no PTX to translate, so NumPy sorts and decomposes in their place."""

    def array_at(address, dtype, shape):
        runtime().simulator_finish()
        memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
        return np.frombuffer(memory, dtype).reshape(shape)

    def sort(dtype, values, _keys, shape, descending):
        assert not descending
        if not MACHINE.dry:
            array_at(values, dtype, shape).sort()

    def argsort(dtype, order, values, _keys, shape, descending):
        assert not descending
        array_at(order, np.int64, shape)[:] = array_at(values, dtype, shape).argsort(kind="stable")

    def svd(matrix, full_matrices=True):
        return tuple(map(cupy.asarray, np.linalg.svd(matrix.get(), full_matrices)))

    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort, cupy.linalg.svd = sort, argsort, svd
