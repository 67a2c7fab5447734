"""The jobs that have a budget of time or memory, on all cores: `python -m benchmarks.budgets [PART...]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import Finished, command, data_folder, print_heading, print_row
from gpurqa._core.threads import usable_cores
from gpurqa.classify import load_model
from gpurqa.table import open_table

MILLION = 1_000_000
JITTER = 1e-4
"""Each repeat changes every feature by about this share, or `train` would leave it out as a copy."""


def show(job: str, finished: Finished) -> None:
    print_row(job, f"{finished.seconds:.1f}", f"{finished.peak_mib:,.0f}")


def repeated(table: Path, path: Path) -> Path:
    """Write a table's rows over and over as other objects, to a million or a little more."""
    rows, features, rng = (
        pq.read_table(table),
        set(open_table(table).feature_columns),
        np.random.default_rng(0),
    )

    def changed(name: str, repeat: int) -> pa.Array | pa.ChunkedArray:
        column = rows[name]
        if name in ("id", "pixel_hash"):
            return pc.utf8_replace_slice(column, 0, 0, f"{repeat}-")
        if name in features and pa.types.is_floating(column.type):
            return pc.multiply(column, 1 + JITTER * rng.standard_normal(len(column))).cast(column.type)
        return column

    with pq.ParquetWriter(path, rows.schema, use_dictionary=["source", "label", "status"]) as writer:
        for repeat in range(-(-MILLION // len(rows))):
            columns = [changed(name, repeat) for name in rows.column_names]
            writer.write_table(pa.table(columns, schema=rows.schema), row_group_size=10_000)
    return path


def main() -> None:
    if (folder := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    parts = sys.argv[1:] or ["study", "sweep", "train", "predict", "million"]
    print_heading(f"ndsb.zip on {usable_cores()} cores", "Job", "Seconds", "Peak MiB of the first process")
    with tempfile.TemporaryDirectory() as name:
        archive, scratch = folder / "ndsb.zip", Path(name)
        tables = {features: scratch / f"{features}.parquet" for features in ("paper", "default")}
        model, predicted = scratch / "model", scratch / "predicted.parquet"
        for features, table in tables.items():
            show(
                f"`extract --features {features}`",
                command("extract", archive, "--features", features, "-o", table),
            )
        if "study" in parts:
            show("`evaluate --model lda`, `paper`", command("evaluate", tables["paper"], "--model", "lda"))
            show("`study`", command("study", tables["paper"], "-o", scratch / "study"))
        if "sweep" in parts:
            show("`sweep` of 100 settings", command("sweep", archive, "-o", scratch / "sweep"))
            assert len(pd.read_csv(scratch / "sweep" / "scores.csv").groupby(["m", "tau", "eps"])) == 100
        if "train" in parts:
            show("`train`", command("train", tables["default"], "-o", model))
        for features, table in tables.items() if {"predict", "million"} & set(parts) else ():
            million = repeated(table, scratch / "million.parquet")
            command("train", table, "--model", "lda", "-o", model, "--overwrite")
            finished = command("predict", model, million, "-o", predicted, "--overwrite")
            found = pd.read_parquet(predicted, columns=["label", "predicted"])
            assert len(found) >= MILLION and (found["label"] == found["predicted"]).mean() > 0.3
            show(f"`predict` with `lda`, a million rows of `{features}`", finished)
        if "million" in parts:
            finished = command("train", million, "-o", model, "--overwrite")
            assert sum(load_model(model).counts) > 0.99 * MILLION
            show("`train`, a million rows", finished)


if __name__ == "__main__":
    main()
