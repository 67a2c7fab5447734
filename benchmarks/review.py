"""How much work labelling is, and how quick the page is on a million objects.

    python -m benchmarks.review [labelling] [million]

Both drive the real page in Chromium, in a window of 1,600 × 1,000 pixels.
"""

import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.compute as pc

import gpurqa
from benchmarks.common import data_folder
from benchmarks.formats import ifcb_bins, image_zip
from gpurqa.table import folder
from gpurqa.table.user_tables import read_labels
from tests.review.driving import Labeller, User, chromium, served

CLASSES, OBJECTS = 10, 5000
COPIES = 50


def ndsb_images():
    with zipfile.ZipFile(data_folder() / "ndsb.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".jpg")]
        return [(name.split("/")[-2], archive.read(name)) for name in names]


def labelling(scratch: Path):
    images = ndsb_images()
    commonest = [label for label, _ in Counter(label for label, _ in images).most_common(CLASSES)]
    images = [image for image in images if image[0] in commonest]
    images = [images[at] for at in np.random.default_rng(0).permutation(len(images))[:OBJECTS]]
    truth = {f"all/{number}.jpg": f"c{commonest.index(label):02}" for number, (label, _) in enumerate(images)}
    gpurqa.extract_to(
        image_zip([("all", file) for _, file in images], scratch / "images"), scratch / "t.parquet"
    )
    with served(scratch / "t.parquet", scratch / "labels.csv") as server, chromium() as browser:
        user = User(browser, server.link)
        labeller = Labeller(user, truth)
        labeller.name_groups(CLASSES)
        while labeller.review_each_class():
            pass
    assert read_labels(scratch / "labels.csv") == truth
    print(f"{OBJECTS:,} objects labelled in {user.actions:,} actions: {user.actions / OBJECTS:.3f} each")


def million_rows(scratch: Path) -> Path:
    """Measure a zip and five bins of 10,000 images each, and link them 50 times under other names."""
    images, cruise, output = ndsb_images()[::3][:10_000], scratch / "cruise", scratch / "million.parquet"
    (first := cruise / "00").mkdir(parents=True)
    image_zip(images, first / "net")
    ifcb_bins(images, first / "bins")
    table = gpurqa.extract_to(first, scratch / "first.parquet", pixel_size=0.36).table
    parts = [replace(table, parts=[part]).read() for part in table.parts]
    output.mkdir()
    manifest = folder.Manifest(table.record, [str(cruise)], finished=True)
    for copy in (cruise / f"{number:02}" for number in range(COPIES)):
        if copy != first:
            shutil.copytree(first, copy, copy_function=os.link)
        for rows in parts:
            source = pc.replace_substring(rows["source"], str(first), str(copy))
            name = folder.part_name(len(manifest.parts), "0" * 24 + "-" + "0" * 12)
            manifest.parts[name] = {"ok": len(rows)}
            rows = rows.set_column(0, "source", source).replace_schema_metadata(
                table.schema.metadata or {"": ""}
            )
            folder.write_part(output / name, rows, folder.PartCounts(manifest.parts[name], Counter()))
    (output / folder.SAMPLES).write_text("[]")
    manifest.write(output)
    return output


def million(scratch: Path):
    table = million_rows(scratch)

    def timed(*keys):
        start = time.perf_counter()
        user.press(*keys)
        return time.perf_counter() - start

    with chromium() as browser:
        start = time.perf_counter()
        with served(table, scratch / "million.csv") as server:
            user = User(browser, server.link, waits_for_features=False)
            print(f"the page opens in {time.perf_counter() - start:.1f} s")
            user.page.wait_for_selector(".group", timeout=300_000)
            print(f"it has groups after {time.perf_counter() - start:.1f} s")
            user = User(browser, server.link)
            print(f"all features are read after {time.perf_counter() - start:.1f} s")
            assert user.text("#progress-text") == "0 of 1,000,000 labelled"
            for name in ("one", "two"):
                user.press("g")
                user.click(".group", at=len(user.classes()))
                user.press("Enter")
                user.type(name)
            print(f"learning takes {timed('l'):.1f} s")
            for view in ("by confidence", "by similarity", "by size", "at random"):
                if view == "at random":
                    user.click("#views button", 2)
                else:
                    user.page.select_option("#sort", label=view)
                    user.wait()
                seconds = [timed("ArrowRight") for _ in range(7)]
                assert user.page.locator(".cell img").count() == 200
                print(f"turning a page {view}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")
            print(f"confirming a page and showing the next takes {timed('Enter'):.2f} s")
            peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(f"the server's peak memory is {int(peak) / 2**20:.2f} GiB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["labelling", "million"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"labelling": labelling, "million": million}[part](Path(scratch))
