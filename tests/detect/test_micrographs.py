"""What real micrographs hold beside coccoliths, and the real ones themselves."""

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks.detection import SET_ASIDE_FIELDS, TUNING_FIELDS, score_real_field
from gpurqa.detection import network
from gpurqa.detection.search import Search, search_field
from gpurqa.outline import above_data_bar
from tests.detect.drawing import bar, blank, ellipse, photograph, polygon

pytestmark = pytest.mark.filterwarnings("error")


def objects(image):
    return search_field(image, Search()).objects


def placolith(height, width, axes, ground=0):
    """Draw a ribbed shield in the middle of a plain ground."""
    rows, columns = np.indices((height, width))
    z = (columns - width / 2) / axes[0] + 1j * (rows - height / 2) / axes[1]
    shield = 150 + 25 * np.cos(30 * np.angle(z)) + 50 * (abs(z) < 0.5) - 130 * (abs(z) < 0.35)
    return photograph(np.where(abs(z) < 1, shield, ground), noise=0)


@pytest.mark.parametrize("fields", [TUNING_FIELDS, SET_ASIDE_FIELDS], ids=["tuning", "set aside"])
def test_real_fields(data, fields):
    totals = pd.DataFrame([score_real_field(data / "micrographs" / name) for name in fields]).sum()
    assert totals["found"] >= 0.8 * totals["clear"]
    assert totals["real"] >= 0.9 * totals["detections"]


@pytest.mark.parametrize(("name", "rows"), [("huxleyi-close.png", 648), ("ooze.jpg", 770)])
def test_real_data_bars(data, name, rows):
    grey = cv2.imread(str(data / "micrographs" / name), cv2.IMREAD_GRAYSCALE)
    assert above_data_bar(grey) == pytest.approx(rows, abs=2)


@pytest.mark.parametrize("angle", [0, 90])
@pytest.mark.parametrize(
    ("length", "thickness", "tick"), [(30, 3, 18), (90, 4, 18), (120, 9, 50), (250, 6, 40)]
)
def test_a_scale_bar_with_end_ticks_is_nothing(length, thickness, tick, angle):
    image = polygon(photograph(blank()), (200, 200), bar(length, thickness), angle, 255)
    for end in (-length / 2, length / 2):
        polygon(image, (200, 200), bar(thickness, tick, end), angle, 255)
    assert objects(image) == []


@pytest.mark.parametrize("size", [0.8, 1.4, 2.4])
@pytest.mark.parametrize("text", ["10 um", "O  T  D", "x8,000", "a  o  e  Q"])
def test_lettering_is_nothing(text, size):
    image = photograph(ellipse(blank(300, 500), (400, 70), (40, 32), ringed=True))
    cv2.putText(image, text, (20, 230), 0, size, 255, round(2 * size), cv2.LINE_AA)
    assert [round(found.outline.real.mean()) for found in objects(image)] == [400]


@pytest.mark.parametrize("radius", [5, 9, 20])
def test_pores_with_glowing_lips_are_nothing(radius):
    holes = np.zeros((400, 400), np.float32)
    for centre in np.random.default_rng(0).integers(0, 400, (300 // radius, 2)).tolist():
        cv2.circle(holes, centre, radius, 1, -1)
    lips = cv2.GaussianBlur(holes, (0, 0), radius / 3)
    assert objects(photograph((90 + 250 * lips) * (1 - holes) + 20 * holes)) == []


def test_real_pores_are_nothing_even_with_no_coccolith_to_compare_them_with(data):
    grey = cv2.imread(str(data / "micrographs" / "huxleyi-spheres.png"), cv2.IMREAD_GRAYSCALE)
    assert objects(grey[115:210, :230]) == []
    assert min(found.length for found in objects(grey)) > 45


def test_a_round_grain_among_larger_shields_is_nothing():
    image = ellipse(blank(300, 600), (520, 150), (18, 18))
    for x in 100, 240, 380:
        ellipse(image, (x, 150), (55, 45), ringed=True)
    assert len(objects(photograph(image))) == 3


def test_a_second_look_at_the_transposed_picture_describes_the_same_ellipse():
    picture = network.evened(ellipse(blank(96, 128), (70, 41), (16, 10), 20, True).astype(np.float32) / 255)
    first, second = (look(picture)[10, 17] for look in (network.answers, network.answers_transposed))
    np.testing.assert_allclose(second[len(network.KINDS) :], first[len(network.KINDS) :], atol=0.08)


@pytest.mark.parametrize("sliver", [np.s_[:, :2], np.s_[:, -3:], np.s_[:2], np.s_[-2:], np.s_[:0]])
@pytest.mark.parametrize("axes", [(140, 120), (146, 112)])
def test_a_placolith_on_black_is_whole_beside_a_white_sliver(axes, sliver):
    image = placolith(260, 300, axes)
    image[sliver] = 255
    scene = search_field(image, Search())
    [found] = scene.objects
    assert (len(scene.pixels), found.completed) == (260, False)
    assert found.mask()[0].sum() == pytest.approx(np.pi * axes[0] * axes[1], rel=0.05)


@pytest.mark.parametrize("length", [17, 24, 60, 200, 500])
def test_any_size_is_found_with_no_options(length):
    side = max(2 * length, 120)
    [found] = objects(placolith(side, side, (length / 2, length / 2.4), ground=40))
    assert found.length == pytest.approx(length, rel=0.1)


def test_the_networks_tiles_leave_no_seams(monkeypatch):
    picture = np.random.default_rng(0).standard_normal((203, 301), np.float32)
    whole = network.answers(picture)
    monkeypatch.setattr(network, "_TILE", 96)
    np.testing.assert_allclose(network.answers(picture), whole, atol=1e-3)
