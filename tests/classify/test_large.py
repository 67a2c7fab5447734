"""Training sets that are too large to hold, tried on small ones by lowering the limit."""

import errno
import io
import pickle
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpurqa
from gpurqa.classify.contract import MODELS
from gpurqa.classify.models import mlp, rows
from gpurqa.table import open_table
from tests.classify.helpers import STANDARD, as_table, blobs

X, Y = blobs((150, 100, 50), width=len(STANDARD))


@pytest.fixture
def lower_limit(monkeypatch):
    def lower():
        monkeypatch.setattr(rows, "MAX_HELD_BYTES", 1000)
        monkeypatch.setattr(rows, "PASS_ROWS", 64)

    return lower


@pytest.mark.parametrize("model", MODELS)
def test_rows_in_a_scratch_file_give_the_same_results(model, lower_limit, monkeypatch):
    monkeypatch.setattr(mlp, "MIN_STEPS", 40)
    monkeypatch.setattr(mlp, "MAX_STEPS", 40)
    table = as_table(X, Y)
    table.loc[7, STANDARD[2]] = np.nan
    table = pd.concat([table[:20], table], ignore_index=True)
    held = gpurqa.evaluate(table, model=model, folds=2, backend="cpu")
    expected = held.model.assess(X)
    lower_limit()
    stored = gpurqa.evaluate(table, model=model, folds=2, backend="cpu")
    assert isinstance(stored.labelled.rows.x, rows.LazyRows)
    np.testing.assert_array_equal(stored.labelled.rows.x, held.labelled.rows.x)
    assert stored.to_json() == held.to_json() and stored.accuracy > 0.8
    assert stored.labelled.left_out == {"missing values": 2, "listed twice": 19}
    for found, wanted in zip(stored.model.assess(X), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.01 if model == "mlp" else 1e-4)


def test_stored_rows_are_indexed_and_pickled_as_an_array_is(lower_limit):
    lower_limit()
    stored = rows.collected(np.array_split(X, 7), len(X), X.shape[1])
    for chosen in (slice(None, None, 7), slice(0), Y == 1, np.array([5, 6, 6, 0, -1, 1])):
        np.testing.assert_array_equal(stored[chosen], X[chosen])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stored)), X)


def test_a_large_table_with_no_usable_row_is_refused(lower_limit):
    lower_limit()
    with pytest.raises(gpurqa.GpurqaError, match="status ok and all its features"):
        gpurqa.train(as_table(X * np.nan, Y))


def test_a_full_disk_is_explained(lower_limit, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    lower_limit()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: io.BufferedRandom(Full(), buffering))
    with pytest.raises(gpurqa.GpurqaError, match=r"No space left.*TMPDIR"):
        gpurqa.train(as_table(X, Y))


def test_streaming_a_table_does_not_hold_what_was_read(tmp_path):
    table = pa.table({STANDARD[0]: np.random.default_rng(0).random(500_000)})
    table = table.append_column("id", pa.nulls(len(table), pa.string()))
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=10_000)
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() for _ in open_table(tmp_path / "a.parquet").batches(STANDARD[:1])]
    assert max(held) - before < table[STANDARD[0]].nbytes / 2
