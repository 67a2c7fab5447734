"""For a GPU node: test the `cuda` back end on the real device, then time it beside `cpu`.

Run `python -m benchmarks.gpu` from the repository's root. Every result is checked before it is timed.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import gpurqa
from benchmarks.common import best_time, data_folder, outlines_near
from gpurqa._core import backends, gpu
from gpurqa.recurrence import cuda
from gpurqa.recurrence.batches import prepare
from gpurqa.recurrence.inputs import gather
from gpurqa.recurrence.measures import measures
from gpurqa.recurrence.parameters import Parameters
from gpurqa.synthetic.shapes import write_shapes

ROOT = Path(__file__).resolve().parents[1]
DEVICE_TESTS = ("tests/recurrence", "tests/features", "tests/cuda/test_kernels.py")
"""Where the tests that `-k cuda` selects for a device are."""
MODEL_TESTS = ("tests/classify/test_cuda.py",)

COUNTS = {150: 100_000, 500: 100_000, 1_500: 20_000, 4_000: 4_000, 30_000: 16}
"""The number of series at each length."""
TINY_COUNTS = {40: 6, 150: 3}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself on a few small series")
    tiny = parser.parse_args().tiny
    if reason := gpu.unavailable():
        sys.exit(f"This benchmark needs a GPU: {reason}")
    print(
        *gpu.describe(), f"CPU cores: {backends.usable_cores()}", f"commit: {commit()}", sep="\n", flush=True
    )

    paths = ["tests/recurrence/test_reference.py"] if tiny else [*DEVICE_TESTS, *MODEL_TESTS]
    if subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", *paths], cwd=ROOT).returncode:
        sys.exit("The back end fails its tests on this device, so nothing was timed.")

    cases = {f"N≈{n:,}": outlines_near(n, count) for n, count in (TINY_COUNTS if tiny else COUNTS).items()}
    cases["noise, N=500"] = list(np.random.default_rng(0).normal(size=(1 if tiny else 5_000, 500)))
    origin = "real where the data has that length" if data_folder() else "generated"
    show(f"quantify, all 17 measures, series a second (outlines are {origin})", cases, time_quantify)
    show("One batch, µs a series", cases, time_stages)
    with tempfile.TemporaryDirectory() as scratch:
        show("extract --features paper, objects a second", sources(Path(scratch), tiny), time_extract)


def commit() -> str:
    described = subprocess.run("git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True)
    return described.stdout.decode().strip() or "unknown"


def show(title: str, cases: dict, measure) -> None:
    table = pd.DataFrame({name: measure(case) for name, case in cases.items()})
    print(f"\n{title}\n{table.to_string(float_format='{:,.2f}'.format)}", flush=True)


def time_quantify(series: list[np.ndarray]) -> dict[str, float]:
    """Time whole calls. Only the last form leaves out the transfer of the samples."""
    lengths = np.array([len(one) for one in series])
    padded = np.zeros((len(series), lengths.max()))
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(series)
    calls = {
        "cpu, all cores": partial(gpurqa.quantify, series, backend="cpu"),
        "cuda, from a list": partial(gpurqa.quantify, series, backend="cuda"),
        "cuda, from a matrix": partial(gpurqa.quantify, padded, lengths=lengths, backend="cuda"),
        "cuda, from CuPy": partial(gpurqa.quantify, cuda.array(padded), lengths=lengths, backend="cuda"),
    }
    expected, *others = (call().to_numpy() for call in calls.values())
    for found in others:
        np.testing.assert_array_equal(found, expected)
    rates = {name: len(series) / best_time(call, repeats=2) for name, call in calls.items()}
    return rates | {"cuda from a list ÷ cpu": rates["cuda, from a list"] / rates["cpu, all cores"]}


def time_stages(series: list[np.ndarray]) -> dict[str, float]:
    """Time each step of one batch until the GPU has finished it, and each kernel by the GPU's own clock."""
    cupy, parameters = gpu.activate(), Parameters()
    given = gather(series[: cuda.capacity(max(map(len, series)), parameters) // 2 + 1])
    on_host = next(given.chunks())
    chunk = on_host._replace(samples=cuda.array(on_host.samples))
    rows = np.arange(len(chunk.lengths))
    batch = prepare(chunk, rows, cuda, parameters)
    tallies = cuda.tally(batch, parameters)
    stages = {
        "joining on the host": lambda: next(given.chunks()),
        "to the GPU": partial(cuda.array, on_host.samples),
        "extending and z-score": partial(prepare, chunk, rows, cuda, parameters),
        "tallies": partial(cuda.tally, batch, parameters),
        "measures": partial(measures, tallies, batch.sizes, parameters),
        "to the host": measures(tallies, batch.sizes, parameters).get,
    }
    wait = cupy.cuda.runtime.deviceSynchronize
    seconds = {name: best_time(lambda stage=stage: (stage(), wait())) for name, stage in stages.items()}

    kernels, launch = Counter(), gpu.launch

    def timed_launch(function, *arguments):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        launch(function, *arguments)
        end.record()
        end.synchronize()
        kernels[f"kernel {function.name}"] += cupy.cuda.get_elapsed_time(start, end) / 1000

    with mock.patch.object(gpu, "launch", timed_launch):
        cuda.tally(prepare(chunk, rows, cuda, parameters), parameters)
    return {name: 1e6 * taken / len(rows) for name, taken in (seconds | kernels).items()}


def sources(scratch: Path, tiny: bool) -> dict[str, Path]:
    """Return a set of small real images and one of large ones, or else drawn shapes."""
    folder = None if tiny else data_folder()
    real = {
        name: folder / name for name in ("ndsb.zip", "zooscan.zip") if folder and (folder / name).exists()
    }
    if not real:
        write_shapes(scratch, per_class=1 if tiny else 2_000)
    return real or {"drawn shapes": scratch}


def time_extract(source: Path) -> dict[str, float]:
    """Time the whole job, with the start of its workers."""
    rates = {}
    for workers in sorted({1, backends.usable_cores()}):
        runs = {
            backend: partial(gpurqa.extract, source, features="paper", backend=backend, workers=workers)
            for backend in ("cpu", "cuda")
        }
        expected, found = (run() for run in runs.values())
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
        cpu, on_gpu = (len(found) / best_time(run, repeats=1) for run in runs.values())
        rows = {"cpu": cpu, "cuda": on_gpu, "cuda ÷ cpu": on_gpu / cpu}
        rates |= {f"{name}, workers={workers}": rate for name, rate in rows.items()}
    return rates


if __name__ == "__main__":
    main()
