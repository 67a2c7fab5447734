import cv2
import numpy as np
import pytest
from numpy.polynomial import legendre

from gpurqa._core.backends import Backends
from gpurqa.features import catalogue
from gpurqa.features.coccolith_interior import AZIMUTHS, peak_heights
from gpurqa.outline.segment import find_shape
from gpurqa.recurrence.parameters import Parameters
from gpurqa.synthetic.coccoliths import SPECIES, draw_coccoliths

COLUMNS = catalogue.columns(["coccolith"])
HU = [f"filled_hu{k}" for k in range(1, 8)]
LEGENDRE = [f"legendre{k}" for k in range(5)]


def measure(shapes, backend="cpu"):
    return catalogue.measure(shapes, ["coccolith"], Parameters(), Backends(backend)).values


def shape_of(mask, grey=0.8, kind=np.uint8):
    image = np.rint(np.where(mask, grey, 0) * np.iinfo(kind).max).astype(kind)
    return find_shape(image, mask=mask)


def features(*figure, backend="cpu"):
    return dict(zip(COLUMNS, measure([shape_of(*figure)], backend)[0], strict=True))


def plane(radius, turn=0.0):
    """Complex coordinates in which a figure of size 1 is `radius` pixels, and is turned."""
    axis = np.arange(-int(1.3 * radius), int(1.3 * radius) + 1) + 0.3
    return (axis + 1j * axis[:, None]) / radius * np.exp(-1j * turn)


def ellipse_radius(z, ratio):
    return np.hypot(z.real, ratio * z.imag)


def wheel(z, spokes, ratio=1.0):
    """Spokes that cross only the third ring, which lies at 8/11."""
    r = ellipse_radius(z, ratio)
    return r < 1, 0.55 + 0.4 * np.cos(spokes * np.angle(z)) * (abs(r - 8 / 11) < 0.05)


@pytest.mark.parametrize("turn", [0, 0.5, 2])
@pytest.mark.parametrize("ratio", [1, 1.4, 3])
def test_an_ellipse(ratio, turn):
    found = features(ellipse_radius(plane(120, turn), ratio) < 1)
    assert found["ellipse_misfit"] < 0.006
    assert found["ellipse_elongation"] == pytest.approx(ratio, rel=0.01)
    assert found["area_elongation"] == pytest.approx(ratio, rel=0.01)
    assert found["box_fill"] == pytest.approx(np.pi / 4, abs=0.02)
    assert found["box_log_aspect"] == pytest.approx(np.log10(ratio), abs=0.01)
    assert found["filled_hu1"] == pytest.approx((ratio + 1 / ratio) / (4 * np.pi), rel=0.01)
    assert found["filled_hu2"] == pytest.approx(((ratio - 1 / ratio) / (4 * np.pi)) ** 2, rel=0.02, abs=1e-6)
    assert found["angular_peak"] < 1e-3
    if ratio == 1:
        assert found["long_segments"] == 0
        assert found["short_segments"] > 0.8
        assert found["square_compactness"] == pytest.approx(np.pi / 4, abs=0.01)


def test_a_rectangle():
    found = features(np.pad(np.ones((30, 90), bool), 5))
    expected = {
        "long_segments": 1,
        "short_segments": 0,
        "box_fill": 1,
        "box_log_aspect": np.log10(3),
        "box_perimeter": 1,
        "square_compactness": 16 * 2700 / 240**2,
        "area_elongation": 3,
        "filled_hu1": (3 + 1 / 3) / 12,
        "filled_hu2": ((3 - 1 / 3) / 12) ** 2,
    } | dict.fromkeys(HU[2:], 0)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    # Round a square, the radius has a coefficient of variation of 0.11.
    assert found["ellipse_misfit"] == pytest.approx(0.11, abs=0.02)


def test_a_lone_pixel(backend):
    found = features(np.pad([[True]], 3), backend=backend)
    ones = ["ellipse_elongation", "box_fill", "box_perimeter", "square_compactness", "area_elongation"]
    zeros = ["ellipse_misfit", "long_segments", "short_segments", "box_log_aspect", *HU[1:]]
    expected = dict.fromkeys(ones, 1) | dict.fromkeys(zeros, 0) | {"filled_hu1": 1 / 6}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_ragged_figures_agree_with_opencv_and_a_plain_count(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(50, 70)), (0, 0), 0.5 + seed / 2)
    shape = shape_of(noise > 0)
    found = dict(zip(COLUMNS, measure([shape])[0], strict=True))
    hu = cv2.HuMoments(cv2.moments(shape.mask.astype(np.uint8)))[:, 0]
    hu[0] += 1 / (6 * shape.area)
    assert [found[name] for name in HU] == pytest.approx(hu, rel=1e-6, abs=0)
    sides = sum(np.count_nonzero(np.diff(np.pad(shape.mask, 1), axis=axis)) for axis in (0, 1))
    assert found["square_compactness"] == pytest.approx(16 * shape.area / sides**2)
    box = np.add(cv2.minAreaRect(np.argwhere(shape.mask).astype(np.int32))[1], 1)
    assert found["box_fill"] == pytest.approx(shape.area / box.prod(), rel=1e-4)


