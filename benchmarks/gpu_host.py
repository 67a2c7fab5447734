"""What the `cuda` back end asks of a GPU and of the host, counted under the real CuPy with no GPU.

Run `make bench-host`, or `make bench-host ARGS='--against FOLDER'` to set another checkout beside this one.
Times are the host's CPU time outside the simulator. Nothing here says how fast a GPU is.
"""

import argparse
import json
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.systems import SYSTEMS
from tests.cuda import simulator

LENGTH = 500
COUNTED_SERIES, TIMED_SERIES, CPU_SERIES, OBJECTS = 200, 100_000, 5_000, 2_000
STREAMED_LENGTH = 8_300
"""Just long enough that no plot is kept."""
ROUNDS = 3
"""The checkouts take turns, so that a busy spell on the machine does not fall on only one."""

TARGETS = {
    "launches in a batch": "30",
    "blocking reads in a batch": "2",
    "PTX warp instructions a series": "250,000",
    "launches for the lines of a million points": "30",
    "blocking reads for those": "2",
    "PTX warp instructions for 1,024 cells of long lines": "",
    "host µs a series, from a list": "1.2",
    "% of bytes uploaded beside kernels": "all chunks but the first",
    "µs a series on cpu, one thread": "no more",
    "host µs an object for the cuCIM route": "",
    "µs an object for `standard` on cpu": "",
    "the cuCIM route ÷ cpu": "2",
}


def main() -> None:
    # Not at the top, since a measuring process must import another checkout's gpurqa first.
    from benchmarks.common import data_folder, image_files, outlines_near, print_heading, print_row

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout")
    trees = [*filter(None, [parser.parse_args().against]), simulator.ROOT]
    if not data_folder():
        sys.exit("This benchmark needs the real images; set GPURQA_DATA")
    images = list(image_files(data_folder() / "ndsb.zip", OBJECTS))
    best = {tree: {} for tree in trees}
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps((outlines_near(LENGTH, TIMED_SERIES), images)))
        for _ in range(ROUNDS):
            for tree in trees:
                for name, value in measure(tree, file.name).items():
                    best[tree][name] = min(value, best[tree].get(name, value))
    for figures in best.values():
        route, on_cpu = (
            figures["host µs an object for the cuCIM route"],
            figures["µs an object for `standard` on cpu"],
        )
        figures["the cuCIM route ÷ cpu"] = route / on_cpu
    print_heading(f"Real outlines of N ≈ {LENGTH}, and objects of ndsb.zip", "", *map(str, trees), "Target")
    for name, target in TARGETS.items():
        print_row(name, *(f"{round(best[tree][name], 2):,}" for tree in trees), target)


def measure(tree: Path, inputs: str) -> dict[str, float]:
    figures = {}
    for function, dry in (count_and_time_objects, False), (time_series, True):
        code = f"from benchmarks.gpu_host import *; report({function.__name__}, {str(tree)!r}, {inputs!r})"
        figures |= json.loads(simulator.printed(code, dry=dry, memory=80 << 30)[-1])
    return figures


def report(function: Callable[..., dict[str, float]], tree: str, inputs: str) -> None:
    """In a simulated process, print what one of the functions below finds in a checkout."""
    sys.path.insert(0, tree)
    from gpurqa._core.threads import one_thread

    with one_thread():
        print(json.dumps(function(*pickle.loads(Path(inputs).read_bytes()))))


def counted(call: Callable[[], object], repeats: int = 1) -> simulator.Counts:
    """Return the counts of the quickest of a few calls, after one that warms the caches."""
    call()
    runs = []
    for _ in range(repeats):
        with simulator.counting() as counts:
            call()
        runs.append(counts)
    return min(runs, key=lambda counts: counts.host_seconds)


_roessler = cache(SYSTEMS["Rössler"].series)


def lines_of(length: int) -> None:
    import gpurqa

    gpurqa.quantify(_roessler(length), measures="lines", backend="cuda", **SYSTEMS["Rössler"].options)


def count_and_time_objects(series: list[np.ndarray], images: list[bytes]) -> dict[str, float]:
    import gpurqa
    from gpurqa._core.backends import Backends
    from gpurqa.features import catalogue
    from gpurqa.outline.segment import find_shape
    from gpurqa.recurrence.parameters import Parameters
    from gpurqa.sources.decode import decode

    batch = counted(lambda: gpurqa.quantify(series[:COUNTED_SERIES], backend="cuda"))
    long = counted(lambda: lines_of(STREAMED_LENGTH))
    shapes = []
    for image in images:
        with suppress(gpurqa.GpurqaError):
            shapes.append(find_shape(decode(image)))
    on_gpu = counted(lambda: catalogue.measure(shapes, ["standard"], Parameters(), Backends("cuda")))
    on_cpu = counted(lambda: catalogue.measure(shapes, ["standard"], Parameters(), Backends("cpu")))
    return {
        "launches in a batch": batch.launches,
        "blocking reads in a batch": batch.blocking_reads,
        "PTX warp instructions a series": batch.instructions // COUNTED_SERIES,
        "PTX warp instructions for 1,024 cells of long lines": 1024 * long.instructions // STREAMED_LENGTH**2,
        "host µs an object for the cuCIM route": 1e6 * on_gpu.host_seconds / len(shapes),
        "µs an object for `standard` on cpu": 1e6 * on_cpu.host_seconds / len(shapes),
    }


def time_series(series: list[np.ndarray], _images: list[bytes]) -> dict[str, float]:
    """The simulator skips the kernels here, which would take half an hour for so many series."""
    import gpurqa

    series = [one.copy() for one in series]  # A few arrays repeated would all sit in the processor's cache.
    on_gpu = counted(lambda: gpurqa.quantify(series, backend="cuda"), repeats=5)
    on_cpu = counted(lambda: gpurqa.quantify(series[:CPU_SERIES], backend="cpu"), repeats=2)
    # A dry run reads the flag of a lone series as true.
    with mock.patch("gpurqa.recurrence.driver.refuse_values"):
        million = counted(lambda: lines_of(1_000_000))
    return {
        "launches for the lines of a million points": million.launches,
        "blocking reads for those": million.blocking_reads,
        "host µs a series, from a list": 1e6 * on_gpu.host_seconds / len(series),
        "% of bytes uploaded beside kernels": 100 * on_gpu.overlapped_bytes // on_gpu.uploaded_bytes,
        "µs a series on cpu, one thread": 1e6 * on_cpu.host_seconds / CPU_SERIES,
    }


if __name__ == "__main__":
    main()
