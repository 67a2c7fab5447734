"""Faults for the processes of a run under test, which find this file on PYTHONPATH.

Images are known by their width. Each fault is armed by a file in the folder that FAULTS names.
"""

import itertools
import os
import signal
import time
from pathlib import Path

from gpurqa.pipeline import measure
from gpurqa.sources import shards

FAULTS = Path(os.environ["FAULTS"])
HELD, DEADLY = 61, 62

shards.SHARD_OBJECTS = 10
find_shape, replace, renames = measure.find_shape, os.replace, itertools.count(1)


def faulty_find_shape(pixels, *arguments):
    width = pixels.shape[1]
    if width == HELD and (FAULTS / "hold").exists():
        (FAULTS / f"held-{os.getpid()}").touch()
        while (FAULTS / "hold").exists():
            time.sleep(0.01)
    if width == DEADLY and (FAULTS / "deadly").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return find_shape(pixels, *arguments)


def faulty_replace(source, target):
    if "out.parquet" in str(target) and (FAULTS / f"die-at-rename-{next(renames)}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)


measure.find_shape, os.replace = faulty_find_shape, faulty_replace
