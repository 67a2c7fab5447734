"""Finding objects in one field."""

from collections import Counter

import cv2
import numpy as np
import pytest

from benchmarks.detection import match, overlap, share, tally
from gpurqa import GpurqaError
from gpurqa.detection.conics import Ellipses, fit
from gpurqa.detection.search import Search, search_field
from gpurqa.outline import above_data_bar
from gpurqa.synthetic.coccolith_fields import draw_field
from tests.detect import drawing
from tests.detect.drawing import GROUND, bar, blank, ellipse, hammer, photograph, polygon

pytestmark = pytest.mark.filterwarnings("error")


def objects(image, **settings):
    return search_field(image, Search(**settings)).objects


def likeness(found, drawn):
    return overlap(found.mask(), (drawn > (GROUND + 180) / 2, 0, 0))


def test_a_third_of_a_rim_gives_its_ellipse():
    given = Ellipses(np.complex64([900 + 40j]), np.complex64([30 + 40j]), np.float32([28]))
    fitted = fit(given.rims(30)[0][:, :10])
    np.testing.assert_allclose(np.ravel(fitted), np.ravel(given), atol=0.02)
    np.testing.assert_allclose(fitted.radii(given.rims(8)[0]), 1, atol=1e-3)


def test_a_hyperbola_is_no_ellipse():
    x = np.linspace(1, 5, 9)
    assert np.isnan(fit(np.complex64([x + 4j / x])).minor).all()


@pytest.mark.parametrize("ringed", [False, True])
@pytest.mark.parametrize("axes", [(20, 15), (33, 33), (60, 30), (110, 80), (185, 150)])
def test_a_whole_ellipse_of_any_size(axes, ringed):
    [found] = objects(photograph(ellipse(blank(), (200, 200), axes, 70, ringed)))
    assert (found.kind, found.completed) == ("ellipse", False)
    assert likeness(found, ellipse(blank(), (200, 200), axes, 70)) > 0.93


@pytest.mark.parametrize("ringed", [False, True])
@pytest.mark.parametrize("cover", [GROUND, 180, 240], ids=["broken", "merged", "hidden"])
@pytest.mark.parametrize("side", [0, 50, 90, 200])
def test_an_ellipse_that_lacks_a_third_of_its_rim_is_completed(side, cover, ringed):
    whole = ellipse(blank(), (200, 200), (60, 48))
    rim = cv2.findContours(cv2.inRange(whole, 115, 255), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0][:, 0]
    reach = (rim - 200) @ [np.cos(np.radians(side)), np.sin(np.radians(side))]
    image = ellipse(blank(), (200, 200), (60, 48), ringed=ringed)
    polygon(image, (200, 200), bar(80, 170, np.quantile(reach, 0.68) + 40), side, cover)
    [found] = objects(photograph(image))
    assert found.completed
    assert found.seen == pytest.approx(2 / 3, abs=0.1)
    assert likeness(found, whole) > 0.93


@pytest.mark.parametrize("radius", [25, 45, 90])
def test_a_toothed_rim(radius):
    image = ellipse(blank(), (200, 200), (radius, radius), ringed=True)
    for angle in range(0, 360, 12):
        polygon(image, (200, 200), bar(0.4 * radius, 0.06 * radius, 0.85 * radius), angle, GROUND)
    [found] = objects(photograph(image))
    assert likeness(found, ellipse(blank(), (200, 200), (radius, radius))) > 0.88


def test_half_an_ellipse_is_no_object():
    image = polygon(ellipse(blank(), (200, 200), (60, 48)), (200, 200), bar(100, 200, 45), grey=GROUND)
    assert objects(photograph(image)) == []


def test_overlapping_ellipses_are_two():
    image = ellipse(ellipse(blank(), (160, 200), (60, 50), 0, True), (245, 210), (50, 40), 40, True, 230)
    under, over = objects(photograph(image))
    assert (under.completed, over.completed) == (True, False)


@pytest.mark.parametrize(("angle", "length"), [(0, 120), (37, 60), (90, 200), (135, 330), (250, 90)])
def test_a_hammer(angle, length):
    drawn = hammer(blank(), (200, 200), angle, length)
    [found] = objects(photograph(drawn))
    assert (found.kind, found.completed) == ("hammer", False)
    assert likeness(found, drawn) > 0.8


