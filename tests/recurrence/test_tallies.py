"""Seeded properties: every back end counts exactly what the dense definition counts."""

from unittest import mock

import numpy as np
import pytest

import gpurqa
from gpurqa._core import gpu
from gpurqa._core.arrays import to_host
from gpurqa.recurrence import cpu, cuda, kernels
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.batches import prepare
from gpurqa.recurrence.driver import load_engine
from gpurqa.recurrence.inputs import gather
from gpurqa.recurrence.measures import add_up
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import Tallies

EDGES = [1, 2, 3, 31, 32, 33, 63, 64, 65, 127, 128, 129]


@pytest.fixture
def backend(backend):
    if backend == "numpy":
        pytest.skip("numpy is the oracle")
    return backend


def outline_like(rng, n):
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    waves = sum(rng.normal() / k * np.cos(k * angle + rng.uniform(0, 7)) for k in range(1, 9))
    return waves + rng.normal(0, 0.02, n)


KINDS = {
    "outline": outline_like,
    "noise": lambda rng, n: rng.normal(size=n),
    "whole numbers": lambda rng, n: rng.integers(0, 4, n).astype(float),
}


def tallies(series, parameters, backend):
    """Return one batch's samples, tallies and sums, by name."""
    engine = load_engine(backend)
    [chunk] = gather(series).chunks()
    if backend == "cuda":
        chunk = chunk._replace(samples=gpu.activate().asarray(chunk.samples))
    batch, _ = prepare(chunk, np.arange(len(series)), engine, parameters)
    if backend == "cuda":
        tallied, sums = tallies_left_on_the_gpu(batch, parameters)
    else:
        tallied = engine.tally(batch, parameters)
        sums = add_up(tallied, parameters)
    counted = tallied._asdict() | {f"sums.{name}": field for name, field in sums._asdict().items()}
    assert all(field.dtype == np.int64 for field in counted.values())
    owners = np.repeat(np.arange(len(series)), counted["eye_counts"])
    counted["eye_sizes"] = counted["eye_sizes"][np.lexsort([counted["eye_sizes"], owners])]
    return counted | {"samples": to_host(batch.samples)}


def tallies_left_on_the_gpu(batch, parameters):
    """`cuda` hands over only its sums, so take the tallies from the kernels that add them up."""
    with mock.patch.object(kernels, "launch", wraps=kernels.launch) as launch:
        steps = cuda.count(batch, parameters)
        with pytest.raises(StopIteration) as end:
            while True:
                next(steps)
    sums = end.value.value
    arrays = {name: [to_host(each) for each in arguments] for (name, *arguments), _ in launch.call_args_list}
    *_, diagonals, verticals, gaps, degrees, _ = arrays["add_up_lines"]
    *_, walk_steps, _, _ = arrays["add_up_terms"]
    *_, firsts, root_counts, roots, cells, _ = arrays["add_up_eyes"]
    walks = walk_steps.cumsum(axis=1) * (np.arange(walk_steps.shape[1]) < to_host(batch.sizes)[:, None])
    eye_sizes = []
    for first, count in zip(firsts, root_counts, strict=True):
        for marked in cells[roots[first : first + count]].tolist():
            symmetric, half = divmod(marked, 2**31)
            eye_sizes += [2 * half] if symmetric else [half, half]
    tallied = Tallies(
        *(sums.refused, diagonals, verticals, gaps, sums.onset_span, sums.onset_steps),
        *(degrees[:, :-1], walks[:, :-1], sums.eyes, np.array(eye_sizes, np.int64)),
    )
    return tallied, sums


def assert_same_tallies(series, parameters, backend):
    found, expected = tallies(series, parameters, backend), tallies(series, parameters, "numpy")
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=f"{name} with {parameters}")
    return expected


@pytest.mark.parametrize("kind", KINDS)
def test_lengths_at_word_edges(kind, backend):
    rng = np.random.default_rng(1)
    assert_same_tallies([KINDS[kind](rng, n) for n in EDGES], Parameters(), backend)


def test_lengths_at_vector_edges(backend):
    rng = np.random.default_rng(2)
    assert_same_tallies([outline_like(rng, n) for n in (255, 256, 511, 512, 513)], Parameters(), backend)


