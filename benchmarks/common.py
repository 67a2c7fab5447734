"""What the benchmarks share: real data, real outlines, timers and tables."""

import os
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from gpurqa._core.errors import Unmeasurable
from gpurqa._core.threads import one_thread
from gpurqa.outline.segment import find_shape
from gpurqa.sources.decode import decode

SETS = ("ndsb", "zooscan", "ifcb4", "darkfield", "mpeg7", "pollen")


def data_folder() -> Path | None:
    """Return the folder of real images, or None if it is not there."""
    folder = Path(os.environ.get("GPURQA_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    return folder if folder.is_dir() else None


def best_time(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the seconds of the quickest of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def image_files(archive: Path, most: int | None = None) -> Iterator[bytes]:
    """Yield the files in a zip, evenly thinned to `most`."""
    with zipfile.ZipFile(archive) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        for member in members[:: -(-len(members) // (most or len(members)))]:
            yield opened.read(member)


@cache
def real_outlines() -> list[np.ndarray]:
    """Return the distance series of up to 4,000 images of each real set."""
    folder = data_folder()
    series = []
    for archive in (folder / f"{name}.zip" for name in SETS) if folder else ():
        for file in image_files(archive, 4000) if archive.exists() else ():
            try:
                series.append(find_shape(decode(file)).series)
            except Unmeasurable:
                continue
    return series


def outlines_near(n: int, count: int) -> list[np.ndarray]:
    """Return `count` series within 15% of length n: real ones, repeated if need be, or else generated."""
    rng = np.random.default_rng(n)
    near = [series for series in real_outlines() if abs(len(series) - n) <= 0.15 * n]
    near = near or [generated_outline(n, rng) for _ in range(min(count, 100))]
    order = rng.permutation(len(near))
    return [near[order[index % len(near)]] for index in range(count)]


def generated_outline(n: int, rng: np.random.Generator) -> np.ndarray:
    """Return a closed series with a few lobes and a rough edge."""
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    lobes = sum(rng.normal() / k * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in range(2, 16))
    return lobes + rng.normal(0, 3 / n, n)


_LIMITS = ExitStack()


def use_one_core() -> None:
    """Keep this process, and those that it starts, to one core where the system can, and to one thread."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _LIMITS.enter_context(one_thread())


class Finished(NamedTuple):
    seconds: float
    peak_mib: float
    """Of the process itself, without its children."""
    output: str


def run_python(*arguments: object, **environment: str) -> Finished:
    """Run Python to its end, start-up included. A failure raises."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with process, ThreadPoolExecutor(1) as pool:
        reading, watched, peak = pool.submit(process.stdout.read), psutil.Process(process.pid), 0
        while not wait([reading], 0.02).done:
            with suppress(psutil.Error):
                peak = max(peak, watched.memory_info().rss)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed:\n{reading.result()}")
    return Finished(time.perf_counter() - start, peak / 2**20, reading.result())


def command(*arguments: object, **environment: str) -> Finished:
    """Run a gpurqa command."""
    return run_python("-m", "gpurqa", *arguments, **environment)


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    """Start a Markdown table."""
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))
