"""For a GPU node: test the `cuda` back end on the real device, and time it beside `cpu`.

Run `python -m benchmarks.gpu` from the repository's root. It needs no network, and ends within 10 minutes.
Each part runs in a process of its own, so one that fails or hangs does not stop the rest.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import gpu_parts as parts

ROOT = Path(__file__).resolve().parents[1]
MAX_SECONDS = 570
OUTCOMES = {0: "ok", parts.NOT_RUN: "not run"}
"""By exit code. Any other is a failure."""


class Part(NamedTuple):
    run: Callable[[bool], None]
    """It is told whether to be tiny, prints its results, and raises if anything is wrong."""
    seconds: int
    """Its share of the time. It also gets whatever the earlier parts have left."""


PARTS = {
    "machine": Part(parts.machine, 20),
    "kernel-tests": Part(parts.kernel_tests, 70),
    "quantify": Part(parts.quantify, 60),
    "long-series": Part(parts.long_series, 30),
    "kernels": Part(parts.kernel_times, 10),
    "extract": Part(parts.extract, 60),
    "frames": Part(parts.frames, 30),
    "deep": Part(parts.deep, 100),
    "auto": Part(parts.auto, 60),
    "feature-tests": Part(parts.feature_tests, 50),
    "memcheck": Part(partial(parts.sanitize, "memcheck"), 20),
    "racecheck": Part(partial(parts.sanitize, "racecheck"), 20),
    "initcheck": Part(partial(parts.sanitize, "initcheck"), 20),
    "synccheck": Part(partial(parts.sanitize, "synccheck"), 20),
}
assert sum(part.seconds for part in PARTS.values()) <= MAX_SECONDS, "take the time from another part"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself on a few small cases")
    parser.add_argument("--part", choices=PARTS, help="run only this part, with no limit on its time")
    options = parser.parse_args()
    if options.part:
        PARTS[options.part].run(options.tiny)
        return

    failed, deadline = [], time.monotonic()
    for name, part in PARTS.items():
        print(f"\n# {name}", flush=True)
        start, deadline = time.monotonic(), deadline + part.seconds
        command = [sys.executable, "-u", "-m", "benchmarks.gpu", "--part", name, *["--tiny"] * options.tiny]
        outcome = run_until(deadline, command)
        print(f"\n{name}: {outcome}, after {time.monotonic() - start:.0f} s", flush=True)
        if outcome not in OUTCOMES.values():
            failed.append(name)
        if (name, outcome) == ("machine", "FAILED"):
            break  # Without a GPU, the tests would all be skipped and seem to pass.
    print(f"\nFailed: {', '.join(failed) or 'nothing'}")
    sys.exit(bool(failed))


def run_until(deadline: float, command: list[str]) -> str:
    """Run a command and say how it ended. At the deadline it is killed, with all that it has started."""
    process = subprocess.Popen(command, cwd=ROOT)
    try:
        return OUTCOMES.get(process.wait(deadline - time.monotonic()), "FAILED")
    except subprocess.TimeoutExpired:
        started = psutil.Process(process.pid)
        for member in [started, *started.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        return "OUT OF TIME"


if __name__ == "__main__":
    main()
