"""Trying a stage on the GPU against the CPU, and remembering the result for this machine."""

import json
import os
import platform
import sys
import timeit
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import locket
import numpy as np

from gpurqa._core import gpu
from gpurqa._core.arrays import Floats
from gpurqa._core.outputs import MADE_BY
from gpurqa._core.threads import one_thread

REPEATS = 2
"""Timed runs on each back end, after the one that compiles and gives the values."""
REHEARSAL = 64
"""A trial starts with a batch this many times smaller."""
HOPELESS_RATIO, HOPELESS_SECONDS = 5, 0.05
"""It ends there if the GPU takes this many times as long as one core, and longer than launches explain."""


@dataclass(frozen=True)
class Stage:
    """A part of a job that either the CPU or a GPU can do."""

    name: str
    example: Callable[[int], Callable[[Literal["cuda", "cpu"]], Floats]]
    """Prepares so many typical objects, and gives the function that does them on a back end."""
    size: int
    """The objects of a typical batch."""
    tolerance: float = 0
    """How far the GPU's values may lie from the CPU's. Features allow nothing, except `deep`."""
    max_threads: int = sys.maxsize
    """The most threads that the CPU's version uses."""


class Trial(NamedTuple):
    """How a stage's example went."""

    values_match: bool
    cpu_seconds: float
    """On one core."""
    gpu_seconds: float
    """With all that the host does for it."""


def trial_of(stage: Stage, afresh: bool = False) -> Trial:
    """Give the trial that is remembered for this machine, card and versions, or else run it."""
    key = "\n".join([stage.name, platform.node(), gpu.identity(), MADE_BY])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    path = cache / "gpurqa" / f"trial-{zlib.crc32(key.encode()):08x}.json"
    with ExitStack() as stack:
        # Workers wait for the one that came first. With a read-only home, each job has a trial of its own.
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locket.lock_file(str(path.with_suffix(".lock"))))
        with suppress(OSError, ValueError, TypeError):
            if not afresh:
                return Trial(**json.loads(path.read_bytes()))
        trial = _run_trial(stage)
        with suppress(OSError):
            path.write_text(json.dumps(trial._asdict()))
    return trial


def _run_trial(stage: Stage) -> Trial:
    trial = _compare(stage, stage.size // REHEARSAL)
    is_hopeless = trial.gpu_seconds > max(HOPELESS_RATIO * trial.cpu_seconds, HOPELESS_SECONDS)
    return trial if is_hopeless or not trial.values_match else _compare(stage, stage.size)


def _compare(stage: Stage, size: int) -> Trial:
    work = stage.example(size)
    with one_thread():
        values_match = np.allclose(work("cuda"), work("cpu"), rtol=0, atol=stage.tolerance)
        cpu_seconds = min(timeit.repeat(partial(work, "cpu"), repeat=REPEATS, number=1))
        gpu_seconds = min(timeit.repeat(partial(work, "cuda"), repeat=REPEATS, number=1))
    return Trial(bool(values_match), cpu_seconds, gpu_seconds)
