"""A GPU on the host, for tests: a strict stand-in for CuPy whose kernels g++ builds and fibres run.

It works in a subprocess, since the sanitizers must load first and `cupy` must not leak into other tests::

    subprocess.run([sys.executable, "-m", "gpurqa", "doctor"], env=simulator.environment())
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def environment(*, cucim=True, sanitize=True, devices=1, memory=1 << 30):
    """Return the environment of a subprocess in which the `cuda` back end runs on the host.

    The calling test is skipped where there is no g++, except in CI.

    Parameters
    ----------
    cucim : bool
        Whether a stand-in for cuCIM can be imported.
    sanitize : bool
        Whether kernels run under ASan and UBSan, which slow all of Python down.
    devices : int
        The number of GPUs, before `CUDA_VISIBLE_DEVICES`.
    memory : int
        The bytes that arrays may take on a GPU.
    """
    require(sys.platform == "linux" and shutil.which("g++"), "the CUDA simulator needs Linux and g++")
    paths = [HERE / "cupy_path", *([HERE / "cucim_path"] if cucim else []), ROOT]
    settings = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    settings["SIMULATED_DEVICES"], settings["SIMULATED_MEMORY"] = str(devices), str(memory)
    settings["SIMULATED_BUILDS"] = str(ROOT / ".pytest_cache" / "simulator")
    if sanitize:
        # ASan looks for the C++ runtime as it starts, and Python itself does not load one.
        settings["LD_PRELOAD"] = f"{_library('libasan.so')} {_library('libstdc++.so')}"
        settings["ASAN_OPTIONS"] = (
            "detect_leaks=0:detect_stack_use_after_return=0:alloc_dealloc_mismatch=0:"
            "allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=16"
        )
    return settings


def python(*arguments, **options):
    """Run Python with these arguments in the simulator, and return the finished process with its text."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(**options), cwd=ROOT, capture_output=True, text=True)


def require(present, reason):
    """Skip the calling test if a tool is absent, but fail it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@cache
def _library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
