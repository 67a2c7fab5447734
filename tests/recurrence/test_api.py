"""`quantify` and `recurrence_plot` as users call them."""

import doctest
import math

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa._core import backends
from gpurqa.recurrence import ESQ, RQA, api, cpu, dense, formulas, inputs
from gpurqa.recurrence.batches import buckets
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.tallies import EVERY_TALLY

WALKS = [np.random.default_rng(n).normal(size=n).cumsum() for n in (50, 7, 120, 64)]


def test_examples_in_the_docstrings():
    results = doctest.testmod(api)
    assert results.attempted
    assert not results.failed


def test_a_plot_counted_by_hand(backend):
    # R = 1 1 0 1    Rows 0, 1 and 3 make the one triangle.
    #     1 1 0 1
    #     0 0 1 0
    #     1 1 0 1
    options = {"m": 1, "eps": 0.5, "zscore": False, "lmin": 1, "backend": backend}
    row = gpurqa.quantify([0, 0, 1, 0], **options).iloc[0].to_dict()
    assert row == pytest.approx(
        {
            **{"rr": 6 / 12, "det": 1, "l_mean": 1, "l_max": 1, "entr": 0, "lam": 2 / 6, "tt": 2, "v_max": 2},
            **{"t1": (2 + 3 + 1) / 3, "t2": 2, "rpde": math.log(3) / math.log(4)},
            **{"clustering": 3 / 4, "transitivity": 6 / 12},
            **{"eye_count": 2, "eye_mean": 3, "eye_median": 3, "eye_sum": 6},
        }
    )


@pytest.mark.parametrize("series", [[0.0], [0.1] * 40, [5e-324, 0, 0], [1e100, -1e100]])
def test_degenerate_series_are_finite(series, backend):
    assert np.isfinite(gpurqa.quantify(series, backend=backend).to_numpy()).all()


def test_a_constant_series_recurs_everywhere(backend):
    assert gpurqa.recurrence_plot([0.1] * 40, eps=1e-9, backend=backend).all()


def test_every_form_of_input_gives_the_same_rows(monkeypatch):
    expected = pd.concat([gpurqa.quantify(walk) for walk in WALKS], ignore_index=True)
    lengths = [len(walk) for walk in WALKS]
    padded = np.array([np.pad(walk, (0, 130 - len(walk)), constant_values=np.nan) for walk in WALKS])
    monkeypatch.setattr(inputs, "MAX_CHUNK_SAMPLES", 140)
    for found in (
        gpurqa.quantify(WALKS),
        gpurqa.quantify(tuple(walk.tolist() for walk in WALKS)),
        gpurqa.quantify(iter(WALKS)),
        gpurqa.quantify(pd.Series(WALKS)),
        gpurqa.quantify([pd.Series(walk) for walk in WALKS]),
        gpurqa.quantify(padded, lengths=lengths),
        gpurqa.quantify(padded.tolist(), lengths=np.array(lengths, np.uint8)),
        gpurqa.quantify(np.asfortranarray(padded), lengths=lengths),
        gpurqa.quantify(pd.DataFrame(padded.T), lengths=lengths),
    ):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_each_column_of_a_table_is_a_series():
    columns = {"temperature": WALKS[2], "count": WALKS[2].round().astype(int)[::-1]}
    expected = gpurqa.quantify(list(columns.values())).set_axis(list(columns))
    for table in pd.DataFrame(columns), pd.DataFrame(columns).convert_dtypes(), pa.table(columns):
        pd.testing.assert_frame_equal(gpurqa.quantify(table), expected, check_exact=True)
    assert [plot.shape for plot in gpurqa.recurrence_plot(pd.DataFrame(columns))] == [(120, 120)] * 2


def test_a_single_column_is_one_series():
    column = WALKS[2][:, None]
    for given in column, column.tolist(), column.T, pd.DataFrame(column):
        np.testing.assert_array_equal(gpurqa.quantify(given), gpurqa.quantify(WALKS[2]))
    assert gpurqa.recurrence_plot(column).shape == (120, 120)


def test_many_short_series_are_measured_if_they_are_plainly_meant():
    rows = np.random.default_rng(0).normal(size=(40, 32))
    assert len(gpurqa.quantify(rows)) == 40
    np.testing.assert_array_equal(
        gpurqa.quantify(rows[:, :3], lengths=[3] * 40), gpurqa.quantify([*rows[:, :3]])
    )


