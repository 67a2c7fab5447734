"""How `gpurqa extract` scales: `python -m benchmarks.scaling`.

Throughput and peak memory against objects, outline length, batch size and workers. Each point is one whole
command, start-up included. With `--million`, the check of one million objects instead.
"""

import argparse
import hashlib
import platform
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import psutil
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.common import data_folder, image_files
from gpurqa._core.threads import usable_cores
from gpurqa.pipeline.tables import open_table
from gpurqa.sources.shards import SHARD_OBJECTS

ZIP_OBJECTS = 25_000
OUTLINE_LENGTHS = (150, 500, 1500, 4000)
BATCH_SIZES = (125, 500, 2000, 8000)
AXES = {
    "objects": ("objects", "Objects"),
    "length": ("length", "Outline length (points)"),
    "batch": ("batch", "Objects in a batch"),
    "strong": ("workers", "Workers, with the job fixed"),
    "weak": ("workers", "Workers, with the job for each fixed"),
}
# The command line, with another batch size. Only the process that lists the input needs to know it.
COMMAND = "from gpurqa import cli; cli.progress.start_no_idle_threads(); "
COMMAND += "from gpurqa.sources import shards; shards.SHARD_OBJECTS = {}; cli.main()"


def drawn_images(length: int) -> list[bytes]:
    """Draw 50 lobed shapes with about this many outline points, as PNG files."""
    rng, radius = np.random.default_rng(length), length / 6.2
    angle = np.linspace(0, 2 * np.pi, length, endpoint=False)
    files = []
    for _ in range(50):
        reach = 1 + sum(0.2 / k * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in range(2, 8))
        points = radius * (1.5 + reach * np.array([np.cos(angle), np.sin(angle)]))
        image = np.zeros((int(3 * radius),) * 2, np.uint8)
        files.append(cv2.imencode(".png", cv2.fillPoly(image, [points.T.astype(np.int32)], 200))[1].tobytes())
    return files


