"""Seeded properties: every back end counts exactly what the dense definition counts."""

from unittest import mock

import numpy as np
import pytest

import gpurqa
from gpurqa._core import gpu
from gpurqa._core.arrays import to_host
from gpurqa.recurrence import MEASURES, cpu, cuda, dense, formulas, kernels
from gpurqa.recurrence.batches import prepare
from gpurqa.recurrence.driver import load_engine
from gpurqa.recurrence.inputs import gather
from gpurqa.recurrence.measures import LINES
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import EVERY_TALLY, SUMS, Batch, Tallies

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
    tallied, sums = {"cuda": on_gpu, "cpu": on_cpu, "numpy": on_numpy}[backend](batch, parameters)
    counted = tallied._asdict() | {f"sums.{name}": sums.view(SUMS)[name] for name in SUMS.names}
    assert all(field.dtype == np.int64 for field in counted.values())
    return counted | {"large_eyes": np.sort(tallied.large_eyes), "samples": to_host(batch.samples)}


def on_numpy(batch, parameters):
    tallied = dense.tally(batch, parameters, EVERY_TALLY)
    return tallied, formulas.add_up(tallied, batch.sizes, parameters)


def on_cpu(batch, parameters):
    """`cpu` hands over only its sums, and keeps only its last series' tallies. So count each alone too."""
    columns = batch.samples.shape[1] - parameters.span + 1
    tallied = Tallies.zeros(len(batch.sizes), columns)
    for b in range(len(batch.sizes)):
        with mock.patch.object(cpu, "take_steps", wraps=cpu.take_steps) as kernel:
            cpu.count(Batch(*(field[b : b + 1] for field in batch)), parameters, EVERY_TALLY)
        for field, own in zip(tallied, kernel.call_args.args[-2], strict=True):
            field[b] = own[0, :columns] if own.ndim == 2 else own[0]
    return tallied, cpu.count(batch, parameters, EVERY_TALLY)


def on_gpu(batch, parameters):
    """`cuda` hands over only its sums, so take the tallies from the kernels that add them up."""
    with mock.patch.object(kernels, "launch", wraps=kernels.launch) as launch:
        steps = cuda.count(batch, parameters, EVERY_TALLY)
        with pytest.raises(StopIteration) as end:
            while True:
                next(steps)
    sums, sizes = end.value.value, to_host(batch.sizes)
    arrays = {name: [to_host(each) for each in arguments] for (name, *arguments), _ in launch.call_args_list}
    *_, diagonals, verticals, gaps, degrees, _ = arrays["add_up_lines"]
    *_, walk_steps, _, _ = arrays["add_up_terms"]
    *_, firsts, root_counts, roots, cells, _ = arrays["add_up_eyes"]
    walks = walk_steps.cumsum(axis=1) * (np.arange(walk_steps.shape[1]) < sizes[:, None])
    small_eyes, large_eyes = np.zeros((2, *degrees.shape), np.int64)
    for b, (first, count) in enumerate(zip(firsts, root_counts, strict=True)):
        symmetric, halves = np.divmod(cells[roots[first : first + count]].astype(np.int64), 2**31)
        eyes = np.repeat(halves * (1 + symmetric), 2 - symmetric)
        np.add.at(small_eyes[b], eyes[eyes <= sizes[b]], 1)
        large_eyes[b, : np.sum(eyes > sizes[b])] = eyes[eyes > sizes[b]]
    onsets = (sums.view(SUMS)[name].ravel() for name in ("onset_span", "onset_steps"))
    return Tallies(*onsets, diagonals, verticals, gaps, degrees, walks, small_eyes, large_eyes), sums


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


@pytest.fixture
def as_if_long(monkeypatch):
    """Treat short series as very long ones are treated: in portions, on several threads, or streamed."""
    monkeypatch.setattr(cpu, "_MAX_WHOLE_LENGTH", 0)
    monkeypatch.setattr(cpu, "_MIN_SIDE", 512)
    monkeypatch.setattr(cpu, "usable_threads", lambda: 3)
    monkeypatch.setattr(cuda, "_MAX_SMALL_WIDTH", 0)
    monkeypatch.setattr(cuda, "_MAX_CELLS_AT_ONCE", 1)


@pytest.mark.usefixtures("as_if_long")
@pytest.mark.parametrize(
    ("kind", "n", "theiler"), [("outline", 1100, 1), ("outline", 1024, 530), ("noise", 1030, 0)]
)
def test_a_series_in_portions(kind, n, theiler):
    series = KINDS[kind](np.random.default_rng(6), n)
    assert_same_tallies([series], Parameters(m=2, eps=1.0, theiler=theiler), "cpu")


@pytest.mark.usefixtures("as_if_long")
@pytest.mark.parametrize(
    "options",
    [
        {"theiler": 0, "norm": "maximum", "eps": 1},
        {"theiler": 40, "norm": "manhattan", "lmin": 3, "vmin": 4},
        {"m": 2, "tau": 1, "rate": 0.2},
    ],
)
def test_streamed_lines(options, backend):
    rng = np.random.default_rng(6)
    series = [outline_like(rng, 160), rng.normal(size=129), rng.integers(0, 3, 64), [1]]
    options = options | {"measures": [*LINES, "t1", "t2", "rpde"]}
    found, expected = (gpurqa.quantify(series, **options, backend=name) for name in (backend, "numpy"))
    np.testing.assert_array_equal(found, expected)


def test_each_measure_alone_has_the_bits_that_it_has_among_all(backend):
    series = [make(np.random.default_rng(6), 70) for make in KINDS.values()]
    expected = gpurqa.quantify(series, theiler=2, backend="numpy")
    for name in MEASURES:
        found = gpurqa.quantify(series, measures=name, theiler=2, backend=backend)
        np.testing.assert_array_equal(found, expected[[name]], err_msg=name)


@pytest.mark.parametrize("circular", [True, False])
def test_more_eyes_than_the_forest_of_cpu_holds(circular):
    rng = np.random.default_rng(6)
    series = [rng.normal(size=1300), np.arange(600) % 2]
    counted = assert_same_tallies(series, Parameters(m=1, eps=1.0, circular=circular), "cpu")
    assert counted["sums.eyes"].min() > 2 * 32 * (1300 + 16)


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
    for plot, oracle in zip(found, expected, strict=True):
        np.testing.assert_array_equal(plot, oracle, strict=True)


@pytest.mark.parametrize("norm", NORMS)
def test_a_fixed_rate_gives_the_same_plots(norm, backend):
    rng = np.random.default_rng(9)
    series = [make(rng, n) for make in KINDS.values() for n in (1, 2, 70)]
    assert_same_tallies([*series, np.ones(9)], Parameters(m=3, tau=2, rate=0.15, norm=norm), backend)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("eps", [0.5, 1.0, 2.0, 4.0])
def test_whole_tiles_of_black_and_white_and_of_ties(norm, eps, backend):
    stairs = np.repeat([0.0, 0.1, 1.0, 2.0], [140, 70, 135, 70])
    assert_same_tallies([stairs], Parameters(m=4, tau=1, eps=eps, zscore=False, norm=norm), backend)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shift", [0, 1e3, 1e5])
def test_a_ramp_on_which_the_triangle_inequality_is_tight(norm, shift, backend):
    ramp = np.concatenate([[-shift], np.arange(150) / 40])
    eps = {"euclidean": 2, "maximum": 1, "manhattan": 4}[norm]
    assert_same_tallies([ramp], Parameters(m=4, tau=1, eps=eps, zscore=False, norm=norm), backend)
