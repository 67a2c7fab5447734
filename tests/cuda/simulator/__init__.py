"""GPUs on the host: the real CuPy, cuCIM and NVRTC, over a simulated CUDA runtime that runs their PTX.

It works in a subprocess, and in all the processes that this starts, such as Dask workers::

    done = simulator.python("-m", "gpurqa", "doctor", devices=2, log=folder)
    simulator.Counts.read(folder).launches_by_device

A test that uses it is marked `simulator`, which moves it from `make test` to `make test-cuda`.

machine.py    the options: devices, faults, and how work is run
startup/      waits for the import of CuPy, and then calls install.py
runtime/      CUDA's devices, memory, streams and launches, in C++
ptx/          PTX to C
sanitized/    in place of PTX, the source of our own kernels built with ASan and UBSan
counters.py   launches, waits, instructions and time
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

from tests.cuda.simulator import build
from tests.cuda.simulator.counters import Counts, counting
from tests.cuda.simulator.machine import CACHE, ROOT, Machine

__all__ = ["ROOT", "Counts", "Machine", "counting", "environment", "printed", "python", "require"]

_ASAN_OPTIONS = (
    "detect_leaks=0:detect_stack_use_after_return=0:alloc_dealloc_mismatch=0:"
    "allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16"
)


def environment(*, home=None, variables=None, **machine):
    """Return the environment of a subprocess on a simulated machine.

    Parameters
    ----------
    home : path
        The home folder. CuPy then keeps its cache there, and not in the simulator's.
    variables : dict
        Further variables, such as `CUDA_VISIBLE_DEVICES`.
    **machine
        The fields of `Machine`.
    """
    require(sys.platform == "linux" and shutil.which("g++"), "the simulator needs Linux and g++")
    require(
        find_spec("cupy"), "the simulator needs CuPy: mark the test `simulator`, and run `make test-cuda`"
    )
    described = Machine(**machine)
    settings = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    settings |= described.to_environment()
    paths = [Path(__file__).with_name("startup"), ROOT, *filter(None, [os.environ.get("PYTHONPATH")])]
    settings["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    settings["CUPY_COMPILE_WITH_PTX"] = "1"
    settings["CUPY_ACCELERATORS"] = ""  # CUB is shipped as machine code.
    settings["CUPY_CACHE_DIR"] = str(CACHE / "cupy")
    if home is not None:
        settings["HOME"] = str(home)
        del settings["CUPY_CACHE_DIR"]
    if described.sanitize:
        # ASan looks for the C++ runtime as it starts, and Python itself does not load one.
        settings["LD_PRELOAD"] = f"{_compilers_library('libasan.so')} {_compilers_library('libstdc++.so')}"
        settings["ASAN_OPTIONS"] = _ASAN_OPTIONS
        # ASan's `dlopen` loses the search path by which NVRTC finds its other half.
        settings["LD_LIBRARY_PATH"] = str(build.toolkit() / "lib")
    return settings | (variables or {})


def python(*arguments, **options):
    """Run Python with these arguments and the options of `environment`, and return the finished process."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(**options), cwd=ROOT, capture_output=True, text=True)


def printed(code, **options):
    """Run some indented code, which must succeed, and return the lines that it prints."""
    done = python("-c", dedent(code), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def require(present, reason):
    """Skip the calling test if a tool is absent, unless `make test-cuda` has said that all must be there."""
    if not present:
        import pytest

        (pytest.fail if os.environ.get("SIMULATOR_REQUIRED") else pytest.skip)(reason)


@cache
def _compilers_library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
