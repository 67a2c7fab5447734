"""The `cuda` back end's tests and commands, under the real CuPy and cuCIM on simulated GPUs."""

import os
import re

import pandas as pd
import pytest

import gpurqa
from benchmarks.gpu_parts import DEVICE_CASES, FEATURE_TESTS, KERNEL_TESTS
from gpurqa.detection.frames.finder import example_frame
from gpurqa.synthetic.shapes import write_shapes
from tests.cuda import simulator
from tests.frames.scenes import write_frames

pytestmark = pytest.mark.simulator


def succeeds(*arguments, **options):
    done = simulator.python(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("paths", "machine"),
    [(KERNEL_TESTS, {}), (KERNEL_TESTS, {"sanitize": True, "seed": 1}), (FEATURE_TESTS, {})],
    ids=["kernels from PTX", "kernels under sanitizers", "features and models"],
)
def test_the_device_tests_pass(paths, machine):
    # With -s, a sanitizer's report outlives the process that it ends.
    report = succeeds("-m", "pytest", *paths, *DEVICE_CASES, "-qs", "-p", "no:cacheprovider", **machine)
    assert re.search(r"\d+ passed", report)
    assert not re.search("SKIPPED.*(CuPy|GPU)", report), (
        "cases were skipped because the back end did not start"
    )


def test_doctor():
    report = succeeds("-m", "gpurqa", "doctor")
    assert "GPU 0: host simulator" in report
    assert "back end cuda: ok" in report
    for stage in ("quantify", "standard features", "fit lda", "fit mlp", "predict with mlp"):
        assert re.search(rf"^{stage} +[\d.]+ s +[\d.]+ s  \w+: in a trial the GPU had", report, re.M), report


def extract_as_cpu_does(folder, per_class, workers, **machine):
    """Run `gpurqa extract` on drawn shapes, check its values, and return what the GPUs did."""
    shapes, table, log = folder / "shapes", folder / "table.parquet", folder / "log"
    write_shapes(shapes, per_class=per_class)
    sources = sorted(shapes.iterdir())  # Each is a task, so there are enough for two workers.
    options = ["-o", table, "--features", "paper", "--backend", "cuda", "--workers", workers]
    succeeds("-m", "gpurqa", "extract", *sources, *options, log=log, **machine)
    found, expected = (
        pd.read_parquet(table),
        gpurqa.extract(sources, features="paper", backend="cpu", workers=1),
    )
    assert (found["status"] == "ok").all()
    pd.testing.assert_frame_equal(
        found.select_dtypes("number"), expected.select_dtypes("number"), check_exact=True
    )
    return simulator.Counts.read(log)


def test_extract_in_two_workers_uses_both_gpus(tmp_path):
    counts = extract_as_cpu_does(tmp_path, per_class=20, workers=2, devices=2)
    assert all(len(devices) == 1 for devices in counts.devices_by_process.values())
    for device in 0, 1:
        assert "plot_bits" in counts.kernels_by_device[device]
        assert any(name.startswith("cucim_moments") for name in counts.kernels_by_device[device])


def test_extract_without_cucim(tmp_path):
    counts = extract_as_cpu_does(tmp_path, per_class=2, workers=1, cucim=False)
    assert "plot_bits" in counts.launches_by_kernel
    assert not any(name.startswith("cucim") for name in counts.launches_by_kernel)


@pytest.mark.parametrize("cucim", [True, False])
def test_whole_frames_give_the_rows_of_cpu(tmp_path, cucim):
    source, table, log = (
        write_frames(tmp_path / "tow", [example_frame(64)]),
        tmp_path / "out.csv",
        tmp_path / "log",
    )
    options = ["-o", table, "--frames", "--features", "paper", "--backend", "cuda", "--workers", 1]
    succeeds("-m", "gpurqa", "extract", source, *options, log=log, cucim=cucim)
    expected = gpurqa.extract(source, frames=True, features="paper", backend="cpu", workers=1)
    assert pd.read_csv(table)["pixel_hash"].tolist() == expected["pixel_hash"].tolist() != []
    assert any("label" in name for name in simulator.Counts.read(log).launches_by_kernel)


def test_demo(tmp_path):
    assert "on the cuda back end" in succeeds("-m", "gpurqa", "demo", "-o", tmp_path, "--backend", "cuda")
    assert (tmp_path / "report.html").exists()


def test_the_benchmark_goes_on_past_a_part_that_fails(tmp_path):
    """The stand-in for compute-sanitizer runs the case under one tool, and finds a fault under the others."""
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\n[ "$2" = initcheck ] && shift 4 && exec "$@"\nexit 1\n')
    sanitizer.chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = simulator.python("-m", "benchmarks.gpu", "--tiny", devices=2, variables=path)
    assert done.returncode == 1
    assert done.stdout.endswith("Failed: memcheck, racecheck, synccheck\n"), done.stdout + done.stderr
    for expected in (
        "host simulator",
        "target",
        "plot_bits",
        "2 GPUs",
        "Objects a second",
        "lda",
        "megapixels",
    ):
        assert expected in done.stdout


def test_the_benchmark_needs_a_gpu():
    done = simulator.python("-m", "benchmarks.gpu", devices=0)
    assert done.returncode == 1
    assert "needs a GPU" in done.stderr
    assert "quantify" not in done.stdout
