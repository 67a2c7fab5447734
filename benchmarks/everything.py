"""Every command and function beside its peer or its floor, on one core: `python -m benchmarks.everything`.

Needs the extra `bench` and the real images. A function is timed warm, and a command with its start-up.
"""

import argparse
import logging
import random
import sys
import tempfile
import zipfile
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import gpurqa
from benchmarks import common, formats, peers
from benchmarks.common import best_time, command, print_heading, print_row
from gpurqa.outline.segment import find_shape
from gpurqa.synthetic.coccolith_fields import draw_field


def heading(title: str) -> None:
    print_heading(title, "What", "Objects", "Seconds", "Beside", "Its seconds", "Times as long")


def row(what: str, objects: int, own, beside: str = "", other=None) -> None:
    """Time two calls. Quick ones are repeated."""
    seconds = [best_time(call, 1) for call in (own, other) if call]
    seconds = [
        min(took, best_time(call)) if took < 0.5 else took
        for took, call in zip(seconds, (own, other), strict=False)
    ]
    compared = (beside, f"{seconds[1]:.2g}", f"{seconds[0] / seconds[1]:,.2f}") if other else ("", "", "")
    print_row(what, f"{objects:,}", f"{seconds[0]:.3g}", *compared)


def real_images(archive: Path, count: int) -> formats.Labelled:
    """Give shuffled images, repeated if need be. A small number is drawn from four classes."""
    with zipfile.ZipFile(archive) as opened:
        names = [name for name in opened.namelist() if not name.endswith("/")]
        if count < 1000:
            names = [
                name
                for name in names
                if name.startswith(
                    ("acantharia_protist/", "copepod_calanoid/", "diatom_chain_tube/", "protist_star/")
                )
            ]
        random.Random(0).shuffle(names)
        images = [(Path(name).parent.name, opened.read(name)) for name in names[:count]]
    return list(islice(cycle(images), count))


def read_and_decode(path: Path) -> None:
    if path.suffix == ".zip":
        files = common.image_files(path)
    else:
        files = (
            file.read_bytes() for file in path.rglob("*") if file.suffix in (".jpg", ".bmp", ".png", ".roi")
        )
    for _ in formats.decoded(files):
        pass


def extract_paper(source) -> None:
    table = gpurqa.extract(source, features="paper", workers=1)
    assert (table["status"] == "ok").mean() > 0.98


def commands(images: formats.Labelled, scratch: Path, model: Path) -> None:
    count, source = len(images), formats.image_zip(images, scratch / "images")
    table, predicted = scratch / "table.parquet", scratch / "predicted.parquet"
    decoding = ("reading and decoding", lambda: read_and_decode(source))
    reading = ("reading the table", lambda: pd.read_parquet(table))

    def both(name: str, given: tuple, output: Path | None, beside: tuple, **options) -> None:
        flags = [part for key, value in options.items() for part in (f"--{key}", value)]
        flags += ["-o", output, "--overwrite"] if output else []
        label = " ".join([name, *(path.stem.upper() for path in given), *map(str, flags[: 2 * len(options)])])
        row(f"`gpurqa {label}`", count, lambda: command(name, *given, *flags), *beside)
        if count < 1000 and hasattr(gpurqa, name):  # on a large input, start-up makes no difference
            stored = {"output": output, "overwrite": True} if output else {}
            row(
                "the same in Python",
                count,
                lambda: getattr(gpurqa, name)(*given, **options, **stored),
                *beside,
            )

    both("extract", (source,), table, decoding)
    assert len(pd.read_parquet(table, columns=["id"])) == count
    both("status", (table,), None, reading)
    both("predict", (model, source), predicted, decoding)
    from_images = pd.read_parquet(predicted)["predicted"]
    both("predict", (model, table), predicted, reading)
    assert pd.read_parquet(predicted)["predicted"].equals(from_images)
    both(
        "export",
        (predicted,),
        scratch / "counts.csv",
        ("reading the table", lambda: pd.read_parquet(predicted)),
    )
    both("inspect", (source,), scratch / "sheet.png", decoding)
    if count > 1:
        both("evaluate", (table,), None, reading, features="paper", model="lda")
        both("train", (table,), scratch / "trained.model", reading)
        both("study", (table,), scratch / "study", reading)
        both("sweep", (source,), scratch / "sweep", decoding, m=6, tau=6)


def functions(images: formats.Labelled, model: Path) -> None:
    pixels = list(formats.decoded(file for _, file in images))
    shapes = [find_shape(image) for image in pixels[:2000] if image.min() < 128]
    masks = list(islice(cycle([shape.mask.view(np.uint8) for shape in shapes]), len(images)))
    series = list(islice(cycle([shape.series for shape in shapes]), len(images)))
    count, few = len(images), series[:2000]
    decoding = ("decoding", lambda: [None for _ in formats.decoded(file for _, file in images)])
    row("`extract` of arrays, `paper`", count, lambda: extract_paper(pixels), *decoding)
    extractor = gpurqa.FeatureExtractor("paper", errors="nan")
    row("`FeatureExtractor`, `paper`", count, lambda: extractor.fit_transform(pixels), *decoding)
    tracing = (
        "OpenCV's `findContours`",
        lambda: [len(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)) for mask in masks],
    )
    row("`distance_series`", count, lambda: [len(gpurqa.distance_series(mask)) for mask in masks], *tracing)
    row(
        "`quantify`",
        count,
        lambda: gpurqa.quantify(series),
        "AccRQA",
        lambda: list(map(peers.accrqa_measures, series)),
    )
    row(
        "`recurrence_plot`",
        len(few),
        lambda: gpurqa.recurrence_plot(few),
        "SciPy's `cdist`",
        lambda: list(map(dense_plot, few)),
    )
    if count == 1:
        row("`load_model`", 1, lambda: gpurqa.load_model(model), "reading the file", model.read_bytes)


