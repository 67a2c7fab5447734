"""Devices, budgets and the faults of a machine, which are never an object's."""

import sys
from textwrap import dedent

import pytest

from gpurqa import GpurqaError
from gpurqa._core import gpu
from tests.cuda import simulator

PRELUDE = """
import gpurqa, numpy as np
from gpurqa._core import gpu, gpu_memory
from gpurqa.features import standard_labels
from gpurqa.outline.segment import find_shape

def verdict(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        cause = error.__cause__ if "`gpurqa doctor`" in str(error) else error
        return f"{type(cause).__name__} {gpu.is_cuda_error(error)}"
    return "ok"

wave = np.sin(np.arange(2_000) / 50)
square = find_shape(np.pad(np.full((300, 300), 200, np.uint8), 5))
"""


def printed(code, **machine):
    return simulator.printed(PRELUDE + dedent(code), **machine)


@pytest.fixture
def untried(monkeypatch):
    """Forget what earlier tests found out about the GPU, and afterwards what this one did."""
    monkeypatch.setattr(gpu, "_try_device", gpu._try_device.__wrapped__)


def test_without_cupy(untried, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert gpu.device_count() == 0
    assert "`cuda12` or `cuda13`" in gpu.unavailable()
    assert not any(line.startswith("GPU") for line in gpu.describe())
    assert gpu.identity() == "no GPU"
    with gpu.importing_library():
        print("a library's greeting")
    assert not capsys.readouterr().out


@pytest.mark.parametrize("error", ["ImportError", "OSError"])
def test_a_cupy_that_does_not_load(error, untried, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text(
        f"raise {error}('====\\nOriginal error:\\n  no libcudart.so.12\\n====')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    assert "does not load (no libcudart.so.12)" in gpu.unavailable()
    assert gpu.device_count() == 0


@pytest.mark.parametrize("error", [RuntimeError, MemoryError, OSError, GpurqaError])
def test_our_own_errors_are_not_the_gpus(error):
    with pytest.raises(error) as raised:
        raise error("in this test") from ValueError()
    assert not gpu.is_cuda_error(raised.value)


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"devices": 0}, "finds no GPU (cudaErrorNoDevice"),
        ({"busy": [0]}, "full or taken (cudaErrorDevicesUnavailable"),
        ({"memory": 0}, "full or taken (Out of memory"),
        ({"compile_error": "cupy_"}, "cannot compile or run a kernel"),
        ({"compile_error": "probe"}, "cannot compile or run a kernel"),
        ({"fail_after": 0}, "cannot compile or run a kernel (cudaErrorLaunchFailure"),
    ],
)
def test_a_gpu_that_cannot_work_gives_a_reason_and_no_error(machine, reason):
    code = (
        "gpu.share.worker = 0; gpu.describe(); gpu.identity(); print(gpu.device_count(), gpu.unavailable())"
    )
    [line] = printed(code, **machine)
    assert line.startswith(str(machine.get("devices", 1)))
    assert reason in line


@pytest.mark.simulator
def test_only_the_gpu_that_is_taken_is_unavailable():
    code = "print(gpu.unavailable() is None); gpu.share.worker = 1; print(gpu.unavailable() is None)"
    assert printed(code, devices=2, busy=[0]) == ["False", "True"]


@pytest.mark.simulator
@pytest.mark.parametrize("devices", [0, 1])
def test_a_home_that_cannot_be_written(devices, tmp_path):
    (home := tmp_path / "a file").touch()
    (scratch := tmp_path / "scratch").mkdir()
    [reason] = printed(
        "print(gpu.unavailable())", devices=devices, home=home, variables={"TMPDIR": str(scratch)}
    )
    assert reason == "None" if devices else "finds no GPU" in reason
    assert not any(scratch.iterdir())


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("machine", "errors"),
    [
        ({"memory": 300_000}, ["GpurqaError", "OutOfMemoryError"]),
        ({"memory": 1_000}, ["OutOfMemoryError", "OutOfMemoryError"]),
        ({"fail_after": 3}, ["CUDARuntimeError", "CUDARuntimeError"]),
    ],
)
def test_a_gpu_that_fails_at_work_is_recognised(machine, errors):
    code = """
        print(verdict(gpurqa.quantify, [wave] * 3, backend="cuda"))
        print(verdict(standard_labels.count, [square] * 3, "cuda"))
    """
    assert printed(code, **machine) == [f"{error} True" for error in errors]


@pytest.mark.simulator
def test_every_library_s_failures_are_recognised_and_bad_input_is_not():
    code = """
        cupy = gpu.activate()
        from cupy_backends.cuda.libs import cublas, nvrtc
        print(verdict(gpurqa.quantify, wave, backend="cuda"))
        print(verdict(cublas.check_status, 13))
        print(verdict(nvrtc.getPTX, 0))
        print(verdict(cupy.cuda.driver.check_status, 719))
        print(verdict(getattr, cupy.cuda, "cusolver"))
        print(verdict(cupy.zeros(3).reshape, 2))
    """
    *failures, bad_input = printed(code, compile_error="plot_bits")
    errors = "CompileException", "CUBLASError", "NVRTCError", "CUDADriverError", "ImportError"
    assert failures == [f"{error} True" for error in errors]
    assert bad_input == "ValueError False"


@pytest.mark.simulator
def test_importing_a_library_prints_nothing_and_keeps_the_memory_pool():
    code = """
        standard_labels.count([find_shape(np.pad(np.full((3, 3), 200, np.uint8), 5))], "cuda")
        cupy = gpu.activate()
        with gpu.importing_library():
            cupy.cuda.set_allocator(None)  # as cuML does, with an allocator of its own
        pool = cupy.get_default_memory_pool()
        before, array = pool.used_bytes(), cupy.empty(512, np.uint8)
        print(pool.used_bytes() - before)
    """
    assert printed(code) == ["512"]


@pytest.mark.simulator
@pytest.mark.parametrize(("cucim", "ending"), [(True, "; cuCIM 26."), (False, "; no cuCIM")])
def test_identity(cucim, ending):
    [identity] = printed("print(gpu.identity())", cucim=cucim)
    assert identity.startswith("host simulator, 1.0 GiB, compute capability 9.0; CUDA driver 13.0; CuPy 14.")
    assert ending in identity


@pytest.mark.simulator
def test_a_worker_keeps_its_gpu_and_share_in_every_thread(tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print(gpu.device_count(), gpu_memory.budget())
        gpu.share.worker, gpu.share.workers = 5, 12
        print(gpu_memory.budget())
        ThreadPoolExecutor().submit(gpurqa.quantify, wave[:50], backend="cuda").result()
    """
    assert printed(code, devices=3, memory=16_000_000, log=tmp_path) == ["3 4000000", "1000000"]
    assert set(simulator.Counts.read(tmp_path).launches_by_device) == {2}