class Bench:
    """Makes sources in a scratch folder, and measures commands on them."""

    def __init__(self, scratch: Path, options: argparse.Namespace, client) -> None:
        self.scratch, self.options, self.client = scratch, options, client
        self.output = scratch / "out.parquet"
        self.workers = sum(client.nthreads().values()) if client else options.workers
        archive = data_folder() and data_folder() / "ndsb.zip"
        self.real = bool(archive and archive.exists())
        self.images = list(image_files(archive)) if self.real else drawn_images(OUTLINE_LENGTHS[0])
        random.Random(0).shuffle(self.images)

    def source(self, count: int, length: int | None = None) -> Path:
        """Make a folder of zips with this many images. Whole zips are hard links to one file."""
        folder = self.scratch / f"{length or 'usual'}-{count}"
        if not folder.exists():
            folder.mkdir()
            images = drawn_images(length) if length else self.images
            suffix = "png" if images[0].startswith(b"\x89PNG") else "jpg"
            for start in range(0, count, ZIP_OBJECTS):
                path, size = folder / f"{start:09d}.zip", min(ZIP_OBJECTS, count - start)
                if start and size == ZIP_OBJECTS:
                    path.hardlink_to(folder / f"{0:09d}.zip")
                    continue
                with zipfile.ZipFile(path, "w") as archive:
                    for number, image in enumerate(islice(cycle(images), size)):
                        archive.writestr(f"{number:06d}.{suffix}", image)
        return folder

    def measure(self, experiment, count, workers, length=None, batch=SHARD_OBJECTS, fresh=True) -> dict:
        """Run one command, check its table, and give its time and the peak memory of all its processes."""
        if fresh:
            shutil.rmtree(self.output, ignore_errors=True)
        where = ["--scheduler", self.options.scheduler] if self.client else ["--workers", str(workers)]
        command = [sys.executable, "-c", COMMAND.format(batch), "extract", self.source(count, length), *where]
        command += ["-o", self.output, "--features", self.options.features, "--backend", self.options.backend]
        with tempfile.TemporaryFile("w+") as log:
            start, peak = time.perf_counter(), 0
            with subprocess.Popen(command, stdout=log, stderr=log) as process:
                while process.poll() is None:
                    peak = max(peak, self.memory(process.pid))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
            seconds = time.perf_counter() - start
            log.seek(0)
            if process.returncode:
                sys.exit(log.read())
        row = {
            "experiment": experiment,
            "objects": count,
            "workers": workers,
            "length": length,
            "batch": batch,
        }
        row |= {"seconds": seconds, "per_second": count / seconds, "peak_mib": peak / 2**20}
        print(
            f"{experiment:8} {count:>10,} objects {workers:3} workers {seconds:8.1f} s "
            f"{row['per_second']:>9,.0f} a second {row['peak_mib']:>7,.0f} MiB",
            flush=True,
        )
        return row | {"digest": self.checked_digest(count)}

    def memory(self, pid: int) -> int:
        """Add up the resident bytes of a command's processes, and of the given cluster's workers."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values() if self.client else ()
        total = sum(worker["metrics"]["memory"] for worker in workers)
        with suppress(psutil.NoSuchProcess):
            command = psutil.Process(pid)
            total += sum(process.memory_info().rss for process in (command, *command.children()))
        return total

    def checked_digest(self, count: int) -> str:
        """Check that the output has every row and nearly all are ok, and hash its features."""
        table, digest, good = open_table(self.output), hashlib.sha256(), 0
        for batch in table.batches(["status", *table.feature_columns]):
            good += batch["status"].to_pylist().count("ok")
            digest.update(batch.drop_columns("status").to_pandas().to_numpy().tobytes())
        if table.num_rows != count or good < 0.99 * count:
            sys.exit(f"of {count:,} objects, the table has {table.num_rows:,}, and {good:,} are ok")
        return digest.hexdigest()[:16]


def experiments(bench: Bench, objects: int) -> Iterator[dict]:
    """Vary one thing at a time. A given cluster has one size, so it gives one point for workers."""
    most = bench.workers
    for count in (objects // 100, objects // 10, objects):
        yield bench.measure("objects", count, most)
    for length in OUTLINE_LENGTHS:
        yield bench.measure("length", max(most, objects * 150 // length), most, length=length)
    for batch in BATCH_SIZES:
        yield bench.measure("batch", objects, most, batch=batch)
    doubling = [] if bench.client else [2**power for power in range(most.bit_length())]
    for workers in sorted({*doubling, most}):
        yield bench.measure("strong", objects, workers)
        yield bench.measure("weak", objects // 2 * workers, workers)


def million(bench: Bench, objects: int) -> pd.DataFrame:
    """Compare two workers with one, the job with a tenth of it, and a rerun with the run."""
    tenth = bench.measure("tenth", objects // 10, 2)
    one = bench.measure("one", objects, 1)
    two = bench.measure("two", objects, 2)
    rerun = bench.measure("rerun", objects, 2, fresh=False)
    if len({one["digest"], two["digest"], rerun["digest"]}) > 1:
        sys.exit("the tables differ")
    for name, value, goal in (
        ("Speed of two workers over one", one["seconds"] / two["seconds"], "1.7 or more"),
        ("Peak memory of all processes, GiB", two["peak_mib"] / 1024, "under 2"),
        ("Time per object, over that of a tenth", tenth["per_second"] / two["per_second"], "under 1.15"),
        ("Peak memory, over that of a tenth", two["peak_mib"] / tenth["peak_mib"], "under 1.15"),
        ("Time of a rerun, over that of the run", rerun["seconds"] / two["seconds"], "under 0.1"),
    ):
        print(f"{name:40} {value:6.3f}  (goal: {goal})")
    return pd.DataFrame([tenth, one, two, rerun])


def plot(results: pd.DataFrame) -> Figure:
    """Draw throughput above peak memory, with a column for each experiment."""
    figure = Figure(figsize=(16, 6), layout="constrained")
    figure.suptitle("; ".join(results["setup"].unique()), parse_math=False)
    grid = figure.subplots(2, len(AXES), sharex="col")
    for (speed, memory), (experiment, (column, title)) in zip(grid.T, AXES.items(), strict=True):
        points = (
            results[results["experiment"] == experiment].groupby(column)[["per_second", "peak_mib"]].median()
        )
        speed.plot(points["per_second"], "o-", label="measured")
        memory.plot(points["peak_mib"], "o-", color="C1")
        if column == "workers":
            ideal = points["per_second"].iloc[0] * points.index / points.index[0]
            speed.plot(points.index, ideal, "--", color="grey", label="ideal")
            speed.legend()
        memory.set(xlabel=title, xscale="linear" if column == "workers" else "log")
        memory.set_xticks(points.index, [f"{value:,.0f}" for value in points.index])
        memory.xaxis.set_minor_locator(NullLocator())
        for axes in (speed, memory):
            axes.set_ylim(0, 1.1 * axes.dataLim.ymax)
            axes.grid(alpha=0.3)
    grid[0, 0].set_ylabel("Objects a second")
    grid[1, 0].set_ylabel("Peak memory of all processes (MiB)")
    return figure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("--million", action="store_true", help="run the check of one million objects")
    add("--objects", type=int, help="the size of a job (default: 100,000, or a million for that check)")
    add("--workers", type=int, default=usable_cores(), help="the most workers (default: all cores)")
    add("--scheduler", help="use this Dask cluster, at its present size")
    add("--append", action="store_true", help="add to earlier results, as for each size of a cluster")
    add("--backend", default="auto")
    add("--features", default="paper")
    add("--scratch", type=Path, help="where to put images and tables; a cluster's workers must see it")
    add("--results", type=Path, default=Path("build/scaling"), help="the folder for results and plots")
    options = parser.parse_args()
    options.objects = options.objects or (1_000_000 if options.million else 100_000)
    if options.objects < 100 or (options.million and options.scheduler):
        parser.error("--objects must be 100 or more, and --million runs on this machine only")
    return options


def main() -> None:
    options = parse_options()
    options.results.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.scratch))).resolve()
        client = None
        if options.scheduler:
            from distributed import Client

            client = stack.enter_context(Client(options.scheduler))
            client.wait_for_workers(1)
        bench = Bench(scratch, options, client)
        images = "ndsb.zip repeated" if bench.real else "drawn shapes"
        machine = "a Dask cluster" if client else f"{usable_cores()} {platform.machine()} cores"
        setup = f"--features {options.features} --backend {options.backend}, {images}, on {machine}"
        print(setup)
        bench.measure("warm-up", 100, 1)  # The first run of all compiles code.
        if options.million:
            million(bench, options.objects).assign(setup=setup).to_csv(
                options.results / "million.csv", index=False
            )
            return
        results = pd.DataFrame(experiments(bench, options.objects)).assign(setup=setup)
    if results[results["experiment"].isin(["batch", "strong"])]["digest"].nunique() > 1:
        sys.exit("the table depends on the batch size or the number of workers")
    path = options.results / "scaling.csv"
    if options.append and path.exists():
        results = pd.concat([pd.read_csv(path), results])
    results.to_csv(path, index=False)
    plot(results).savefig(path.with_suffix(".png"), dpi=110)
    print(f"Wrote {path} and {path.with_suffix('.png')}")


if __name__ == "__main__":
    main()
