"""Imports run one way, and cost nothing until they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gpurqa
from gpurqa.synthetic.shapes import write_shapes

PACKAGE = Path(gpurqa.__file__).parent
LAYERS = [
    *("_core", "synthetic", "sources", "outline", "recurrence", "features"),
    *("pipeline", "classify", "report", "detection", "cli"),
]


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # for import_module
            names = [node.value]
        else:
            continue
        yield from (layer for name in names for layer in LAYERS if f"{name}.".startswith(f"gpurqa.{layer}."))


def test_every_sub_package_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


def test_no_layer_imports_a_later_one():
    backwards = []
    for file in PACKAGE.rglob("*.py"):
        first = file.relative_to(PACKAGE).parts[0]
        if first not in ("__init__.py", "__main__.py"):
            allowed = LAYERS[: LAYERS.index(first) + 1] if first in LAYERS else []
            backwards += [(file, layer) for layer in imported_layers(file) if layer not in allowed]
    assert not backwards


@pytest.mark.parametrize("name", gpurqa.__all__)
def test_public_names_load_and_are_documented(name):
    assert getattr(gpurqa, name).__doc__


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gpurqa", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_help_loads_no_array_library():
    loaded = modules_loaded_by("--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "numba"}


def test_a_small_extract_loads_neither_scikit_learn_nor_dask(tmp_path):
    write_shapes(tmp_path / "shapes", per_class=1)
    loaded = modules_loaded_by("extract", tmp_path / "shapes", "-o", tmp_path / "out.parquet")
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "distributed", "matplotlib"}
