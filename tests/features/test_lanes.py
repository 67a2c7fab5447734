"""Compiled lanes give what their definitions in NumPy give."""

import numba
import numpy as np
from numpy.testing import assert_array_equal

from gpurqa.features import lanes
from gpurqa.features.lanes import LANES


def use_everything(values, out):
    a, b = lanes.load(values, 1), lanes.load(values, LANES + 2)
    lanes.store(out, 0, (a + b) * 2 - abs(a) / 4 + (1 - b))
    lanes.store(out, LANES, lanes.larger(a, b) - lanes.smaller(a, 1))
    lanes.store(out, 2 * LANES, lanes.above(a, b) + 2 * lanes.above(0, a) + 4 * lanes.equal(a, b))
    lanes.store(out, 3 * LANES, lanes.root(abs(a)) + lanes.whole_part(b))
    lanes.add_to(out, 4, lanes.counting_from(3) * lanes.every(0.5))
    return (
        lanes.total(a),
        lanes.largest(a),
        lanes.smallest(a),
        lanes.count_positive(a),
        lanes.positive_bits(a),
    )


def test_every_operation():
    values = (np.random.default_rng(0).integers(-4, 5, 3 * LANES) / 2).astype(np.float32)
    found, expected = np.ones((2, 5, LANES), np.float32)
    assert numba.njit(use_everything)(values, found) == use_everything(values, expected)
    assert_array_equal(found, expected)
