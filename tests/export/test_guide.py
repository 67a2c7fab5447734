"""The commands of docs/cruise.md, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpurqa import GpurqaError
from gpurqa.synthetic.cruise import EMPTY_DEPTH_M, per_litre, write_cruise
from tests.report.running import run
from tests.review.driving import NEEDS_BROWSER, Labeller, User, chromium, served

GUIDE = Path(__file__).parents[2] / "docs" / "cruise.md"


def label_from_nothing(table, labels):
    Path(labels).unlink()
    truth = write_cruise("the same cruise").set_index("id")["class"].to_dict()
    with served(table, labels) as server, chromium() as browser:
        labeller = Labeller(User(browser, server.link), truth)
        labeller.name_groups(8)
        labeller.review_each_class()


@pytest.mark.parametrize("in_the_page", [False, pytest.param(True, marks=NEEDS_BROWSER)])
def test_the_guide_recovers_the_generated_profiles(tmp_path, monkeypatch, in_the_page):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    for program, *arguments in map(shlex.split, "".join(blocks).splitlines()):
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        elif arguments[0] == "review":
            if in_the_page:
                label_from_nothing(arguments[1], arguments[3])
        else:
            assert (program, run(*arguments)[0] or 0) == ("gpurqa", 0)

    profile = pd.read_csv(tmp_path / "profile.csv")
    depth = profile["depth_from_m"] + 5
    truth = pd.Series(np.vectorize(per_litre)(profile["class"], depth))
    assert truth.between(profile["per_litre_low"], profile["per_litre_high"]).mean() > 0.9
    assert (profile["per_litre"].sum() / truth.sum()) == pytest.approx(1, abs=0.1)
    assert profile["per_litre"][depth == EMPTY_DEPTH_M].tolist() == [0] * 4
    assert all((tmp_path / name).stat().st_size for name in ("outlines.png", "profile.png", "ecotaxa.zip"))


def test_a_cruise_follows_from_its_seed_and_replaces_nothing(tmp_path):
    def files(name, seed):
        write_cruise(tmp_path / name, seed)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert files("a", 1) == files("b", 1) != files("c", 2)
    with pytest.raises(GpurqaError, match="not empty"):
        write_cruise(tmp_path / "a")
