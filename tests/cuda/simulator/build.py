"""Builds the runtime and the kernels as shared libraries, once for all processes."""

import fcntl
import hashlib
import os
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

from tests.cuda.simulator.machine import CACHE

HERE = Path(__file__).parent


def toolkit():
    """Return the folder of the CUDA toolkit that pip installed."""
    return metadata.distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13")


@cache
def runtime():
    """Return the library that stands in for CUDA's runtime and driver, and for cuBLAS."""
    headers = toolkit() / "include"
    # Fibres jump between stacks, which the processor's guard on return addresses would forbid.
    command = ["g++", "-std=c++20", "-O2", "-fcf-protection=none", "-Wl,-Bsymbolic", "-isystem", headers]
    text = "".join(f'#include "{file}"\n' for file in sorted(HERE.glob("runtime/*.cpp")))
    return _library(command, text, ".cpp")


def kernels(command, text, suffix):
    """Return a library of kernels. A GPU never fuses what PTX keeps apart, so neither may the compiler."""
    return _library([*command, "-ffp-contract=off"], text, suffix, runtime())


def _library(command, text, suffix, *linked):
    key = hashlib.sha256(repr([command, text, _native_sources()]).encode()).hexdigest()[:24]
    library = CACHE / "libraries" / f"{key}.so"
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            source, unfinished = library.with_suffix(suffix), library.with_suffix(".partial")
            source.write_text(text)
            done = subprocess.run(
                [*command, "-shared", "-fPIC", source, *linked, "-lm", "-o", unfinished],
                env=os.environ | {"LD_PRELOAD": ""},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise RuntimeError(f"{source} does not compile:\n{done.stderr}")
            unfinished.rename(library)
    return library


@cache
def _native_sources():
    files = sorted([*HERE.rglob("*.h"), *HERE.rglob("*.cpp")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
