"""What is particular to the kernels. These run on a GPU, and otherwise through test_on_host.py."""

import numpy as np
import pytest

import gpurqa
from gpurqa._core import gpu, gpu_memory
from gpurqa.recurrence import cuda, dense, formulas, inputs
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import EVERY_TALLY, SUMS, Batch, Tallies
from tests.recurrence.test_tallies import KINDS, assert_same_tallies, outline_like, tallies


@pytest.fixture(autouse=True)
def cupy():
    if reason := gpu.unavailable():
        pytest.skip(reason)
    return gpu.activate()


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of series in each batch that is counted to the end."""
    seen, count = [], cuda.count

    def noting(batch, *rest):
        sums = yield from count(batch, *rest)
        seen.append(len(batch.sizes))
        return sums

    monkeypatch.setattr(cuda, "count", noting)
    return seen


def assert_same_measures(given, series, **options):
    found = gpurqa.quantify(given, backend="cuda", **options)
    np.testing.assert_array_equal(found, gpurqa.quantify(series, backend="numpy"))


@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 63, 64, 65, 96, 97, 127, 128, 129, 160, 161, 256, 257])
def test_a_series_that_fills_its_batch(n):
    rng = np.random.default_rng(n)
    for make in KINDS.values():
        assert_same_tallies([make(rng, n)], Parameters(theiler=n % 3), "cuda")


def test_many_small_series_share_blocks():
    rng = np.random.default_rng(0)
    series = [rng.normal(size=rng.integers(1, 40)) for _ in range(300)]
    assert_same_tallies(series, Parameters(m=2, tau=1, eps=1.0), "cuda")


@pytest.mark.parametrize("theiler", [31, 32, 33, 64, 99, 100, 65_536])
def test_theiler_bands_at_word_edges(theiler):
    rng = np.random.default_rng(theiler)
    assert_same_tallies([make(rng, 100) for make in KINDS.values()], Parameters(theiler=theiler), "cuda")


@pytest.mark.parametrize("eps", [0.3, 0.6, 1.0, 1.5])
def test_eyes_that_wind_round_the_torus(eps):
    """Near percolation, eyes cross the seam many times, and some meet their own mirror images."""
    rng = np.random.default_rng(1)
    series = [rng.normal(size=rng.integers(3, 80)) for _ in range(60)]
    assert_same_tallies(series, Parameters(m=2, tau=3, eps=eps), "cuda")


@pytest.mark.parametrize("words", [1, 2, 5])
def test_plots_and_walks_in_slices(words, monkeypatch):
    monkeypatch.setattr(cuda, "_MAX_SLICE_TILES", words)
    monkeypatch.setattr(cuda, "_MAX_SLICE_WORDS", words)
    rng = np.random.default_rng(2)
    assert_same_tallies([outline_like(rng, n) for n in (20, 70, 224, 225)], Parameters(), "cuda")


def test_a_long_series():
    series = [outline_like(np.random.default_rng(3), 4_200)]
    found, expected = (tallies(series, Parameters(), backend) for backend in ("cuda", "cpu"))
    np.testing.assert_equal(found, expected)


def test_more_lines_of_one_length_than_the_table_of_logarithms_has():
    series = [np.random.default_rng(3).normal(size=800)]
    counted = assert_same_tallies(series, Parameters(m=1, eps=1.0, lmin=1), "cuda")
    assert min(counted["diagonals"].max(), counted["gaps"].max()) > 65_536


def test_counts_of_a_million_points_are_added_up_in_64_bits(cupy):
    rng = np.random.default_rng(3)
    tallies = Tallies.zeros(1, 41)
    for histogram in tallies.diagonals, tallies.verticals, tallies.gaps:
        histogram[0, 1:] = 2 ** rng.uniform(10, 38, 40)
    batch = Batch(cupy.zeros((1, 70)), cupy.asarray([40]), cupy.ones(1))
    plots = cuda._Plots(batch, Parameters(), EVERY_TALLY)
    sums = plots.new_sums()
    cuda._add_up(plots, cuda._LineTallies(*map(cupy.asarray, tallies[2:7])), Parameters(), EVERY_TALLY, sums)
    np.testing.assert_array_equal(sums.get(), formulas.add_up(tallies, np.array([40]), Parameters()))
    assert sums.get().view(SUMS)["gaps"].item() > 2**32


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("m", [1, 6, 256])
@pytest.mark.parametrize("first", [0, 1e3, 1e5])
def test_cells_closer_to_the_threshold_than_float32_can_tell(norm, m, first):
    """The two phases of an alternating series are eps apart, give or take errors of every small size."""
    rng = np.random.default_rng(m)
    step = {"euclidean": m**-0.5, "maximum": 1, "manhattan": 1 / m}[norm]
    errors = rng.normal(size=100 + m) * 10 ** rng.uniform(-10, -5, 100 + m)
    series = 0.37 + step * (np.arange(100 + m) % 2 + errors)
    series[0] = first  # the float32 pass measures from here, and so loses digits
    options = {"m": m, "tau": 1, "eps": 1.0, "zscore": False, "circular": False, "norm": norm}
    expected = gpurqa.recurrence_plot(series, backend="numpy", **options)
    np.testing.assert_array_equal(gpurqa.recurrence_plot(series, backend="cuda", **options), expected)


def test_each_series_has_its_own_threshold(cupy):
    batch = Batch(np.random.default_rng(4).normal(size=(3, 70)), np.full(3, 40), np.array([1.0, 3.0, 5.0]))
    found = cuda.plot(Batch(*map(cupy.asarray, batch)), Parameters())
    np.testing.assert_array_equal(found.get(), dense.plot(batch, Parameters()))


@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (129, 100), (2, 5_000)])
def test_sums_are_in_order(shape, cupy):
    rng = np.random.default_rng(5)
    rows = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape)
    counts = rng.integers(shape[1] // 2, shape[1], len(rows)) + 1
    found = cuda.ordered_sums(cupy.asarray(rows), cupy.asarray(counts))
    np.testing.assert_array_equal(found.get(), dense.ordered_sums(rows, counts))


def test_cupy_input(cupy):
    rows = np.random.default_rng(6).normal(size=(5, 90)).cumsum(axis=1).astype(np.float32)
    on_device, lengths = cupy.asarray(rows), [90, 1, 33, 64, 70]
    ragged = [row[:n] for row, n in zip(rows, lengths, strict=True)]
    assert_same_measures(on_device, ragged, lengths=cupy.asarray(lengths))
    assert_same_measures([cupy.asarray(row) for row in ragged], ragged)
    assert_same_measures(on_device[0], rows[0])
    assert_same_measures(on_device[:, ::-2], rows[:, ::-2])
    assert_same_measures(on_device.T, list(rows.T), lengths=[5] * 90)
    assert_same_measures(on_device[:1].T, rows[0])
    np.testing.assert_array_equal(*(gpurqa.quantify(given, backend="cpu") for given in (on_device, rows)))

    plot = gpurqa.recurrence_plot(on_device[0], backend="cuda")
    assert isinstance(plot, cupy.ndarray)
    np.testing.assert_array_equal(plot.get(), gpurqa.recurrence_plot(rows[0], backend="numpy"))


def test_nan_on_the_device_is_named(cupy):
    with pytest.raises(gpurqa.GpurqaError, match="series 0 has NaN at index 2"):
        gpurqa.quantify(cupy.asarray([1.0, 2.0, np.nan]), backend="cuda")


def test_many_chunks_under_way_at_once(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_CHUNK_SAMPLES", 256)
    rng = np.random.default_rng(10)
    rows = rng.normal(size=(40, 60)).cumsum(axis=1)
    assert_same_measures(rows, rows)
    assert_same_measures(list(rows), rows)


def test_input_that_the_callers_stream_has_yet_to_finish(cupy):
    rows = np.random.default_rng(11).normal(size=(3, 50))
    with cupy.cuda.Stream(non_blocking=True):
        assert_same_measures(cupy.asarray(rows) + 1, rows + 1)


def test_batches_follow_the_budget(batch_sizes, monkeypatch):
    monkeypatch.setattr(gpu_memory, "budget", lambda: 200_000)
    rng = np.random.default_rng(7)
    series = [outline_like(rng, 100) for _ in range(12)]
    assert_same_measures(series, series)
    assert max(batch_sizes) == cuda.capacity(100, Parameters(), EVERY_TALLY) < 12
    assert cuda.capacity(cuda.MAX_LENGTH, Parameters(), EVERY_TALLY) == 1


def test_noise_gets_smaller_batches_than_outlines(batch_sizes, monkeypatch):
    monkeypatch.setattr(gpu_memory, "budget", lambda: 600_000)
    series = np.random.default_rng(8).normal(size=(4, 400))
    assert_same_measures(series, series)
    assert max(batch_sizes) < 4 <= cuda.capacity(400, Parameters(), EVERY_TALLY)


def test_running_out_of_memory_halves_the_batch(batch_sizes, cupy, monkeypatch):
    monkeypatch.setattr(gpu_memory, "budget", lambda: 1 << 30)
    rng = np.random.default_rng(9)
    series = [outline_like(rng, 100) for _ in range(256)]
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=1 << 20)
    with cupy.cuda.using_allocator(pool.malloc):
        assert_same_measures(series, series)
    assert max(batch_sizes) < 256
