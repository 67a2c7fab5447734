import numpy as np
import pytest

from gpurqa.detection.network import KINDS
from gpurqa.synthetic.coccolith_crowds import Stock, draw_crowd

SIDE = 160


@pytest.fixture(scope="module")
def stock():
    return Stock(40, np.random.default_rng(0))


def test_the_seed_decides_a_crowd(stock):
    first, again, other = (draw_crowd(stock, SIDE, np.random.default_rng(seed))[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_truth_lies_on_the_picture(stock):
    rng = np.random.default_rng(0)
    crowds = [draw_crowd(stock, SIDE, rng) for _ in range(25)]
    assert {particle.kind for _, particles in crowds for particle in particles} == set(KINDS)
    is_brighter = [
        image[round(particle.centre[1]), round(particle.centre[0])] > np.percentile(image, 25)
        for image, particles in crowds
        for particle in particles
        if particle.kind == "plate" and particle.visible > 0.9
    ]
    assert np.mean(is_brighter) > 0.8
