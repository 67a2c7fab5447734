"""The parts of `python -m benchmarks.gpu`. Every result is checked against `cpu` before it is timed."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import gpurqa
from benchmarks.common import (
    best_time,
    data_folder,
    generated_outline,
    outlines_near,
    print_heading,
    print_row,
)
from benchmarks.systems import SYSTEMS
from gpurqa._core import gpu
from gpurqa._core.backends import Backends
from gpurqa._core.threads import one_thread
from gpurqa.cli.doctor import try_stages
from gpurqa.detection import FINDING, FrameFinder
from gpurqa.detection.frames.finder import example_frame
from gpurqa.features.deep.weights import load_weights
from gpurqa.outline import Segmentation
from gpurqa.recurrence import QUANTIFY, driver, kernels

NOT_RUN = 77
"""The exit code of a part that lacks a tool."""

KERNEL_TESTS = ("tests/recurrence", "tests/cuda/test_kernels.py")
FEATURE_TESTS = (
    "tests/features",
    "tests/classify",
    "tests/analysis/test_sweep.py",
    "tests/frames",
    "tests/deep",
)
DEVICE_CASES = ("-k", "cuda", "-m", "not simulator")
"""What picks, from those tests, the cases that run on whatever GPU there is."""

SERIES_COUNTS = {500: 200_000, 150: 200_000, 1_500: 20_000, 4_000: 4_000, 30_000: 32}
"""For each length, starting with the one that has targets."""
TARGET_LENGTH = 500
H100_TARGETS = {"a list": 500_000, "a matrix": 500_000, "CuPy": 1_000_000}
"""Series a second on one H100, by where the series are."""
CPU_SHARE = 10
"""`cpu` checks and times one in so many series."""
LONG_LENGTHS = {"Rössler": [10_000, 100_000, 1_000_000], "logistic map": [20_000, 100_000]}
MAX_CPU_LENGTH = 200_000
"""What one core counts in a few seconds."""

DEEP_OBJECTS, DEEP_TARGET, DEEP_AGREEMENT = 750_000, 25_000, 0.995

SANITIZER_CASE = """
import numpy as np, gpurqa
rng = np.random.default_rng(0)
series = [rng.normal(size=n).cumsum() for n in (1, 33, 100, 257)] + [rng.normal(size=70)]
for options in {}, {"norm": "maximum", "theiler": 5, "rate": 0.2}, {"norm": "manhattan", "eps": 6}:
    found, expected = (gpurqa.quantify(series, backend=backend, **options) for backend in ("cuda", "numpy"))
    np.testing.assert_array_equal(found, expected)
gpurqa.recurrence_plot(series, backend="cuda")
from gpurqa.recurrence import cuda
cuda._MAX_SMALL_WIDTH = 0  # so that these are streamed, as long series are
found, expected = (gpurqa.quantify(series, measures="lines", backend=name) for name in ("cuda", "numpy"))
np.testing.assert_array_equal(found, expected)
print("The small case gives numpy's values.")
"""
WITHOUT_POOL = "from gpurqa._core import gpu; gpu.load().cuda.set_allocator(None)"
"""In CuPy's pool, an overrun would land in a neighbour, and fresh memory would look written."""


def machine(tiny: bool) -> None:
    if reason := gpu.unavailable():
        sys.exit(f"This benchmark needs a GPU: {reason}")
    print(*gpu.describe(), gpu.identity(), f"CPU cores: {cores()}", f"gpurqa {gpurqa.__version__}", sep="\n")
    if shutil.which("git") and Path(".git").exists():
        subprocess.run(["git", "describe", "--always", "--dirty"], check=False)


def kernel_tests(tiny: bool) -> None:
    run_tests(*["tests/recurrence/test_reference.py"] if tiny else KERNEL_TESTS)


def feature_tests(tiny: bool) -> None:
    run_tests(*["tests/features/test_standard.py::test_disc"] if tiny else FEATURE_TESTS)


def run_tests(*paths: str) -> None:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    subprocess.run([*command, *DEVICE_CASES, *paths], check=True)


def quantify(tiny: bool) -> None:
    """Time whole calls, for all 17 measures."""
    origin = "real where the data has that length" if data_folder() and not tiny else "generated"
    print_heading(f"Outlines are {origin}", "Series", "Back end", "From", "Series a second", "H100 target")
    for length, count in ({TARGET_LENGTH: 3} if tiny else SERIES_COUNTS).items():
        targets = H100_TARGETS if length == TARGET_LENGTH else {}
        time_quantify(f"outlines, N ≈ {length:,}", outlines(length, count, tiny), targets)
    noise = np.random.default_rng(0).normal(size=(2 if tiny else 5_000, 500))
    time_quantify("white noise, N = 500", list(noise), {})