@pytest.mark.parametrize("seed", range(24))
def test_random_parameters(seed, backend):
    rng = np.random.default_rng(seed)
    parameters = Parameters(
        m=rng.integers(1, 8),
        tau=rng.integers(1, 8),
        eps=rng.choice([0.3, 1.0, 2.0, 4.0]),
        theiler=rng.choice([0, 1, 2, 7, 70]),
        zscore=seed % 4 > 0,
        circular=seed % 5 > 0,
        norm=NORMS[seed % 3],
        lmin=(1, 2, 3, 40, 500)[seed % 5],
        vmin=(500, 1, 2, 33)[seed % 4],
    )
    extra = 0 if parameters.circular else parameters.span
    series = [make(rng, extra + rng.integers(1, 140)) for make in KINDS.values()]
    assert_same_tallies(series, parameters, backend)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (0.1, 0), (0.1, 1e6), (1e-60, 0), (1e60, 0)], ids=lambda value: f"{value:g}"
)
def test_exact_ties(norm, scale, shift, backend):
    series = np.random.default_rng(3).integers(0, 4, 70) * scale + shift
    parameters = Parameters(m=4, tau=1, eps=3 * scale, zscore=False, norm=norm)
    assert_same_tallies([series], parameters, backend)


@pytest.mark.parametrize("outlier", [1e4, 1e8, 1e20, 1e90])
@pytest.mark.parametrize("place", [0, 40])
def test_an_outlier_does_not_blur_the_rest(outlier, place, backend):
    series = np.random.default_rng(4).normal(size=70)
    series[place] = outlier
    assert_same_tallies([series], Parameters(m=2, tau=1, eps=1.0, zscore=False), backend)


@pytest.mark.parametrize("eps", [1e-100, 1e100])
def test_white_and_black_plots(eps, backend):
    rng = np.random.default_rng(5)
    assert_same_tallies([rng.normal(size=n) for n in (1, 2, 64, 65)], Parameters(eps=eps), backend)


@pytest.mark.parametrize("theiler", [1, 200])
def test_only_the_series_past_the_run_budget_is_refused(theiler, backend, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 1000)
    rng = np.random.default_rng(6)
    series = [outline_like(rng, 90), rng.normal(size=100), outline_like(rng, 100)]
    assert assert_same_tallies(series, Parameters(theiler=theiler), backend)["refused"].tolist() == [0, 1, 0]


def test_measures_have_the_same_bits_across_bucket_edges(backend, monkeypatch):
    monkeypatch.setattr("gpurqa.recurrence.batches._FREE_PADDING", 0)
    rng = np.random.default_rng(7)
    series = [outline_like(rng, n) for n in (63, 100, 79, 80, 64, 81, 1, 50)]
    together = gpurqa.quantify(series, backend=backend).to_numpy()
    alone = [gpurqa.quantify(one, backend="numpy").to_numpy()[0] for one in series]
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize("norm", NORMS)
def test_plots(norm, backend):
    rng = np.random.default_rng(8)
    series = [outline_like(rng, n) for n in (1, 64, 65, 130)]
    found = gpurqa.recurrence_plot(series, eps=1.5, norm=norm, backend=backend)
    expected = gpurqa.recurrence_plot(series, eps=1.5, norm=norm, backend="numpy")
    for plot, dense in zip(found, expected, strict=True):
        np.testing.assert_array_equal(plot, dense, strict=True)


@pytest.mark.parametrize("norm", NORMS)
def test_a_fixed_rate_gives_the_same_plots(norm, backend):
    rng = np.random.default_rng(9)
    series = [make(rng, n) for make in KINDS.values() for n in (1, 2, 70)]
    assert_same_tallies([*series, np.ones(9)], Parameters(m=3, tau=2, rate=0.15, norm=norm), backend)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_the_element_before_a_cpu_buffer_may_be_read(dtype):
    buffers = [cpu._aligned(size, dtype) for size in range(1, 200)]
    assert [len(buffer) for buffer in buffers] == list(range(1, 200))
    assert all(buffer.ctypes.data % 64 == 0 for buffer in buffers)
    assert all(buffer.ctypes.data > buffer.base.ctypes.data for buffer in buffers)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("eps", [0.5, 1.0, 2.0, 4.0])
def test_whole_tiles_of_black_and_white_and_of_ties(norm, eps, backend):
    stairs = np.repeat([0.0, 0.1, 1.0, 2.0], [140, 70, 135, 70])
    assert_same_tallies([stairs], Parameters(m=4, tau=1, eps=eps, zscore=False, norm=norm), backend)
