"""Devices, budgets and the reasons why CUDA is unavailable, on simulated machines."""

import sys
from textwrap import dedent

import pytest

from gpurqa._core import gpu
from tests.cuda import simulator


def printed(code, **machine):
    return simulator.printed("from gpurqa._core import backends, gpu\n" + dedent(code), **machine)


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert gpu.device_count() == 0
    assert "`cuda12` or `cuda13`" in gpu.unavailable.__wrapped__()
    assert not gpu.is_cuda_error(RuntimeError())
    assert not any(line.startswith("GPU") for line in gpu.describe())


def test_a_cupy_that_does_not_load(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text(
        "raise ImportError('====\\nOriginal error:\\n  no libcudart.so.12\\n====')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert "does not load (no libcudart.so.12)" in gpu.unavailable.__wrapped__()


@pytest.mark.simulator
def test_without_a_device():
    count, reason, chosen = printed(
        "print(gpu.device_count(), gpu.unavailable(), backends.resolve('auto'), sep='\\n')", devices=0
    )
    assert (count, chosen) == ("0", "cpu")
    assert "finds no GPU" in reason


@pytest.mark.simulator
@pytest.mark.parametrize("broken", ["RawModule", "arange"])
def test_a_cupy_that_cannot_compile_is_not_chosen(broken):
    reason, chosen = printed(f"""
        import cupy
        def fail(*arguments, **options):
            raise RuntimeError("Failed to find CUDA headers")
        cupy.{broken} = fail
        print(gpu.unavailable(), backends.resolve("auto"), sep="\\n")
    """)
    assert "cannot compile or run a kernel (Failed to find CUDA headers)" in reason
    assert chosen == "cpu"


@pytest.mark.simulator
def test_a_worker_keeps_its_gpu_and_share_in_every_thread():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from gpurqa.recurrence import cuda
        print(gpu.device_count(), gpu.memory_budget())
        gpu.use(2, sharers=4)
        print(gpu.memory_budget(), ThreadPoolExecutor().submit(cuda.array, [1.0]).result().device.id)
    """
    assert printed(code, devices=3, memory=8_000_000) == ["3 4000000", "1000000 2"]


@pytest.mark.simulator
def test_only_faults_of_cuda_itself_spoil_a_worker():
    code = """
        import cupy
        from cupy.cuda import driver, memory, runtime
        errors = runtime.CUDARuntimeError(719), driver.CUDADriverError(719), memory.OutOfMemoryError(1, 1)
        for error in *errors, RuntimeError():
            print(gpu.is_cuda_error(error))
    """
    assert printed(code) == ["True", "True", "False", "False"]