def long_series(tiny: bool) -> None:
    """Time the 8 line measures of one series, which keep no plot.

    One that would take `cpu` too long is checked only for being near the one before it.
    """
    print_heading("Line measures", "Series", "N", f"cpu, {cores()} cores (s)", "cuda (s)")
    for name, lengths in ({"Rössler": [200]} if tiny else LONG_LENGTHS).items():
        system = SYSTEMS[name]
        for length in lengths:
            call = partial(gpurqa.quantify, system.series(length), measures="lines", **system.options)
            found, cpu_seconds = call(backend="cuda"), ""
            if length <= MAX_CPU_LENGTH * cores() ** 0.5:
                expected = call(backend="cpu")
                np.testing.assert_array_equal(found, expected)
                cpu_seconds = f"{best_time(partial(call, backend='cpu'), 1):.3f}"
            np.testing.assert_allclose(found[["rr", "det"]], expected[["rr", "det"]], rtol=0.1)
            print_row(name, f"{length:,}", cpu_seconds, f"{best_time(partial(call, backend='cuda'), 1):.3f}")


def outlines(length: int, count: int, tiny: bool) -> list[np.ndarray]:
    if tiny:
        return [generated_outline(length, np.random.default_rng(seed)) for seed in range(count)]
    # Copies, since a few arrays repeated many times would all sit in the processor's cache.
    return [series.copy() for series in outlines_near(length, count)]


def time_quantify(title: str, series: list[np.ndarray], targets: dict[str, int]) -> None:
    on_cpu = partial(gpurqa.quantify, series[::CPU_SHARE], backend="cpu")
    expected = on_cpu().to_numpy()
    print_row(title, f"cpu, {cores()} cores", "a list", f"{len(expected) / best_time(on_cpu, 1):,.0f}", "")

    def report(gpus: str, source: str, given: object, target: int | None, **options: object) -> None:
        call = partial(gpurqa.quantify, given, backend="cuda", **options)
        np.testing.assert_array_equal(call().to_numpy()[::CPU_SHARE], expected)
        rate = len(series) / best_time(call)
        verdict = f"{target:,}: {'met' if rate >= target else 'missed'}" if target else ""
        print_row(title, f"cuda, {gpus}", source, f"{rate:,.0f}", verdict)

    lengths = np.array([len(one) for one in series])
    padded = np.zeros((len(series), lengths.max()))
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(series)
    with mock.patch.object(driver, "MIN_CELLS_FOR_ALL_GPUS", np.inf):
        report("1 GPU", "a list", series, targets.get("a list"))
        report("1 GPU", "a matrix", padded, targets.get("a matrix"), lengths=lengths)
        report("1 GPU", "CuPy", gpu.activate().asarray(padded), targets.get("CuPy"), lengths=lengths)
    if gpu.device_count() > 1:
        with mock.patch.object(driver, "MIN_CELLS_FOR_ALL_GPUS", 0):
            report(f"{gpu.device_count()} GPUs", "a list", series, None)


def kernel_times(tiny: bool) -> None:
    """Time each of our kernels by the GPU's own clock."""
    series = outlines(TARGET_LENGTH, 3 if tiny else 10_000, tiny)
    cuda, launch, events = gpu.activate().cuda, kernels.launch, []

    def timed_launch(name: str, *arguments: object) -> None:
        start, end = cuda.Event(), cuda.Event()
        start.record()
        launch(name, *arguments)
        end.record()
        events.append((name, start, end))

    gpurqa.quantify(series, backend="cuda")
    with mock.patch.object(kernels, "launch", timed_launch):
        gpurqa.quantify(series, backend="cuda")
    milliseconds = Counter()
    for name, start, end in events:
        milliseconds[name] += cuda.get_elapsed_time(start, end)
    print_heading(f"Outlines of N ≈ {TARGET_LENGTH}", "Kernel", "µs a series")
    for name, taken in [*milliseconds.most_common(), ("all of these", milliseconds.total())]:
        print_row(name, f"{1000 * taken / len(series):.4f}")


