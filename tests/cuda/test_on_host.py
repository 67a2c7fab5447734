"""The `cuda` back end's tests and commands, run on the host through the real launch code."""

import re
import subprocess
import sys

import pandas as pd
import pytest

import gpurqa
from benchmarks.gpu import DEVICE_TESTS
from gpurqa.synthetic.shapes import write_shapes
from tests.cuda import simulator


def succeeds(*arguments, **options):
    done = simulator.python(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("path", DEVICE_TESTS)
def test_the_device_tests_pass_under_sanitizers(path):
    # With -s, a sanitizer's report outlives the process that it ends.
    report = succeeds("-m", "pytest", path, "-k", "cuda", "-qs", "-p", "no:cacheprovider")
    assert re.search(r"\d+ passed", report)
    assert "CuPy" not in report, "cases were skipped because the back end did not start"


def test_the_lda_and_the_sweep_pass():
    paths = "tests/cuda/test_lda.py", "tests/report/test_sweep.py"
    report = succeeds("-m", "pytest", *paths, "-k", "cuda", "-q", "-p", "no:cacheprovider", sanitize=False)
    assert re.search(r"\d+ passed", report)
    assert "skipped" not in report


def test_doctor():
    report = succeeds("-m", "gpurqa", "doctor")
    assert "GPU 0: host simulator" in report
    assert "back end cuda: ok" in report


@pytest.mark.parametrize(("cucim", "workers"), [(True, 1), (False, 1), (True, 2)])
def test_extract(cucim, workers, tmp_path):
    shapes, table = tmp_path / "shapes", tmp_path / "table.parquet"
    write_shapes(shapes, per_class=2)
    options = ["-o", table, "--features", "paper", "--backend", "cuda", "--workers", workers]
    succeeds("-m", "gpurqa", "extract", shapes, *options, cucim=cucim, sanitize=False, devices=2)
    expected = gpurqa.extract(shapes, features="paper", backend="numpy", workers=1)
    found = pd.read_parquet(table)
    assert (found["status"] == "ok").all()
    pd.testing.assert_frame_equal(
        found.select_dtypes("number"), expected.select_dtypes("number"), rtol=0, atol=0
    )


def test_demo_chooses_the_gpu(tmp_path):
    done = simulator.python("-m", "gpurqa", "demo", "-o", tmp_path, sanitize=False)
    assert done.returncode == 0, done.stderr
    assert "on the cuda back end" in done.stdout + done.stderr
    assert (tmp_path / "report.html").exists()


def test_the_benchmark_runs():
    report = succeeds("-m", "benchmarks.gpu", "--tiny", sanitize=False)
    for expected in "host simulator", "plot_bits", "walks", "to the GPU", "quantify", "extract":
        assert expected in report


def test_the_benchmark_needs_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "benchmarks.gpu"]
    done = subprocess.run(command, cwd=simulator.ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs a GPU" in done.stderr
