"""Imports run one way, and cost nothing until they are needed."""

import ast
import graphlib
import inspect
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

import gpurqa
from gpurqa.synthetic.shapes import write_shapes

PACKAGE = Path(gpurqa.__file__).parent
LAYERS = [
    *("_core", "synthetic", "sources", "outline", "detection", "recurrence", "features", "table"),
    *("pipeline", "classify", "report", "analysis", "export", "review", "cli"),
]
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.glob("*/**/*.py")
}


def imports(module):
    """Give the modules that one imports, wherever in it, each with the name that it takes."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from ((node.module, alias.name) for alias in node.names if node.module.startswith("gpurqa"))
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name.startswith("gpurqa"))
        elif isinstance(node, ast.Constant) and node.value in FILES:  # for import_module
            yield node.value, ""


def needs(module):
    return {f"{source}.{name}" if f"{source}.{name}" in FILES else source for source, name in imports(module)}


def layer(module):
    """The top of the package offers every layer, so only the last may use it."""
    return module.split(".")[1] if "." in module else LAYERS[-1]


def test_every_sub_package_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


def test_no_layer_imports_a_later_one():
    pairs = [(module, other) for module in FILES for other in needs(module)]
    assert not [pair for pair in pairs if LAYERS.index(layer(pair[1])) > LAYERS.index(layer(pair[0]))]


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: needs(module) for module in FILES}).prepare()


def test_a_layer_uses_only_what_the_others_offer():
    """The modules of `_core` are imported one by one, so that an error class does not cost Numba's import."""

    def is_offered(source, name):
        package = f"gpurqa.{layer(source)}"
        if source not in ("gpurqa", package):
            return (package, source.rpartition(".")[2]) in imports(package)
        return f"{source}.{name}" not in FILES or source == "gpurqa" or (source, name) in imports(source)

    foreign = [
        (module, *each)
        for module in FILES
        for each in imports(module)
        if layer(each[0]) not in (layer(module), "_core")
    ]
    assert not [each for each in foreign if not is_offered(*each[1:])]


def test_no_two_classes_have_one_name():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in FILES.values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]


def test_export_stays_a_function_when_its_package_is_imported_first():
    subprocess.run(
        [sys.executable, "-c", "import gpurqa.export.api, gpurqa; assert callable(gpurqa.export)"], check=True
    )


@pytest.mark.parametrize("name", gpurqa.__all__)
def test_public_functions_have_real_typed_parameters(name):
    if inspect.isfunction(function := getattr(gpurqa, name)):
        for parameter in inspect.signature(function).parameters.values():
            assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            assert parameter.annotation not in (parameter.empty, Any), parameter


@pytest.mark.parametrize("name", gpurqa.__all__)
def test_public_names_load_and_are_documented(name):
    assert getattr(gpurqa, name).__doc__


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gpurqa", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    names = {line.rpartition("|")[2].strip() for line in lines}
    return names | {name.partition(".")[0] for name in names}


def test_help_loads_no_array_library():
    loaded = modules_loaded_by("--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "numba"}


def test_a_small_extract_loads_neither_scikit_learn_nor_dask_nor_pandas(tmp_path):
    write_shapes(tmp_path / "shapes", per_class=1)
    loaded = modules_loaded_by("extract", tmp_path / "shapes", "-o", tmp_path / "out.parquet")
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "distributed", "matplotlib", "pandas.core"}
    again = modules_loaded_by("extract", tmp_path / "shapes", "-o", tmp_path / "again.parquet")
    assert not again & {"scipy.linalg", "numba.np.arraymath"}, "compiled code loads without the compiler"
