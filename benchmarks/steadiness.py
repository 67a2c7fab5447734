"""How many predictions change when only the image does: `python -m benchmarks.steadiness [SET...]`.

Each fold of a real set is predicted by a model of the other folds, as it is and after each change. Only the
public API is used, so another release can be measured too:
`PYTHONPATH=RELEASE GPURQA_DATA=FOLDER python benchmarks/steadiness.py`.
"""

import argparse
import logging
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import gpurqa
from benchmarks.common import SETS, data_folder, print_heading, print_row

FOLDS = 5
FOOTER_ROWS = {"zooscan": 31}
"""The instrument writes its footer below the picture, whichever way the object lies."""
ORIGINAL = "as it is"


def as_jpeg(image: np.ndarray) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_UNCHANGED)


def above_footer(move: Callable[[np.ndarray], np.ndarray], image: np.ndarray, rows: int) -> np.ndarray:
    """Move the picture, and put the footer back below it. The narrower of the two is padded with white."""
    if not rows:
        return move(image)
    parts = move(image[:-rows]), image[-rows:]
    width = max(part.shape[1] for part in parts)
    white = {"borderType": cv2.BORDER_CONSTANT, "value": (255, 255, 255)}
    return np.vstack([cv2.copyMakeBorder(part, 0, 0, 0, width - part.shape[1], **white) for part in parts])


CHANGES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "quarter turn": lambda image, footer: above_footer(np.rot90, image, footer),
    "mirror": lambda image, footer: above_footer(np.fliplr, image, footer),
    "JPEG 75": lambda image, _: as_jpeg(image),
    "10% more light": lambda image, _: cv2.convertScaleAbs(image, alpha=1.1),
    "10% less light": lambda image, _: cv2.convertScaleAbs(image, alpha=0.9),
}
"""Each takes an image and the rows of its footer. More light is cut off at white, as in a camera."""


def write_changes(archive: Path, most: int, folder: Path) -> None:
    """Write up to `most` images of a set as PNG, in a zip of class folders for each change."""
    with zipfile.ZipFile(archive) as opened:
        names = sorted(name for name in opened.namelist() if not name.endswith("/"))
        files = {name: opened.read(name) for name in names[:: -(-len(names) // most)]}
    images = {
        name: cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_ANYCOLOR) for name, file in files.items()
    }
    for title, change in {ORIGINAL: lambda image, _: image, **CHANGES}.items():
        with zipfile.ZipFile(folder / f"{title}.zip", "w") as written:
            for name, image in images.items():
                changed = change(image, FOOTER_ROWS.get(archive.stem, 0))
                written.writestr(f"{name}.png", cv2.imencode(".png", changed)[1].tobytes())


def predictions(tables: dict[str, pd.DataFrame], features: str, folds: int) -> pd.DataFrame:
    """Give the label of each tested object, and its class in each table. One that fails has no class."""
    original = tables[ORIGINAL]
    original = original[original["status"] == "ok"]
    by_class = original.sample(frac=1, random_state=0).sort_values("label", kind="stable")
    tested = []
    for fold in range(folds):
        held_out = by_class.iloc[fold::FOLDS].set_index("id")
        model = gpurqa.train(original[~original["id"].isin(held_out.index)], features=features)
        classes = {
            title: gpurqa.predict(model, table[table["id"].isin(held_out.index)]).set_index("id")["predicted"]
            for title, table in tables.items()
        }
        tested.append(pd.DataFrame({"label": held_out["label"], **classes}))
    return pd.concat(tested).astype(object).fillna("")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--images", type=int, default=8000, help="the most that are taken from a set")
    parser.add_argument("--features", default="default")
    parser.add_argument("--folds", type=int, choices=range(1, FOLDS + 1), default=FOLDS, help="to predict")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if (data := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    print_heading("Predictions that change, in percent", "Set", "Objects", "Accuracy", *CHANGES)
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            write_changes(data / f"{name}.zip", options.images, Path(folder))
            tables = {
                title: gpurqa.extract(
                    Path(folder, f"{title}.zip"), features=options.features, workers=options.workers
                )
                for title in (ORIGINAL, *CHANGES)
            }
        found = predictions(tables, options.features, options.folds)
        shares = [found["label"] == found[ORIGINAL], *(found[title] != found[ORIGINAL] for title in CHANGES)]
        print_row(name, f"{len(found):,}", *(f"{100 * share.mean():.1f}" for share in shares))


if __name__ == "__main__":
    main()
