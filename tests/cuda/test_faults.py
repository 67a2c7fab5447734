"""A GPU's fault is never an object's: `auto` goes on with `cpu`, and `cuda` stops."""

import json

import pandas as pd
import pytest

import gpurqa
from gpurqa.synthetic import write_shapes
from tests.cuda import simulator

pytestmark = pytest.mark.simulator

FAULTS = {
    "no memory": {"memory": 0},
    "too little memory": {"memory": 20_000},
    "compile error": {"compile_error": "plot_bits"},
    "no context": {"busy": [0]},
    "failure at work": {"fail_after": 12},
}
# Every job is large enough for a GPU, and every trial says that the GPU is faster.
EAGER = """
from gpurqa._core import backends, trials
backends.GPU_START_SECONDS = backends.GPU_CALL_SECONDS = 0
backends.trial_of = lambda stage: trials.Trial(True, 1000.0, 1.0)
"""
MAIN = "from gpurqa.cli import main; main()"


@pytest.fixture
def images(tmp_path):
    write_shapes(tmp_path / "shapes", per_class=6)
    return tmp_path / "shapes"


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_auto_goes_on_with_cpu(fault, images, tmp_path):
    out = tmp_path / "out.parquet"
    done = simulator.python("-c", EAGER + MAIN, "extract", images, "-o", out, "--features", "paper", **fault)
    assert done.returncode == 0, done.stderr
    assert "The cpu back end does the stage" in done.stderr
    pd.testing.assert_frame_equal(
        pd.read_parquet(out), gpurqa.extract(images, features="paper", backend="cpu"), check_exact=True
    )


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_cuda_stops_and_blames_no_object(fault, workers, images, tmp_path):
    options = [
        "-o",
        tmp_path / "out.parquet",
        "--features",
        "paper",
        "--backend",
        "cuda",
        "--workers",
        workers,
    ]
    done = simulator.python("-m", "gpurqa", "extract", images, *options, **fault)
    assert done.returncode == 1
    assert "GPU" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.glob("out.parquet/part-*"))


def test_training_and_prediction_go_on_with_cpu(images, tmp_path):
    code = f"""
import gpurqa
table = gpurqa.extract({str(images)!r}, features="standard", backend="cpu")
auto, cpu = (gpurqa.train(table, model="lda", backend=name) for name in ("auto", "cpu"))
found, expected = (gpurqa.predict(auto, table, backend=name) for name in ("auto", "cpu"))
print(auto.digest == cpu.digest, found.equals(expected))
"""
    assert simulator.printed(EAGER + code, fail_after=3) == ["True True"]


@pytest.mark.parametrize("devices", [0, 1])
def test_auto_runs_with_a_home_that_cannot_be_written(devices, tmp_path):
    (tmp_path / "a file").touch()
    code = """
        import gpurqa, numpy as np
        from gpurqa._core import backends
        backends.GPU_START_SECONDS = 0
        print(gpurqa.quantify(np.sin(np.arange(100))).attrs["backend"])
    """
    options = {"home": tmp_path / "a file", "variables": {"XDG_CACHE_HOME": ""}}
    assert simulator.printed(code, devices=devices, **options) == ["cpu"]


def test_only_json_is_on_standard_output(images):
    options = ["--json", "--model", "lda", "--features", "standard", "--backend", "cuda"]
    assert json.loads(simulator.python("-m", "gpurqa", "evaluate", images, *options).stdout)["objects"] > 20


def test_small_jobs_never_import_cupy_and_cupy_input_stays_on_the_gpu(images):
    code = f"""
        import sys, gpurqa, numpy as np
        wave = np.sin(np.arange(100))
        model = gpurqa.train({str(images)!r}, features="paper")
        gpurqa.export(gpurqa.predict(model, {str(images)!r}))
        print(gpurqa.quantify(wave).attrs["backend"], "cupy" in sys.modules)
        import cupy
        print(gpurqa.quantify(cupy.asarray(wave)).attrs["backend"])
        print(type(gpurqa.recurrence_plot(cupy.asarray(wave))).__module__)
    """
    assert simulator.printed(code) == ["cpu False", "cuda", "cupy"]


def test_a_real_trial_finds_the_simulator_right_and_slow():
    code = """
        from gpurqa._core.backends import choose_by_trial
        from gpurqa.recurrence import QUANTIFY
        print(*choose_by_trial(QUANTIFY))
    """
    assert simulator.printed(code)[0].startswith("cpu in a trial the GPU had 0.")


def test_workers_that_dask_cuda_did_not_start_share_the_gpus(images, tmp_path):
    """`dask worker --no-nanny` runs in the main process, and may have imported dask-cuda."""
    code = f"""
        import subprocess, sys, gpurqa, pathlib
        from distributed import Client, LocalCluster
        quiet = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
        quiet["scheduler_kwargs"] = dict(dashboard=False)
        with LocalCluster(n_workers=0, **quiet) as cluster, Client(cluster) as client:
            start = "import sys, types; sys.modules['dask_cuda'] = types.ModuleType('dask_cuda');"
            start += "from distributed.cli.dask_worker import main; main()"
            options = "--no-nanny --nthreads 1 --host 127.0.0.1".split()
            options += "--no-dashboard --dashboard-address 127.0.0.1:0".split()
            command = [sys.executable, "-c", start, cluster.scheduler_address, *options]
            workers = [subprocess.Popen(command) for _ in range(2)]
            client.wait_for_workers(2, timeout=120)
            sources = sorted(pathlib.Path({str(images)!r}).iterdir())
            gpurqa.extract(sources, features="rqa", backend="cuda", client=client)
            client.shutdown()
            [worker.wait() for worker in workers]
    """
    simulator.printed(code, devices=2, log=tmp_path / "log")
    assert set(simulator.Counts.read(tmp_path / "log").launches_by_device) == {0, 1}


def test_a_sweep_uses_every_gpu(images, tmp_path):
    options = ["-o", tmp_path / "sweep", "--m", "2-5", "--tau", "1,2", "--eps", "1", "--folds", 3]
    done = simulator.python(
        "-m",
        "gpurqa",
        "sweep",
        images,
        *options,
        "--backend",
        "cuda",
        "--workers",
        2,
        devices=2,
        log=tmp_path / "log",
    )
    assert done.returncode == 0, done.stderr
    kernels = simulator.Counts.read(tmp_path / "log").kernels_by_device
    assert all("plot_bits" in kernels[device] for device in (0, 1))
    expected = gpurqa.sweep(images, m="2-5", tau="1,2", eps=1, folds=3, backend="cpu").scores
    assert pd.read_csv(tmp_path / "sweep" / "scores.csv")["accuracy"].tolist() == pytest.approx(
        expected["accuracy"].tolist()
    )
