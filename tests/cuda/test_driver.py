"""What `quantify` asks of a GPU, counted by the simulator: its launches, waits, copies and devices."""

from textwrap import dedent

import pytest

from tests.cuda import simulator

pytestmark = pytest.mark.simulator

MAX_LAUNCHES = 30
MAX_BLOCKING_READS = 2
MAX_INSTRUCTIONS = 250_000
"""PTX warp instructions for an outline of 500 samples."""

PRELUDE = """
import cupy, gpurqa, numpy as np
from benchmarks.common import generated_outline
from gpurqa._core import gpu
from gpurqa.recurrence import driver, inputs
from tests.cuda import simulator

rng = np.random.default_rng(0)

def outlines(count, n):
    return [generated_outline(n, rng) for _ in range(count)]

def counted(series, given=None, **options):
    '''Check a call against `cpu`, and return its counts.'''
    given = series if given is None else given
    gpurqa.quantify(series[:1], backend="cuda")  # The first call on a GPU also uploads a table.
    with simulator.counting() as counts:
        found = gpurqa.quantify(given, backend="cuda", **options)
    np.testing.assert_array_equal(found, gpurqa.quantify(series, backend="cpu", **options))
    return counts
"""


def printed(code, **machine):
    return simulator.printed(PRELUDE + dedent(code), **machine)


def test_a_batch_takes_few_launches_and_waits():
    code = """
        series, noise = outlines(8, 100), rng.normal(size=(8, 100))
        for counts in counted(series), counted(noise), counted(series, cupy.asarray(series)):
            print(counts.launches, counts.blocking_reads)
    """
    lines = printed(code)
    assert len(lines) == 3
    for launches, blocking_reads in (map(int, line.split()) for line in lines):
        assert 0 < launches <= MAX_LAUNCHES
        assert 0 < blocking_reads <= MAX_BLOCKING_READS


def test_the_lines_of_a_million_points_need_no_plot_and_few_launches_and_waits():
    """The simulator skips the kernels here. The plot would take 116 GiB."""
    code = """
        series = rng.normal(size=1_000_000)
        driver.refuse_values = lambda *_: None  # A dry run reads the flag of a lone series as true.
        gpurqa.quantify(series[:9], measures="lines", backend="cuda")
        with simulator.counting() as counts:
            gpurqa.quantify(series, measures="lines", backend="cuda")
        print(counts.launches, counts.blocking_reads)
    """
    launches, blocking_reads = map(int, printed(code, dry=True, memory=100 << 20)[0].split())
    assert 0 < launches <= MAX_LAUNCHES
    assert 0 < blocking_reads <= MAX_BLOCKING_READS


def test_an_outline_takes_few_instructions():
    [instructions] = printed("print(counted(outlines(100, 500)).instructions // 100)")
    assert 0 < int(instructions) <= MAX_INSTRUCTIONS


CHUNKS = """
inputs.MAX_CHUNK_SAMPLES = 512
series = outlines(48, 64)
"""


@pytest.mark.parametrize("early_uploads", [False, True])
def test_every_chunk_but_the_first_is_packed_and_copied_while_kernels_are_unfinished(early_uploads):
    code = """
        for counts in counted(series), counted(np.array(series)):
            overlapped_chunks = counts.overlapped_bytes / (512 * 8)
            print(counts.launches_by_kernel["plot_bits"], counts.blocking_reads, overlapped_chunks)
    """
    assert printed(CHUNKS + dedent(code), early_uploads=early_uploads) == ["6 12 5.0"] * 2


KERNELS_DO_NOT_WAIT = "cupy.cuda.Stream.wait_event = lambda stream, event: None"
HOST_DOES_NOT_WAIT = "cupy.cuda.Event.synchronize = lambda event: None"
CHUNKS_SHARE_A_BUFFER = """
buffer, copies = cupy.empty(512), cupy.cuda.Stream(non_blocking=True)
def upload(samples):
    buffer[: len(samples)].set(samples.copy(), copies)
    cupy.cuda.get_current_stream().wait_event(copies.record())
    return buffer[: len(samples)]
driver.gpu_memory.upload = upload
"""


@pytest.mark.parametrize(
    ("fault", "early_uploads", "outcome"),
    [
        (KERNELS_DO_NOT_WAIT, False, "Arrays are not equal"),
        (HOST_DOES_NOT_WAIT, False, "Negative dimensions"),  # from garbage in place of the number of nodes
        (CHUNKS_SHARE_A_BUFFER, True, "Arrays are not equal"),
    ],
    ids=["kernels do not wait for copies", "the host does not wait", "chunks share a buffer"],
)
def test_a_missing_wait_spoils_the_results(fault, early_uploads, outcome):
    done = simulator.python("-c", f"{PRELUDE}{CHUNKS}{fault}\ncounted(series)", early_uploads=early_uploads)
    assert outcome in done.stderr


def test_a_batch_that_fits_only_by_itself_waits_for_its_turn():
    code = """
        inputs.MAX_CHUNK_SAMPLES = 3_000
        launches = counted(outlines(3, 3_000)).launches_by_kernel
        print(launches["extend"], launches["add_up_terms"])
    """
    started, finished = map(int, printed(code, memory=2_600_000)[0].split())
    assert started > finished == 3


def test_which_gpus_a_call_uses():
    code = """
        def show(counts):
            print(sorted(counts.launches_by_device))

        series = outlines(9, 40) + outlines(3, 90)
        padded = np.array(outlines(6, 40))
        with cupy.cuda.Device(1):
            on_second = cupy.asarray(padded)
        show(counted(series))
        driver.MIN_CELLS_FOR_ALL_GPUS = 5_000
        show(counted(series))
        show(counted(series[-1:]))
        show(counted(series, rate=0.1))
        show(counted(padded))
        show(counted(padded, on_second))
        show(counted(padded, list(on_second)))
        print(cupy.cuda.Device().id, gpurqa.recurrence_plot(on_second[0], backend="cuda").device.id)
        plots = (gpurqa.recurrence_plot(series, backend=backend) for backend in ("cuda", "cpu"))
        print(all(map(np.array_equal, *plots)))
        gpu.share.worker, gpu.share.workers = 2, 3
        show(counted(series))
        show(counted(padded, on_second))
    """
    assert printed(code, devices=3) == [
        "[0]",  # a small call
        "[0, 1, 2]",  # a large one
        "[0]",  # but of one series
        *["[0, 1, 2]"] * 2,
        *["[1]"] * 2,  # CuPy input
        "0 1",
        "True",
        "[2]",  # a process with a GPU of its own
        "[1]",
    ]