def test_measures_come_in_the_order_given():
    assert list(gpurqa.quantify(WALKS, measures=("tt", "DET", "tt"))) == ["tt", "det"]
    assert list(gpurqa.quantify(WALKS, measures="esq, rqa")) == [*ESQ, *RQA]
    assert list(gpurqa.quantify(WALKS, measures="lines")) == list(RQA[:8])


def test_input_is_left_as_it_was():
    series = WALKS[0].copy()
    gpurqa.quantify(series)
    np.testing.assert_array_equal(series, WALKS[0])


def test_no_series_give_no_rows():
    assert gpurqa.quantify([]).shape == (0, 17)


def test_auto_says_what_it_chose():
    assert gpurqa.quantify(WALKS).attrs["backend"] in backends.BACKENDS


def test_a_named_back_end_never_falls_back(monkeypatch):
    monkeypatch.setattr("gpurqa._core.gpu.unavailable", lambda: "install cuda12")
    with pytest.raises(GpurqaError, match="install cuda12"):
        gpurqa.quantify(WALKS, backend="cuda")


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([[1, 2], [1, 2, np.nan]], {}, "series 1 has NaN at index 2"),
        ([1, -np.inf], {}, "-inf at index 1"),
        (np.ma.masked_equal([1, 2, 3], 2), {}, "NaN at index 1"),
        ([np.ma.masked_equal([1, 2, 3], 2)], {}, "NaN at index 1"),
        ([[1, 2], []], {}, "series 1 has 0 samples"),
        ([[1, 2], 3], {}, "series 1 is 3"),
        ([[1, 2], [[1, 2]]], {}, r"series 1 has the shape \(1, 2\)"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        ("123", {}, "'123'"),
        (["a", "b"], {}, "real numbers"),
        ([1j, 2], {}, "complex"),
        (np.zeros((2, 5)), {"lengths": [5, 6]}, r"lengths\[1\]=6"),
        (np.zeros((2, 5)), {"lengths": [5, 2.5]}, r"lengths\[1\]=2.5"),
        (np.zeros((2, 5)), {"lengths": [5]}, "must be 2 whole numbers"),
        (np.zeros(30), {"circular": False}, "30 samples.*need 31"),
        (np.zeros(65_537), {"backend": "cpu"}, "65,537 samples.*65,536.*`measures=`"),
        (np.zeros(65_537), {"measures": "eye_sum"}, "65,537 samples.*65,536"),
        (np.zeros(2_000_001), {"measures": "rr"}, "2,000,001 samples.*2,000,000"),
        (np.zeros((500, 3)), {"m": 1}, r"shape \(500, 3\).*transpose"),
        ([(1, 2, 3)] * 500, {}, r"shape \(500, 3\)"),
        (pd.DataFrame(np.zeros((2, 1000))), {}, "1,000 columns with 2 rows"),
        (pd.DataFrame({"x": range(9), "day": pd.date_range("2020", periods=9)}), {}, "column 'day'"),
        (pd.DataFrame({"x": [1, 2, 3], "y": [1, np.nan, 3]}), {}, "series 1 has NaN at index 1"),
        ([1], {"measures": ["det", "dte"]}, "measures= names 'dte'"),
        ([1], {"measures": []}, r"measures=\[\] names no"),
        ([1], {"measures": 8}, "measures= names 8"),
        (np.zeros(8_193), {"backend": "numpy"}, "8,193 samples.*8,192"),
        ([1], {"m": 0}, "m=0"),
        ([1], {"m": 2.5}, "m=2.5"),
        ([1], {"tau": -1}, "tau=-1"),
        ([1], {"m": 200, "tau": 1000}, "m=200 and tau=1000"),
        ([1], {"eps": 0}, "eps=0"),
        ([1], {"eps": np.nan}, "eps=nan"),
        ([1], {"rate": 10}, "rate=10"),
        ([1], {"rate": 0.1, "eps": 1}, "eps=1.0 and rate=0.1"),
        ([1], {"theiler": -1}, "theiler=-1"),
        ([1], {"lmin": 0}, "lmin=0"),
        ([1], {"zscore": "no"}, "zscore='no'"),
        ([1], {"norm": "l7"}, "'l7'"),
        ([1], {"backend": "tpu"}, "'tpu'"),
    ],
)
def test_errors_name_the_value(series, options, message):
    with pytest.raises(GpurqaError, match=message):
        gpurqa.quantify(series, **options)


