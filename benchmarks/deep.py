"""The feature set `deep`: `python -m benchmarks.deep [speed] [accuracy] [precision]`. It needs that extra."""

import argparse
import logging
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import gpurqa
from benchmarks.accuracy import LARGE, other_half, percent, score
from benchmarks.common import SETS, best_time, data_folder, image_files, print_heading, print_row
from gpurqa._core.backends import Backends
from gpurqa._core.threads import one_thread
from gpurqa.classify.data import gather
from gpurqa.features import catalogue
from gpurqa.features.deep import network
from gpurqa.outline import find_shape
from gpurqa.recurrence import Parameters
from gpurqa.sources.decode import decode

BOTH = "default,deep"
TIMED_OBJECTS = 160
COMPARED_OBJECTS = 1500


def speed(archives: list[Path]) -> None:
    print_heading("`deep` on one core", "Set", "Milliseconds an object")
    for archive in archives:
        shapes = [find_shape(decode(file)) for file in image_files(archive, TIMED_OBJECTS)]
        measure = partial(catalogue.measure, shapes, ["deep"], Parameters(), Backends("cpu"))
        with one_thread():
            values = measure().values
            assert np.isfinite(values).all() and values.std(axis=0).min() > 0
            print_row(archive.stem, f"{1000 * best_time(measure, 2) / len(shapes):.1f}")


def accuracy(archives: list[Path]) -> None:
    print_heading("Five-fold accuracy, in percent", "Set", "Features", "All", "95% interval", "Other half")
    for archive in archives:
        labelled = gather([gpurqa.extract_to(archive, None, features=BOTH).table], BOTH, None, None)
        for features in ("default", BOTH):
            found = score(labelled, features, "mlp", 1 if len(labelled.rows.y) > LARGE else 5)
            interval = "–".join(map(percent, found.accuracy_interval))
            print_row(
                archive.stem, f"`{features}`", percent(found.accuracy), interval, percent(other_half(found))
            )


def precision(archives: list[Path]) -> None:
    """Compare held-out objects' classes with those from a GPU's half precision, as the CPU computes that."""
    print_heading("The same class in half precision", "Set", "Objects", "Percent")
    for archive in archives:
        with zipfile.ZipFile(archive) as opened, tempfile.TemporaryDirectory() as folder:
            names = [name for name in opened.namelist() if not name.endswith("/")]
            names = names[:: -(-len(names) // (2 * COMPARED_OBJECTS))]
            learnt, tested = Path(folder, "learnt"), Path(folder, "tested")
            opened.extractall(learnt, names[::2])
            opened.extractall(tested, names[1::2])
            model = gpurqa.train(learnt, features=BOTH)
            single = gpurqa.predict(model, tested, workers=1).dropna(subset="predicted")
            with mock.patch.dict(network.PRECISIONS, cpu=torch.float16):
                half = gpurqa.predict(model, tested, workers=1).dropna(subset="predicted")
        print_row(
            archive.stem, f"{len(single):,}", percent((single["predicted"] == half["predicted"]).mean())
        )


def main() -> None:
    parts = {part.__name__: part for part in (speed, accuracy, precision)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    if (folder := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    for name in options.parts:
        parts[name]([folder / f"{each}.zip" for each in options.sets])


if __name__ == "__main__":
    main()