def dense_plot(series: np.ndarray) -> np.ndarray:
    x = np.resize(series, len(series) + 30)
    vectors = np.lib.stride_tricks.sliding_window_view(x / (x.std(ddof=1) or 1), 31)[:, ::6]
    return cdist(vectors, vectors, "sqeuclidean") < 9


def spiral(size: int) -> np.ndarray:
    turn = np.linspace(0, 8 * np.pi, 2000)
    points = size / 2 + size / 55 * turn * np.array([np.cos(turn), np.sin(turn)])
    return cv2.polylines(np.zeros((size, size), np.uint8), [points.T.astype(np.int32)], False, 200, 3)


def untuned_series() -> None:
    heading("Series that the engine was not tuned to")
    outlines = common.outlines_near(500, 100)
    circle = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 88, 1, -1)
    cases = {
        "white noise, N = 500": (list(np.random.default_rng(0).normal(size=(100, 500))), {}),
        "a circle, N = 500": ([gpurqa.distance_series(circle)] * 100, {}),
        "a spiral, N = 3,300": ([gpurqa.distance_series(spiral(320))] * 5, {}),
        "outlines, eps = 0.1": (outlines, {"eps": 0.1}),
        "outlines, eps = 10": (outlines, {"eps": 10.0}),
        "outlines, m = 10": (outlines, {"m": 10}),
    }
    for name, (series, options) in cases.items():
        found = gpurqa.quantify(series[0], **options)
        assert found.equals(gpurqa.quantify(series[0], **options, backend="numpy"))
        row(
            name,
            len(series),
            lambda series=series, options=options: gpurqa.quantify(series, **options),
            "AccRQA",
            lambda series=series, options=options: [peers.accrqa_measures(one, **options) for one in series],
        )
    row(
        "outlines, rate = 0.1",
        100,
        lambda: gpurqa.quantify(outlines, rate=0.1),
        "a fixed eps",
        lambda: gpurqa.quantify(outlines),
    )


def sources(data: Path, images: formats.Labelled, scratch: Path) -> None:
    heading("`extract --features paper` in Python, by format and by kind of object")
    paths = {
        name: (write(images, scratch / write.__name__), len(images))
        for name, write in formats.FORMATS.items()
    }
    speck = np.pad(np.full((3, 3), 200, np.uint8), 2)
    huge = cv2.GaussianBlur(cv2.resize(spiral(600), (3000, 3000)), (0, 0), 2)
    for name, image, count in ("3 × 3 specks", speck, 5000), ("a spiral 3,000 pixels wide", huge, 3):
        file = cv2.imencode(".jpg", image)[1].tobytes()
        paths[name] = formats.image_zip([("one", file)] * count, scratch / str(count)), count
    for name in common.SETS[1:]:
        paths[f"{name}.zip"] = data / f"{name}.zip", sum(1 for _ in common.image_files(data / f"{name}.zip"))
    for name, (path, count) in paths.items():
        row(
            name,
            count,
            lambda path=path: extract_paper(path),
            "reading and decoding",
            lambda path=path: read_and_decode(path),
        )


def the_rest(scratch: Path) -> None:
    heading("Other commands")
    cv2.imwrite(scratch / "field.png", draw_field(100).image)
    found = scratch / "found"
    row(
        "`gpurqa detect`, 2,048 × 2,048",
        1,
        lambda: command("detect", scratch / "field.png", "-o", found, "--overwrite"),
    )
    row(
        "the same in Python",
        1,
        lambda: gpurqa.detect(scratch / "field.png", found, overwrite=True),
        "reading and decoding",
        lambda: cv2.imread(scratch / "field.png"),
    )
    row("`gpurqa demo`", 250, lambda: command("demo", "-o", scratch / "demo"))
    row("`gpurqa doctor`", 0, lambda: command("doctor"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["functions", "series", "sources", "commands", "rest"])
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 100, 100_000])
    options = parser.parse_args()
    if (data := common.data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    common.use_one_core()
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        scratch, archive = Path(name), data / "ndsb.zip"
        model = scratch / "model"
        gpurqa.train(formats.image_zip(real_images(archive, 200), scratch / "training"), model)
        for part in options.parts:
            if part in ("functions", "commands"):
                heading(part.capitalize())
                for count in options.counts:
                    images = real_images(archive, count)
                    functions(images, model) if part == "functions" else commands(images, scratch, model)
            elif part == "sources":
                sources(data, real_images(archive, 10_000), scratch)
            else:
                {"series": untuned_series, "rest": lambda: the_rest(scratch)}[part]()


if __name__ == "__main__":
    main()