def test_a_plate():
    drawn = polygon(blank(), (200, 200), [-50 - 20j, 25 - 30j, 55, 25 + 30j, -50 + 20j], 25)
    [found] = objects(photograph(drawn))
    assert found.kind == "plate"
    assert likeness(found, drawn) > 0.93


def test_other_shapes_are_passed_over():
    image = blank(400, 600)
    polygon(image, (100, 100), bar(90, 70), 20)
    polygon(image, (300, 100), bar(150, 9), 60)
    polygon(image, (500, 100), [-60, 50 - 40j, 30 + 60j])
    polygon(polygon(image, (100, 300), bar(140, 12), 10), (100, 300), bar(12, 140), 10)
    polygon(image, (300, 300), [(60 if k % 2 else 30) * np.exp(1j * np.pi * k / 6) for k in range(12)])
    ellipse(image, (500, 300), (40, 40), grey=5)
    assert objects(photograph(image)) == []


def test_sizes_limit_what_is_found_and_a_ring_is_not_taken_for_its_shield():
    image = ellipse(blank(400, 600), (200, 200), (150, 130), grey=120)
    image = ellipse(ellipse(image, (200, 200), (45, 40), grey=220), (480, 200), (13, 10), ringed=True)
    image = photograph(image)
    assert [round(found.outline.real.mean()) for found in objects(image, min_size=36)] == [200]
    assert [round(found.outline.real.mean()) for found in objects(image, min_size=20, max_size=150)] == [480]


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 9 + 20_000,
        lambda image: image / 255,
        lambda image: image // 8 + 100,
        lambda image: np.dstack([image // 2, image, image // 3]),
        lambda image: photograph(image, noise=30, seed=1),
    ],
)
def test_depth_colour_contrast_and_noise(convert):
    assert [found.kind for found in objects(convert(drawing.three_objects()))] == ["ellipse"] * 2 + ["hammer"]


def test_dark_objects_on_a_light_ground():
    assert len(objects(~drawing.three_objects(), background="light")) == 3


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (255, 0), (128, 255)])
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_the_data_bar_is_ignored(paper, ink, suffix):
    image = drawing.with_data_bar(drawing.three_objects(), paper, ink)
    scene = search_field(cv2.imdecode(cv2.imencode(suffix, image)[1], 0), Search())
    assert (len(scene.pixels), len(scene.objects)) == (400, 3)


def test_a_black_bar_below_a_black_ground_is_known_by_its_rule():
    image = drawing.with_data_bar(np.zeros((400, 400), np.uint8), 0, 255)
    image[400:402] = 255
    assert above_data_bar(image) == 400


def test_a_footer_can_be_given():
    assert len(objects(drawing.three_objects(), footer=170)) == 2


@pytest.mark.parametrize(
    "image",
    [
        blank(),
        blank(1, 1),
        photograph(blank(20, 900)),
        photograph(blank(), noise=40),
        cv2.GaussianBlur(photograph(blank() + 70, noise=80), (0, 0), 6),
        np.repeat(np.arange(250, dtype=np.uint8)[:, None], 300, axis=1),
    ],
)
def test_an_empty_field_has_no_objects_and_loses_no_rows(image):
    scene = search_field(image, Search())
    assert (scene.objects, scene.pixels.shape) == ([], image.shape)


def test_an_empty_filter_has_no_objects():
    assert objects(draw_field(50, (1024, 1024), coccoliths=0, debris=0).image) == []


def test_an_ellipse_does_not_swell_to_take_in_a_neighbour():
    field = draw_field(0)
    found = objects(field.image)
    for number, row in match(found, field.objects).items():
        truth = field.objects[number]
        if found[row].kind == "ellipse" and truth.hidden < 1 / 3:
            assert found[row].mask()[0].sum() < 1.1 * truth.mask.sum()


def test_precision_and_recall_among_debris():
    fields = [draw_field(seed) for seed in (51, 52, 53)]
    counts = sum((tally(objects(field.image), field.objects) for field in fields), Counter())
    assert share(counts, "precision") >= 0.9
    assert share(counts, "recall") >= 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"min_size": 4},
        {"max_size": 12},
        {"min_size": np.nan},
        {"background": "grey"},
        {"footer": -1},
    ],
)
def test_wrong_settings_are_named(settings):
    with pytest.raises(GpurqaError, match=next(iter(settings))):
        Search(**settings)


def test_a_field_past_the_limit_is_refused():
    with pytest.raises(GpurqaError, match="32,000 pixels a side"):
        objects(blank(2, 40_000))
