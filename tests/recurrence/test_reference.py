"""Every back end against the CRP Toolbox's output and Marwan's published values."""

import json
from pathlib import Path

import pytest

import gpurqa

REFERENCE = Path(__file__).parents[1] / "reference"
TOOLBOX = json.loads((REFERENCE / "crp_toolbox.json").read_text())
ROESSLER = json.loads((REFERENCE / "marwan_roessler.json").read_text())


@pytest.mark.parametrize("case", TOOLBOX["cases"], ids=lambda case: case["name"])
def test_crp_toolbox(case, backend):
    expected = case["toolbox"] | case["departures"] | case["eyes"]
    row = gpurqa.quantify(case["series"], **case["parameters"], backend=backend).iloc[0]
    assert row.to_dict() == pytest.approx(expected, rel=1e-9, abs=1e-14)


def test_roessler(backend):
    series = [ROESSLER["series"][: case["samples"]] for case in ROESSLER["cases"]]
    table = gpurqa.quantify(series, **ROESSLER["parameters"], backend=backend)
    for (_, row), case in zip(table.iterrows(), ROESSLER["cases"], strict=True):
        assert row[list(case["published"])].to_dict() == pytest.approx(case["published"], rel=1e-7)