@pytest.mark.parametrize("ratio", [1, 1.3])
@pytest.mark.parametrize("spokes", [2, 3, 8, 16, 27, 40])
def test_a_wheel(spokes, ratio, backend):
    found = features(*wheel(plane(60, 0.4), spokes, ratio), backend=backend)
    assert (found["angular_frequency"], found["angular_ring"]) == (spokes, 3)
    # A cosine's peak stands 1 above its inflection points, times v / (v + 0.1²) for its variance v.
    assert found["angular_peak"] == pytest.approx(0.08 / 0.09, abs=0.06)


def test_light_from_one_side_makes_no_peak():
    z = plane(60)
    assert features(abs(z) < 1, 0.6 + 0.3 * z.real)["angular_peak"] < 1e-3


def test_peaks_are_measured_from_their_inflection_points():
    lags = 2 * np.pi / AZIMUTHS * np.arange(-1, AZIMUTHS // 2 + 2)
    curves = np.array([np.cos(lags), 5 + 2 * np.cos(2 * lags), 0 * lags, np.cos(8 * lags), np.cos(64 * lags)])
    assert peak_heights(curves) == pytest.approx([0, 2, 0, 1, 1])


@pytest.mark.parametrize("radius", [60, 200])
def test_known_legendre_coefficients_come_back(radius, backend):
    coefficients = [0.5, -0.1, 0.08, 0.05, -0.06]
    r = ellipse_radius(plane(radius, 1), 1.3)
    x = 1 - 2 * (11 * r - 1) / 9
    found = features(r < 1, legendre.legval(x, coefficients).clip(0.05, 1), backend=backend)
    assert [found[name] for name in LEGENDRE] == pytest.approx(coefficients, abs=0.004)


def test_sixteen_bits_give_what_eight_do():
    mask, grey = wheel(plane(50), 9)
    deep = shape_of(mask, grey, np.uint16)
    assert deep.bright.dtype == np.uint16
    values = measure([shape_of(mask, grey), deep])
    assert values[1] == pytest.approx(values[0], abs=0.003)


@pytest.mark.parametrize(("radius", "turn"), [(120, 0.7), (120, 2.5), (45, 0), (60, 1), (180, 4), (300, 1)])
def test_rotation_and_scale_change_little(radius, turn):
    def figure(z):
        r = ellipse_radius(z, 1.4)
        nose = (z.real > 0) & (abs(z.imag - 0.1) < 0.7 * (1.25 - z.real)) & (z.real > 0.6)
        return (r < 1) & (z.real > -0.7) | nose, 0.7 - 0.3 * r**2 + 0.25 * r * np.cos(7 * np.angle(z))

    expected, found = features(*figure(plane(120))), features(*figure(plane(radius, turn)))
    # A count of pixel sides depends on direction by definition, and a polygon gains or loses whole sides.
    slack = {"box_perimeter": 0.12, "square_compactness": 0.2, "long_segments": 0.12, "short_segments": 0.12}
    # Below 500 pixels of outline the polygon's tolerance is one pixel, and so is not free of scale.
    for name in COLUMNS if radius > 100 else set(COLUMNS) - {"short_segments"}:
        limits = {"rel": 0.2, "abs": 0} if name in HU[2:] else {"rel": 0.03, "abs": slack.get(name, 0.015)}
        assert found[name] == pytest.approx(expected[name], **limits), name


@pytest.fixture(scope="module")
def assorted():
    rng = np.random.default_rng(0)
    masks = [
        np.ones((1, 1)),
        np.ones((1, 2)),
        np.ones((1, 900)),
        np.ones((400, 1)),
        np.eye(40),
        np.ones((9, 9)),
    ]
    masks += [np.eye(31) + np.eye(31)[::-1], np.tri(20), np.eye(2)]
    masks += [rng.random(rng.integers(1, 12, 2)) < 0.6 for _ in range(60)]
    shapes = [shape_of(mask > 0, rng.random(mask.shape)) for mask in masks if mask.any()]
    shapes.append(shape_of(*wheel(plane(150), 5), np.uint16))
    return shapes + [find_shape(image) for _, image in draw_coccoliths(dict.fromkeys(SPECIES, 1))]


def test_values_are_finite_and_do_not_depend_on_the_batch(assorted, backend):
    together = measure(assorted, backend)
    assert np.isfinite(together).all()
    assert np.array_equal(together, measure(assorted[::-1], backend)[::-1])
    assert np.array_equal(together, np.vstack([measure([shape], backend) for shape in assorted]))


def test_back_ends_agree(assorted, backend):
    assert measure(assorted[-11:], backend) == pytest.approx(
        measure(assorted[-11:], "numpy"), rel=1e-4, abs=1e-5
    )
