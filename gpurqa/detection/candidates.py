"""Where the network sees coccoliths, at every scale of a field, with each of them given once."""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection import network
from gpurqa.detection.conics import Ellipses
from gpurqa.detection.edges import rescaled, to_field
from gpurqa.detection.found import Floats

MIN_SCORE = {"ellipse": 0.08, "hammer": 0.03, "plate": 0.3}
"""The least score of a candidate, whose outline may yet prove it right."""

_SCALE_RATIO = math.sqrt(2)  # so that two or three scales see each coccolith
_MAX_SEEN_TWICE = 400_000  # pixels; a second look steadies the scores, and is cheap in so small a picture
_LEAST_VOTE = 0.1
_DOUBT = 0.25  # of a vote, against each object: it tells most on the smallest, which only one scale sees
_SAME_PLACE, _SAME_SIZE = 0.4, 1.3  # in radii, and as a ratio: votes that differ by less are for one object


class Sightings(NamedTuple):
    """Possible objects of one kind, with the mean chance that the network gives each."""

    ellipses: Ellipses
    score: Floats


def find_candidates(field: Floats, shortest: float) -> dict[str, Sightings]:
    """Give the candidates of each kind from about this length up, in a field whose range is 0 to 1.

    Each is described by the ellipse that has its second moments.
    """
    steps = [max(shortest / (network.SHORTEST * _SCALE_RATIO), 1)]
    while min(field.shape) > steps[-1] * network.LONGEST / _SCALE_RATIO:
        steps.append(steps[-1] * _SCALE_RATIO)
    looks, fields = [], deque[Floats](maxlen=2)
    for step in steps:
        # Every second scale is half the size, and halving is quick.
        fields.append(rescaled(fields[0], 2) if len(fields) == 2 else rescaled(field, step))
        picture = network.evened(fields[-1])
        looks.append((step, network.answers(picture)))
        if picture.size <= _MAX_SEEN_TWICE:
            looks.append((step, network.answers_transposed(picture)))
    candidates = {}
    for number, kind in enumerate(network.KINDS):
        votes = [_votes(answer, number, step) for step, answer in looks]
        pooled = _pooled(np.vstack(votes), np.array([step for step, _ in looks]))
        is_kept = pooled.score > MIN_SCORE[kind]
        candidates[kind] = Sightings(pooled.ellipses.take(is_kept), pooled.score[is_kept])
    return candidates


def _votes(answer: Floats, kind: int, step: float) -> Floats:
    """Give a row for each peak of one kind: its chance, x, y, log radius and two terms of elongation."""
    chance = scipy.special.expit(answer[..., kind])
    rows, columns = np.nonzero((chance > _LEAST_VOTE) & (chance >= cv2.dilate(chance, np.ones((3, 3)))))
    # The cells round a peak describe the same object, and their mean is steadier than any one.
    down, across = np.indices((3, 3)).reshape(2, -1) - 1
    near_rows = (rows[:, None] + down).clip(0, chance.shape[0] - 1)
    near_columns = (columns[:, None] + across).clip(0, chance.shape[1] - 1)
    shapes = answer[near_rows, near_columns, len(network.KINDS) :]
    shapes[..., :2] = network.UNIT * shapes[..., :2] + network.CELL * np.dstack([near_columns, near_rows])
    weights = chance[near_rows, near_columns, None] ** 2
    x, y, log_radius, *elongation = ((shapes * weights).sum(axis=1) / weights.sum(axis=1)).T
    centre = to_field(x + 1j * y, step)
    log_radius = log_radius + math.log(network.UNIT * step)
    return np.column_stack([chance[rows, columns], centre.real, centre.imag, log_radius, *elongation])


def _pooled(votes: Floats, steps: NDArray[np.float64]) -> Sightings:
    """Average the votes for each object. A look that should have seen it, and did not, counts against it."""
    votes = votes[np.argsort(-votes[:, 0], kind="stable")]
    chances, places, log_radii = votes[:, 0], votes[:, 1:3], votes[:, 3]
    nearby = scipy.spatial.KDTree(places).query_ball_point(places, _SAME_PLACE * np.exp(log_radii))
    is_free = np.ones(len(votes), bool)
    pools = []
    for best, near in enumerate(map(np.array, nearby)):
        if is_free[best]:
            alike = near[is_free[near] & (abs(log_radii[near] - log_radii[best]) < math.log(_SAME_SIZE))]
            is_free[alike] = False
            weights = chances[alike] ** 2
            mean = weights @ votes[alike, 1:] / weights.sum()
            pools.append((chances[alike].sum(), len(alike), *mean))
    total, count, x, y, log_radius, straight, slanting = np.array(pools, np.float32).reshape(-1, 7).T
    elongation = straight + 1j * slanting
    major, minor = np.exp(log_radius + abs(elongation)), np.exp(log_radius - abs(elongation))
    lengths = 2 * major[:, None] / steps
    expected = ((lengths > network.SHORTEST) & (lengths < network.LONGEST)).sum(axis=1)
    ellipses = Ellipses(x + 1j * y, major * np.exp(0.5j * np.angle(elongation)), minor)
    return Sightings(ellipses, total / (np.maximum(expected, count) + _DOUBT))
