import shutil
import tracemalloc
from collections import Counter

import cv2
import numpy as np
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.outline.segment import find_shape
from gpurqa.recurrence.parameters import Parameters
from gpurqa.report.figures import image_bytes
from gpurqa.report.inspection import _random_items
from gpurqa.report.method_figure import embed, label_eyes
from gpurqa.report.thumbnails import viewable
from gpurqa.sources import Listing
from gpurqa.synthetic.cruise import write_bin
from tests.report.copepod import draw_copepod
from tests.report.running import run


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eps": 1.0},
        {"circular": False},
        {"rate": 0.2},
        {"norm": "maximum", "eps": 1.0},
        {"norm": "manhattan"},
    ],
)
def test_what_is_drawn_is_what_is_measured(options):
    series, parameters = find_shape(draw_copepod()).series, Parameters(**options)
    plot = gpurqa.recurrence_plot(series, **options)
    np.testing.assert_array_equal(embed(series, parameters, 5000).plot, plot)
    thin = embed(series, parameters, 100)
    np.testing.assert_array_equal(thin.plot, plot[:: thin.step, :: thin.step])
    sizes = np.bincount(label_eyes(plot, parameters.circular).ravel())[1:]
    measured = gpurqa.quantify(series, **options).iloc[0]
    assert [len(sizes), sizes.sum(), np.median(sizes)] == list(
        measured[["eye_count", "eye_sum", "eye_median"]]
    )
    assert (np.diff(sizes) <= 0).all()


def test_one_image_gives_six_panels_with_the_tables_figures():
    row = gpurqa.extract([draw_copepod()], features="paper", eps=2.0).iloc[0]
    shown = titles(gpurqa.inspect(draw_copepod(), eps=2.0))
    assert len(shown) == 6
    assert f"{row['boundary_length']:,.0f} points" in shown[0]
    assert shown[5].endswith(f": {row['eye_count']:.0f}")


def test_a_lone_pixel_and_one_dimension_can_be_drawn():
    speck = np.zeros((9, 9), np.uint8)
    speck[4, 4] = 255
    assert image_bytes(gpurqa.inspect(speck, m=1)).startswith(b"\x89PNG")


def test_an_outline_of_30000_points_is_thinned():
    comb = np.zeros((520, 260), np.uint8)
    comb[5:10, 5:255] = comb[5:515, 5:255:8] = comb[5:515, 6:255:8] = 255
    tracemalloc.start()
    figure = gpurqa.inspect(comb)
    image_bytes(figure)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(find_shape(comb).series) > 30_000
    assert "plots show 1 point in" in figure.get_suptitle()
    assert peak < 1 << 30


def test_a_contact_sheet_shows_failures_and_names_as_they_are(shapes, tmp_path, caplog):
    shutil.copytree(shapes / "circle", tmp_path / "$\\frac$")
    (tmp_path / "$\\frac$" / "$^$.png").write_bytes(b"no image")
    cv2.imwrite(str(tmp_path / "blank.png"), np.zeros((20, 20), np.uint8))
    figure = gpurqa.inspect(tmp_path, tmp_path / "sheet.pdf")
    assert len(figure.axes) == 14
    assert sorted(text.get_text() for axes in figure.axes for text in axes.texts) == ["blank", "unreadable"]
    assert sum(len(axes.lines) for axes in figure.axes) == 12
    assert "$^$.png\n$\\frac$" in [axes.get_xlabel() for axes in figure.axes]
    assert "2 of the 14" in caplog.text
    with pytest.raises(GpurqaError, match=r"'blank.png' cannot be measured \(blank\)"):
        gpurqa.inspect(tmp_path, id="blank")


def test_the_sample_is_seeded_and_even(shapes):
    def drawn(seed):
        return [item.id for item in _random_items(Listing([*sorted(shapes.iterdir())]), 10, seed)[0]]

    assert drawn(1) == drawn(1) != drawn(2)
    assert len(set(drawn(1))) == 10
    classes = Counter(name.split("_")[0] for seed in range(60) for name in drawn(seed))
    assert len(classes) == 5
    assert all(85 < count < 155 for count in classes.values())


def test_an_object_is_found_by_id_name_or_caption(shapes, tmp_path):
    long = "a" * 30 + "0123456789.png"
    for name in ("x/one.png", "y/one.png", f"y/{long}"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(shapes / "square" / "square_000.png", tmp_path / name)
    assert gpurqa.inspect(tmp_path, id="y/one.png").get_suptitle().startswith("y/one.png")
    caption = gpurqa.inspect(tmp_path).axes[1].get_xlabel().split("\n")[0]
    assert gpurqa.inspect(tmp_path, id=caption.lstrip("…")).get_suptitle().startswith(f"y/{long}")
    with pytest.raises(GpurqaError, match=r"fits 'x/one\.png', 'y/one\.png'"):
        gpurqa.inspect(tmp_path, id="one")
    with pytest.raises(GpurqaError, match=r"no object with id='two'; ids there look like 'x/one\.png'"):
        gpurqa.inspect(tmp_path, id="two")


def test_segmentation_options_and_masks_apply():
    image, mask = draw_copepod(), np.zeros((220, 220), bool)
    mask[10:21, 10:21] = True
    assert "of 40 points" in titles(gpurqa.inspect(image, masks=mask))[0]
    assert titles(gpurqa.inspect(image, threshold=190))[0] != titles(gpurqa.inspect(image))[0]
    with pytest.raises(GpurqaError, match="40 outline points, but m and tau need 51"):
        gpurqa.inspect(image, masks=mask, tau=10, circular=False)


@pytest.mark.parametrize("kind", [np.uint16, np.float32, bool])
def test_any_image_is_viewable(kind):
    grey = draw_copepod()[..., 2]
    shown = viewable((grey / 255).astype(kind) if kind is np.float32 else grey.astype(kind), 55)
    assert (shown.shape, shown.dtype) == ((55, 55, 3), np.uint8)
    assert shown.max() > 90


def test_the_command_never_replaces_an_image(shapes, shapes_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = shutil.copy(shapes / "square" / "square_000.png", tmp_path / "a.png")
    assert run("inspect", image) == (0, "Picture: a-inspect.png\n")
    assert "--overwrite" in run("inspect", image)[0]
    assert run("inspect", image, "--overwrite", "--rate", 0.1)[0] == 0
    assert "did not write it" in run("inspect", image, "-o", image, "--overwrite")[0]
    assert "count=401" in run("inspect", shapes, "--count", 401)[0]
    shapes_table.to_parquet("table.parquet")
    assert "needs the images" in run("inspect", "table.parquet")[0]


def test_a_bins_empty_triggers_take_no_place_on_the_sheet(tmp_path):
    image = np.zeros((4, 4), np.uint8)
    write_bin(tmp_path / "D20240601T060000_IFCB000", [image] * 2 + [image[:0, :0]] * 200, 0)
    write_bin(tmp_path / "D20240601T070000_IFCB000", [image] * 10, 0)
    items, total = _random_items(Listing(tmp_path), 10, 0)
    assert (len(list(items)), total) == (10, 12)