@pytest.mark.parametrize("function", [gpurqa.quantify, gpurqa.recurrence_plot])
@pytest.mark.parametrize("options", [{}, {"zscore": False}, {"rate": 0.1}, {"circular": False}])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e101])
def test_every_back_end_names_a_sample_that_it_cannot_use(function, options, value, backend, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_CHUNK_SAMPLES", 100)
    series = [WALKS[0], WALKS[0], WALKS[0], np.where(np.arange(33) == 4, value, 1.0), WALKS[3]]
    with pytest.raises(GpurqaError, match=r"series 3 has \S+ at index 4"):
        function(series, backend=backend, **options)


def test_a_read_only_array_is_measured(backend):
    rows = np.array([WALKS[0], WALKS[3][:50]])
    expected = gpurqa.quantify(rows, backend="numpy")
    rows.flags.writeable = False
    np.testing.assert_array_equal(gpurqa.quantify(rows, backend=backend), expected)


def test_a_matrix_past_a_gibibyte_is_refused():
    with pytest.raises(GpurqaError, match="32,768"):
        gpurqa.recurrence_plot(np.zeros(40_000), backend="cpu")


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    expected = gpurqa.quantify(WALKS, backend="numpy")
    tally, sizes = dense.tally, []

    def cramped(batch, *rest):
        sizes.append(len(batch.sizes))
        if len(batch.sizes) > 1:
            raise MemoryError
        return tally(batch, *rest)

    monkeypatch.setattr(dense, "tally", cramped)
    pd.testing.assert_frame_equal(gpurqa.quantify(WALKS, backend="numpy"), expected)
    assert sizes == [4, 2, 1, 1, 2, 1, 1]


def test_buckets_hold_every_series_once_with_little_padding():
    sizes = np.random.default_rng(0).lognormal(5, 1, 20_000).astype(np.int64) + 1
    groups = list(buckets(sizes, np.arange(len(sizes)), lambda n: cpu.capacity(n, Parameters(), EVERY_TALLY)))
    assert sorted(np.concatenate(groups)) == list(range(len(sizes)))
    assert sum(len(rows) * sizes[rows].max() for rows in groups) < 1.25 * sizes.sum()


def test_threads_change_nothing(monkeypatch):
    series = WALKS * 300
    monkeypatch.setattr(cpu, "usable_threads", lambda: 1)
    alone = gpurqa.quantify(series, backend="cpu")
    monkeypatch.setattr(cpu, "usable_threads", lambda: 4)
    pd.testing.assert_frame_equal(gpurqa.quantify(series, backend="cpu"), alone, check_exact=True)


def test_logarithms_past_the_table():
    drawn = 2 ** np.random.default_rng(0).uniform(0, 43, 999)
    counts = [1, 65_536, 65_537, 2**26 - 1, 65_537 * 1024, 2**31, 2**32, *map(int, drawn)]
    logarithm = numba.njit(lambda count, table: formulas.logarithm(count, table))
    found = [logarithm(count, formulas.LOGARITHMS) for count in counts]
    np.testing.assert_allclose(found, np.log(counts), rtol=1e-15)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5, 0.999])
@pytest.mark.parametrize("scale", [1e-40, 1, 1e40])
def test_a_fixed_rate_keeps_the_nearest_pairs(rate, scale):
    series = np.random.default_rng(0).lognormal(0, 2, 45) * scale
    distances = np.abs(series[:, None] - series)
    farthest = np.sort(distances[np.triu_indices(45, 1)])[math.ceil(round(rate * 990, 9)) - 1]
    plot = gpurqa.recurrence_plot(series, m=1, zscore=False, rate=rate)
    np.testing.assert_array_equal(plot, distances <= farthest)


def test_a_fixed_rate_is_the_rr_unless_distances_tie():
    table = gpurqa.quantify([WALKS[2], [0, 1] * 20, [1] * 9], rate=0.1)
    assert table["rr"].tolist() == pytest.approx([0.1, 19 / 39, 1])


@pytest.mark.parametrize("zscore", [True, False])
def test_a_fixed_rate_gives_the_threshold_that_it_found(zscore, backend):
    table = gpurqa.quantify(WALKS, rate=0.05, zscore=zscore, backend=backend)
    assert (
        table["eps"].tolist()
        == gpurqa.quantify(WALKS, rate=0.05, zscore=zscore, measures="tt")["eps"].tolist()
    )
    for walk, (_, row) in zip(WALKS, table.iterrows(), strict=True):
        assert gpurqa.quantify(walk, eps=row["eps"], zscore=zscore).iloc[0].equals(row.drop("eps").rename(0))


def test_too_little_memory_for_one_series_is_explained(monkeypatch):
    def starved(*_):
        raise MemoryError

    monkeypatch.setattr(dense, "tally", starved)
    with pytest.raises(GpurqaError, match="too little memory for one series of 120 samples"):
        gpurqa.quantify(WALKS, backend="numpy")
