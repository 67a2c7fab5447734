import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import psutil
import pytest

import gpurqa
from gpurqa.sources import shards

HELD, DEADLY = 61, 62
SPECIAL = {50: HELD, 33: DEADLY}


def picture(number, width=48):
    rng = np.random.default_rng(number)
    image = np.zeros((48, width), np.uint8)
    axes = tuple(rng.integers(6, 20, 2).tolist())
    cv2.ellipse(image, (24, 24), axes, rng.uniform(0, 180), 0, 360, int(rng.integers(150, 255)), -1)
    return image


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image)


def extract(source, **options):
    return gpurqa.extract(source, **{"features": "paper"} | options)


def assert_same(output, expected):
    found = output if isinstance(output, pd.DataFrame) else pd.read_parquet(output)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_OBJECTS", 10)


@pytest.fixture
def cruise(tmp_path):
    """80 images in two class folders, which make several shards."""
    for number in range(80):
        name = f"{'copepod' if number < 40 else 'diatom'}/{number:03d}.png"
        save(tmp_path / "cruise" / name, picture(number, SPECIAL.get(number, 48)))
    return tmp_path / "cruise"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


@pytest.fixture
def expected(cruise):
    return extract(cruise, workers=1)


class Runs:
    """Runs of the command line on the cruise, in processes that have the faults of `faults/`."""

    def __init__(self, cruise, out, folder):
        self.cruise, self.out, self.folder = cruise, out, folder
        self.started = []
        path = [str(Path(__file__).parent / "faults"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = os.environ | {"FAULTS": str(folder), "PYTHONPATH": os.pathsep.join(path)}

    def arm(self, name):
        (self.folder / name).touch()

    def disarm(self, name):
        (self.folder / name).unlink()

    def held(self):
        """Wait until a process is stuck at the held image, and give it."""
        return psutil.Process(int(wait_for(lambda: list(self.folder.glob("held-*")))[0].name[5:]))

    def start(self, *options, **popen):
        command = ["extract", self.cruise, "-o", self.out, "--features", "paper", *options]
        return self.python("-m", "gpurqa", *command, **popen)

    def python(self, *arguments, **popen):
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen,
        )
        self.started.append(process)
        return process

    def end(self, process):
        text = process.communicate(timeout=180)[0]
        assert "Traceback" not in text, text
        return process.returncode, text

    def run(self, *options, **popen):
        return self.end(self.start(*options, **popen))


@pytest.fixture
def runs(cruise, out, tmp_path):
    if os.name != "posix":
        pytest.skip("these tests send POSIX signals")
    (tmp_path / "faults").mkdir()
    runs = Runs(cruise, out, tmp_path / "faults")
    yield runs
    for process in runs.started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()
