"""Ten million predictions are summed in under 2 GiB. Set GPURQA_LARGE=1 to run this, and give -s."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpurqa.sources.samples import Sample

ROWS, CLASSES, AT_ONCE = 10_000_000, 121, 100_000
PEAK = "from gpurqa import export; import resource, sys; export(*sys.argv[1:]); "
PEAK += "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)"


@pytest.mark.skipif(
    not os.environ.get("GPURQA_LARGE") or sys.platform != "linux", reason="set GPURQA_LARGE=1"
)
@pytest.mark.parametrize("samples", [5_000, 25_000])
def test_peak_memory(samples, tmp_path):
    rng = np.random.default_rng(0)
    names = pa.array([f"D2024_{k:05}_IFCB000" for k in range(samples)])
    classes = pa.array([f"plankton class {k}" for k in range(CLASSES)])

    def part(start):
        numbers = np.arange(start, start + AT_ONCE)
        sample = names.take(numbers * samples // ROWS)
        columns = {"source": sample, "id": pa.array(numbers).cast(pa.string()), "sample": sample}
        columns |= {
            "status": pa.repeat("ok", AT_ONCE),
            "predicted": classes.take(rng.choice(CLASSES, AT_ONCE)),
        }
        return pa.table(columns | {"unsure": rng.random(AT_ONCE) < 0.2, "biovolume_um3": rng.random(AT_ONCE)})

    attrs = json.dumps(
        {"gpurqa_samples": json.dumps([asdict(Sample(name, 5.0)) for name in names.to_pylist()])}
    )
    with pq.ParquetWriter(
        tmp_path / "p.parquet", part(0).schema.with_metadata({"PANDAS_ATTRS": attrs})
    ) as file:
        for start in range(0, ROWS, AT_ONCE):
            file.write_table(part(start))
    command = [sys.executable, "-c", PEAK, tmp_path / "p.parquet", tmp_path / "counts.parquet"]
    mebibytes = float(subprocess.check_output(command))
    counts = pd.read_parquet(tmp_path / "counts.parquet", columns=["count", "per_litre"])
    assert len(counts) == samples * CLASSES and counts["count"].sum() == ROWS
    assert counts["per_litre"].sum() == pytest.approx(ROWS / 0.005)
    print(f"{samples:,} samples: {mebibytes:,.0f} MiB")
    assert mebibytes < 2048
