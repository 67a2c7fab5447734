"""The simulator must catch the faults that it is trusted to catch."""

import shutil

import pytest

from gpurqa.recurrence.cuda import KERNELS
from tests.cuda import simulator

RUN = """
import sys, cupy, numpy as np
from gpurqa._core import gpu
code = 'extern "C" __global__ void k(int* out) { __shared__ int s[THREADS]; int t = threadIdx.x; %s }'
out = cupy.zeros(128, np.int32)
gpu.launch(cupy.RawModule(code=code % sys.argv[1], options=gpu.OPTIONS).get_function("k"), 128, out)
print(out.tolist())
"""
REVERSED = str(list(range(127, -1, -1)))


def kernel_output(body):
    done = simulator.python("-c", RUN, body)
    return done.stdout.strip() + done.stderr


def test_a_missing_barrier_gives_a_wrong_result():
    assert kernel_output("s[t] = t; __syncthreads(); out[t] = s[127 - t];") == REVERSED
    without = kernel_output("s[t] = t; out[t] = s[127 - t];")
    assert without.startswith("[") and without != REVERSED


@pytest.mark.parametrize("barrier", [0, 1])
def test_each_barrier_of_the_plot_kernel_is_missed(barrier, tmp_path):
    file = shutil.copytree(KERNELS, tmp_path / "kernels") / "plot.cu"
    before, between, after = file.read_text().split("__syncwarp();")
    file.write_text(f"{before}{'__syncwarp();' * barrier}{between}{'__syncwarp();' * (1 - barrier)}{after}")
    code = f"""
import gpurqa, numpy as np, pathlib
from gpurqa.recurrence import cuda
cuda.KERNELS = pathlib.Path({str(file.parent)!r})
series = np.random.default_rng(0).normal(size=40)
print(np.array_equal(*(gpurqa.recurrence_plot(series, backend=b) for b in ("cuda", "numpy"))))
"""
    assert simulator.python("-c", code, sanitize=False).stdout == "False\n"


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("out[t + 1] = t;", "heap-buffer-overflow"),
        ("int* volatile p = s; p[t + 1] = t;", "global-buffer-overflow"),
        ("out[t] = 1u << t;", "shift exponent"),
        ("if (t) __syncthreads();", "barrier that others never reach"),
        ("if (t & 1) __syncwarp();\n else __syncwarp();", "different barriers"),
    ],
)
def test_faults_are_reported(body, report):
    assert report in kernel_output(body)


def test_votes_and_shuffles():
    found = kernel_output("out[t] = __popc(__ballot_sync(~0u, t < 40)) + __shfl_xor_sync(~0u, t, 1);")
    assert found == str([(32, 8, 0, 0)[t // 32] + (t ^ 1) for t in range(128)])


def test_threads_interleave_at_atomics():
    body = "const int seen = out[0]; atomicAdd(out + 1, 1); out[0] = seen + 1;"
    racy, atomic = map(int, kernel_output(body).strip("[]").split(",")[:2])
    assert racy < atomic == 128


def test_fresh_shared_memory_is_garbage():
    assert len(set(kernel_output("out[t] = ((volatile int*)s)[t];").split(","))) > 100


REFUSED = [
    "np.asarray(x)",
    "x + np.ones(4)",
    "np.ones(4) * x",
    "x + [1, 2, 3, 4]",
    "np.ones(4)[x.argmax()]",
    "range(x.argmax())",
    "cupy.zeros(x.argmax())",
    "cupy.sum(np.ones(4))",
    "cupy.concatenate([x, np.ones(4)])",
    "cupy.add(x, x, where=x > 0)",
    "x.max(initial=0)",
    "cupy.maximum.accumulate(x)",
    "cupy.unstack(x)",
    "cupy.asarray(['a'])",
    "cupy.zeros(1 << 20)",
    "sums((1,), (128,), (x, 1, 4, x))",
    "sums((1,), (128,), (x, one, x))",
    "sums((0,), (128,), (x, one, one, x))",
    "sums((1,), (128,), (x[::2], one, one, x))",
    "sums((1,), (128,), (x.astype(np.float32), one, one, x))",
    "sums((1,), (128,), (np.ones(4), one, one, x))",
]


def test_the_stand_in_refuses_what_cupy_refuses_or_misreads():
    code = """
import sys, cupy, numpy as np
from gpurqa._core import gpu
from gpurqa.recurrence.cuda import KERNELS
x, one, sums = cupy.ones(4), np.int32(1), gpu.kernel(KERNELS, "ordered_sums")
assert cupy.empty(4, np.int64).all()
for expression in sys.argv[1:]:
    try:
        eval(expression)
    except (TypeError, ValueError, AttributeError, IndexError, MemoryError, RuntimeError):
        continue
    print(expression)
"""
    allowed = ["x + np.float64(1)", "x[np.arange(2)]", "sums((1,), (128,), (x, one, one, x))"]
    done = simulator.python("-c", code, *REFUSED, *allowed, sanitize=False, memory=1 << 20)
    assert done.stdout.splitlines() == allowed, done.stderr