def extract(tiny: bool) -> None:
    """Time the whole job, with the start of its workers, and evaluate the paper's model on its table."""
    with tempfile.TemporaryDirectory() as scratch:
        source = (
            data_folder() / "ndsb.zip" if data_folder() and not tiny else draw_classes(Path(scratch), tiny)
        )
        print_heading(f"--features paper, on {source.name}", "Back end", "Workers", "Objects a second")
        for backend in "cpu", "cuda":  # Compiles whatever is not yet in the caches.
            gpurqa.extract(
                draw_classes(Path(scratch, backend), True), features="paper", backend=backend, workers=1
            )
        tables = {}
        for workers in [1] if tiny else sorted({1, cores()}):
            for backend in "cpu", "cuda":
                start = time.perf_counter()
                tables[backend] = gpurqa.extract(source, features="paper", backend=backend, workers=workers)
                seconds = time.perf_counter() - start
                pd.testing.assert_frame_equal(tables[backend], tables["cpu"], check_exact=True)
                print_row(backend, workers, f"{len(tables[backend]) / seconds:,.0f}")
    on_cpu, on_gpu = (gpurqa.evaluate(tables[name], model="lda", backend=name).accuracy for name in tables)
    print(f"\nThe accuracy of lda is {on_cpu:.4f} on cpu, and {on_gpu:.4f} on cuda.")
    assert on_gpu == on_cpu


def deep(tiny: bool) -> None:
    """Time `predict` from files to classes with `default,deep`, once its classes are seen to be the CPU's."""
    try:
        load_weights()
    except gpurqa.GpurqaError as error:
        print(error)
        sys.exit(NOT_RUN)
    with tempfile.TemporaryDirectory() as scratch:
        source = (
            data_folder() / "ndsb.zip" if data_folder() and not tiny else draw_classes(Path(scratch), tiny)
        )
        on_cpu = gpurqa.extract(source, features="default,deep", backend="cpu")
        model = gpurqa.train(on_cpu[::2])
        expected = gpurqa.predict(model, on_cpu, backend="cpu")["predicted"]
        is_same = gpurqa.predict(model, source, backend="cuda", workers=1)["predicted"].eq(expected)
        agreement = is_same[expected.notna()][1::2].mean()
        print(f"{agreement:.2%} of the held-out objects have the CPU's class.")
        assert agreement >= DEEP_AGREEMENT
        print_heading(f"`predict`, with its start, of {source.name}", "Objects", "A second", "H100 target")
        copies = [source] if tiny else copies_of(source, Path(scratch), DEEP_OBJECTS // len(on_cpu))
        summary = gpurqa.predict_to(model, copies, Path(scratch, "classes.parquet"), backend="cuda")
        print_row(f"{summary.rows:,}", f"{summary.rows / summary.seconds:,.0f}", f"{DEEP_TARGET:,}")


def copies_of(source: Path, folder: Path, count: int) -> list[Path]:
    """Give a zip under many names, or a folder as it is."""
    if source.is_dir():
        return [source]
    return [Path(shutil.copy(source, folder / f"copy-{number}.zip")) for number in range(count)]


def frames(tiny: bool) -> None:
    """Time the search of decoded frames: the stage that a GPU takes, and all of it with the host's part."""
    print_heading("Whole frames, in megapixels a second", "Side", "Back end", "The stage", "The whole search")
    for side in [48] if tiny else [1024, 2048, 8192]:
        frame, stage = example_frame(side), FINDING.example(side * side)
        expected = FrameFinder(Segmentation(), Backends("cpu")).find(frame).objects
        for backend in "cpu", "cuda":
            search = partial(FrameFinder(Segmentation(), Backends(backend)).find, frame)
            np.testing.assert_equal(search().objects, expected)
            with one_thread():
                rates = [frame.size / 1e6 / best_time(call) for call in (partial(stage, backend), search)]
            print_row(f"{side:,}", backend, *(f"{rate:,.0f}" for rate in rates))


def auto(tiny: bool) -> None:
    """Show the trials by which `auto` chooses, as `gpurqa doctor` does."""
    try_stages([QUANTIFY] if tiny else None)


def draw_classes(folder: Path, tiny: bool) -> Path:
    """Draw lobed shapes in two classes, and return the folder that holds them."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 200, endpoint=False)
    for label, roughness in ("smooth", 2), ("lobed", 6):
        (folder / "drawn" / label).mkdir(parents=True)
        for number in range(20 if tiny else 3_000):
            points = 32 + 32j + (20 + roughness * generated_outline(len(angles), rng)) * np.exp(1j * angles)
            image = Image.new("L", (64, 64), 255)
            ImageDraw.Draw(image).polygon([(point.real, point.imag) for point in points], fill=number % 100)
            image.save(folder / "drawn" / label / f"{number}.png")
    return folder / "drawn"


def sanitize(tool: str, tiny: bool) -> None:
    """Run a small case under one of compute-sanitizer's tools."""
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer is not on PATH.")
        sys.exit(NOT_RUN)
    case = [sys.executable, "-c", WITHOUT_POOL + SANITIZER_CASE]
    subprocess.run(["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *case], check=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
