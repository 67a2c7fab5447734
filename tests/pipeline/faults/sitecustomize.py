"""Faults for the processes of a run under test, which find this file on PYTHONPATH.

Images are known by their width. Each fault is armed by a file in the folder that FAULTS names.
"""

import itertools
import os
import signal
import time
from pathlib import Path

from gpurqa._core import gpu
from gpurqa.outline import segment
from gpurqa.sources import cutting

FAULTS = Path(os.environ["FAULTS"])
HELD, DEADLY, CUDA = 61, 62, 63

cutting.UNIT_OBJECTS = 10
find_shape, replace, renames = segment.find_shape, os.replace, itertools.count(1)


class FakeCudaError(RuntimeError):
    pass


def faulty_find_shape(pixels, *arguments):
    width = pixels.shape[1]
    if width == HELD and (FAULTS / "hold").exists():
        (FAULTS / f"held-{os.getpid()}").touch()
        while (FAULTS / "hold").exists():
            time.sleep(0.01)
    if width == DEADLY and (FAULTS / "deadly").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if width == CUDA and (FAULTS / "cuda").exists():
        # As on a real GPU, the error sticks to the process that met it.
        (FAULTS / "cuda").rename(FAULTS / f"spoilt-{os.getpid()}")
    if (FAULTS / f"spoilt-{os.getpid()}").exists() or (FAULTS / "broken-gpu").exists():
        raise FakeCudaError("an illegal memory access was encountered")
    return find_shape(pixels, *arguments)


def faulty_replace(source, target):
    if "out.parquet" in str(target) and (FAULTS / f"die-at-rename-{next(renames)}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)


segment.find_shape, os.replace = faulty_find_shape, faulty_replace
gpu.is_cuda_error = lambda error: isinstance(error, FakeCudaError)

from gpurqa.pipeline import dispatch  # noqa: E402 (it must see the faulty find_shape)

dispatch.SMALL = 0
