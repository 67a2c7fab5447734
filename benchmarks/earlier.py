"""`gpurqa extract` beside an earlier checkout's, on one core, as whole commands.

    python -m benchmarks.earlier EARLIER_FOLDER [--sets ifcb4,pollen] [--images 4000] [--repeats 3]

`--images` repeats or thins each set to that many images, which shows the cost of an object without start-up.
"""

import argparse
import os
import tempfile
import zipfile
from itertools import cycle, islice
from pathlib import Path

import pandas as pd

from benchmarks.common import command, data_folder, print_heading, print_row, use_one_core

SETS = "ifcb4,ndsb,zooscan,pollen"
MIN_SAME_STATUS, MIN_SAME_AREA, AREA_TOLERANCE = 0.995, 0.9, 0.1


def resized(archive: Path, count: int, target: Path) -> Path:
    """Write a zip of so many of an archive's images, taken evenly or over and over."""
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as copy:
        names = [name for name in source.namelist() if not name.endswith("/")]
        for number, name in enumerate(islice(cycle(names[:: max(len(names) // count, 1)]), count)):
            copy.writestr(name.replace("/", f"/{number}-"), source.read(name), compresslevel=1)
    return target


def extract(checkout: Path, archive: Path, output: Path) -> tuple[float, float]:
    """Give the seconds of one run, by the clock and of the processor. Bytecode is kept, as when installed."""
    environment = {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": ""}
    before = os.times()
    seconds = command("extract", archive, "-o", output, "--overwrite", "--workers", 1, **environment).seconds
    after = os.times()
    return (
        seconds,
        after.children_user + after.children_system - before.children_user - before.children_system,
    )


def check(earlier: Path, present: Path) -> tuple[int, float]:
    """Require the same objects of both tables. Give their number, and the share that have the same area."""
    old, new = (pd.read_parquet(path, columns=["id", "status", "area"]) for path in (earlier, present))
    assert old["id"].tolist() == new["id"].tolist(), "the rows differ"
    assert (old["status"] == new["status"]).mean() >= MIN_SAME_STATUS, "the statuses differ"
    same = ((new["area"] / old["area"] - 1).abs() <= AREA_TOLERANCE).mean()
    assert same >= MIN_SAME_AREA, f"only {same:.1%} of the areas agree"
    return len(new), same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path, help="the folder that holds the earlier package `gpurqa`")
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--images", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not (options.earlier / "gpurqa" / "__init__.py").is_file():
        parser.error(f"{options.earlier} holds no package gpurqa")
    if (data := data_folder()) is None:
        parser.error("set GPURQA_DATA to the folder of real images")
    use_one_core()

    checkouts = options.earlier.resolve(), Path(__file__).resolve().parents[1]
    columns = "Set", "Images", "Areas within 10%", "Earlier (s)", "Now (s)", "Ratio", "Ratio of CPU time"
    print_heading("extract, default features", *columns)
    for name in options.sets.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            archive = data / f"{name}.zip"
            archive = (
                resized(archive, options.images, Path(scratch, archive.name)) if options.images else archive
            )
            runs = [
                (checkout, archive, Path(scratch, f"{at}.parquet")) for at, checkout in enumerate(checkouts)
            ]
            for run in runs:  # This also compiles what each needs.
                extract(*run)
            count, same = check(*(output for _, _, output in runs))
            rounds = [[extract(*run) for run in runs] for _ in range(options.repeats)]
        (old, old_cpu), (new, new_cpu) = (
            map(min, zip(*times, strict=True)) for times in zip(*rounds, strict=True)
        )
        figures = f"{old:.2f}", f"{new:.2f}", f"{old / new:.2f}×", f"{old_cpu / new_cpu:.2f}×"
        print_row(name, f"{count:,}", f"{same:.1%}", *figures)


if __name__ == "__main__":
    main()
