import subprocess
import sys

import matplotlib
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa._core.outputs import Kind, check_output
from gpurqa.report import figures


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_text_is_never_a_formula_and_pictures_are_known_as_ours(kind, tmp_path):
    before = dict(matplotlib.rcParams)
    figure = figures.new_figure(4, 3)
    axes = figures.style(figure.add_subplot(), "$\\frac$", "$^$")
    axes.barh(["$\\nothing{$", "橈脚類"], [1, 300])
    axes.set_xscale("log")
    (path := tmp_path / f"plot.{kind}").write_bytes(figures.image_bytes(figure, kind))
    assert not any(text.get_parse_math() for text in (*axes.get_yticklabels(), axes.xaxis.label))
    assert all(text.get_parse_math() for text in axes.get_xticklabels())
    assert check_output(path, Kind.REPORT, overwrite=True) == path
    assert dict(matplotlib.rcParams) == before


def test_an_unknown_format_is_named():
    with pytest.raises(GpurqaError, match=r"a\.gif.*\.png"):
        gpurqa.inspect("anything", "a.gif")


def test_long_names_keep_both_ends():
    assert figures.short("siphonophore_calycophoran_young", 15) == "siphono…n_young"
    assert figures.short("a\nb\x1b") == "a b "


def test_pyplot_is_never_loaded():
    code = "import gpurqa, sys; gpurqa.study, gpurqa.sweep, gpurqa.inspect; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "matplotlib" in modules
    assert "matplotlib.pyplot" not in modules
