"""The simulator must catch the faults that it is trusted to catch."""

import shutil
from textwrap import dedent

import pytest

from gpurqa.recurrence import kernels
from tests.cuda import simulator

pytestmark = pytest.mark.simulator

RUN_BODIES = """
import sys, cupy, numpy as np
code = 'extern "C" __global__ void k(int* out) { __shared__ int s[128]; int t = threadIdx.x; %s }'
for body in sys.argv[1:]:
    out = cupy.zeros(128, np.int32)
    cupy.RawModule(code=code % body).get_function("k")((1,), (128,), (out,))
    print(*out.tolist())
"""
both_builds = pytest.mark.parametrize("sanitize", [False, True], ids=["ptx", "g++"])


def outputs(*bodies, sanitize):
    """Run kernels with these bodies in one block of 128 threads, and return what each wrote."""
    done = simulator.python("-c", RUN_BODIES, *bodies, sanitize=sanitize)
    assert done.returncode == 0, done.stderr
    return [list(map(int, line.split())) for line in done.stdout.splitlines()]


@both_builds
def test_threads_interleave_as_they_may_on_a_gpu(sanitize):
    with_barrier, without_barrier, counters, fresh, votes, exchanged = outputs(
        "s[t] = t; __syncthreads(); out[t] = s[127 - t];",
        "s[t] = t; out[t] = s[127 - t];",
        "const int seen = out[0]; atomicAdd(out + 1, 1); out[0] = seen + 1;",
        "out[t] = ((volatile int*)s)[t];",
        "out[t] = __popc(__ballot_sync(~0u, t < 40));",
        "out[t] = __shfl_xor_sync(~0u, t, 1) + __shfl_up_sync(~0u, t, 3);",
        sanitize=sanitize,
    )
    assert with_barrier == list(range(127, -1, -1)) != without_barrier
    racy, atomic = counters[:2]
    assert racy < atomic == 128
    assert len(set(fresh)) > 100
    assert votes == [(32, 8, 0, 0)[t // 32] for t in range(128)]
    assert exchanged == [(t ^ 1) + (t - 3 * (t % 32 >= 3)) for t in range(128)]


@pytest.mark.parametrize("barrier", [0, 1])
def test_each_barrier_of_the_plot_kernel_is_missed(barrier, tmp_path):
    file = shutil.copytree(kernels.FOLDER, tmp_path / "kernels") / "plot.cu"
    before, between, after = file.read_text().split("__syncwarp();")
    file.write_text(f"{before}{'__syncwarp();' * barrier}{between}{'__syncwarp();' * (1 - barrier)}{after}")
    code = f"""
        import gpurqa, numpy as np, pathlib
        from gpurqa.recurrence import kernels
        kernels.FOLDER = pathlib.Path({str(file.parent)!r})
        series = np.random.default_rng(0).normal(size=40)
        print(np.array_equal(*(gpurqa.recurrence_plot(series, backend=b) for b in ("cuda", "numpy"))))
    """
    assert simulator.printed(code) == ["False"]


@pytest.mark.parametrize(
    ("body", "sanitize", "report"),
    [
        ("out[t + 1] = t;", True, "heap-buffer-overflow"),
        ("int* volatile p = s; p[t + 1] = t;", True, "global-buffer-overflow"),
        ("out[t] = 1u << t;", True, "shift exponent"),
        ("if (t) __syncthreads();", True, "barrier that others never reach"),
        ("if (t & 1) __syncwarp();\n else __syncwarp();", True, "different barriers"),
        ("*(long long*)(out + 1) = t;", False, "misaligned address"),
        ("__trap();", False, "trap is not simulated"),
    ],
)
def test_faults_are_reported(body, sanitize, report):
    done = simulator.python("-c", RUN_BODIES, body, sanitize=sanitize)
    assert done.returncode
    assert report in done.stderr


def test_arguments_that_a_gpu_would_misread_are_refused():
    code = """
        import cupy, numpy as np
        source = 'extern "C" __global__ void k(double* x, int n) { x[0] = n; }'
        kernel, x, one = cupy.RawModule(code=source).get_function("k"), cupy.zeros(4), np.int32(1)
        strided, single, on_host = x[::2], cupy.zeros(4, np.float32), np.ones(1)
        for arguments in (x, one), (x, 1), (x,), (strided, one), (single, one), (on_host, one):
            try:
                kernel((1,), (1,), arguments)
                print(x.get()[0])
            except TypeError as error:
                print(error)
    """
    assert simulator.printed(code, sanitize=True) == [
        "1.0",
        "argument 1 of k must be a NumPy scalar",
        "k takes 2 arguments, not 1",
        "argument 0 of k must be contiguous",
        "argument 0 of k must be float64, not float32",
        "argument 0 of k must be a CuPy array",
    ]


TWO_STREAMS = """
import cupy, cupyx
from tests.cuda import simulator
copies, kernels = cupy.cuda.Stream(non_blocking=True), cupy.cuda.get_current_stream()
pinned, on_gpu = cupyx.empty_pinned(4), cupy.zeros(4)
pinned[:] = 1
kernels.synchronize()
"""


def test_work_that_is_not_waited_for_has_not_happened():
    code = """
        on_gpu.set(pinned, copies)
        print((on_gpu + 1).get()[0])  # The kernel does not wait for the copy.
        pinned[:] = 5  # Nor does the host.
        kernels.wait_event(copies.record())
        (on_gpu + 1).get(out=pinned, blocking=False)
        print(pinned[0])
        kernels.record().synchronize()
        print(pinned[0])
    """
    assert simulator.printed(TWO_STREAMS + dedent(code)) == ["1.0", "5.0", "6.0"]


def test_an_early_upload_overwrites_what_a_kernel_has_yet_to_read():
    code = TWO_STREAMS + "result = on_gpu + 1; on_gpu.set(pinned, copies); print(result.get()[0])"
    assert simulator.printed(code, early_uploads=True) == ["2.0"]


def test_only_a_pinned_copy_beside_unfinished_kernels_counts_as_overlapped():
    code = """
        cases = (pinned, copies, 1), (pinned.copy(), copies, 1), (pinned, kernels, 1), (pinned, copies, 0)
        for source, stream, launches in cases:
            with simulator.counting() as counts:
                results = [cupy.arange(4) for _ in range(launches)]
                on_gpu.set(source, stream)
                on_gpu.get()
            print(counts.launches, counts.blocking_reads, counts.uploaded_bytes, counts.overlapped_bytes)
    """
    assert simulator.printed(TWO_STREAMS + dedent(code)) == ["1 1 32 32", "1 1 32 0", "1 1 32 0", "0 1 32 0"]


def test_each_thread_has_its_device_and_each_device_its_memory(tmp_path):
    code = """
        import cupy
        from concurrent.futures import ThreadPoolExecutor
        first = cupy.zeros(4)
        cupy.cuda.Device(1).use()
        in_a_new_thread = ThreadPoolExecutor().submit(cupy.cuda.runtime.getDevice).result()
        print(cupy.cuda.runtime.getDeviceCount(), in_a_new_thread)
        cupy.arange(4).get()
        cupy.RawKernel('extern "C" __global__ void k(double* x) { *x = 1; }', "k")((1,), (1,), (first,))
        cupy.cuda.runtime.deviceSynchronize()
    """
    visible = {"CUDA_VISIBLE_DEVICES": "0,2"}
    done = simulator.python("-c", dedent(code), devices=3, variables=visible, log=tmp_path)
    assert done.stdout == "2 0\n"
    assert "k was given another device's memory" in done.stderr
    assert "cudaErrorIllegalAddress" in done.stderr
    assert simulator.Counts.read(tmp_path).launches_by_device == {2: 1}


@pytest.mark.parametrize(
    ("machine", "outcomes"),
    [
        ({"fail_after": 1}, ["ok", "CUDARuntimeError", "CUDADriverError"]),
        ({"memory": 5_000}, ["ok", "OutOfMemoryError", "ok"]),
        ({"busy": [0]}, ["CUDARuntimeError"] * 3),
        ({"compile_error": "cupy_arange"}, ["CompileException"] * 3),
    ],
)
def test_injected_failures(machine, outcomes):
    code = """
        import cupy
        for size in 1, 1000, 1:
            try:
                cupy.arange(size).get()
                print("ok")
            except Exception as error:
                print(type(error).__name__)
    """
    assert simulator.printed(code, **machine) == outcomes


def test_nothing_loads_until_cupy_is_imported():
    code = "import sys; print([name for name in ('cupy', 'cuda.bindings', 'numpy') if name in sys.modules])"
    assert simulator.printed(code) == ["[]"]
