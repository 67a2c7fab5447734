"""Where the network sees coccoliths, at every scale of a field, with each of them given once."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection import network
from gpurqa.detection.conics import Ellipses
from gpurqa.detection.edges import rescaled, to_field
from gpurqa.detection.found import Floats

MIN_SCORE = {"ellipse": 0.45, "hammer": 0.2, "plate": 0.3}
"""Less is asked of hammers and plates, since their outlines must then pass a test of their own."""

_SCALE_RATIO = math.sqrt(2)  # so that two or three scales see each coccolith
_LEAST_VOTE = 0.1
_SAME_PLACE, _SAME_SIZE = 0.4, 1.3  # in radii, and as a ratio: votes that differ by less are for one object
_WITHIN = 1.2  # of an ellipse's radius: a smaller one that reaches no further lies on it
_SMALLEST_TILE = 0.3  # the least radius of a coccolith, as a share of its coccosphere's
_CLEAR_LEAD = 0.2  # in score, by which one of two nested ellipses rules out the other
_CONCENTRIC = 0.3  # of a shield's radius: an ellipse whose centre is nearer than this is its ring


class _Scored(NamedTuple):
    """Possible objects of one kind, with the mean chance that the network gives each."""

    ellipses: Ellipses
    score: Floats


def find_candidates(field: Floats, shortest: float) -> dict[str, Ellipses]:
    """Give the candidates of each kind from about this length up, in a field whose range is 0 to 1.

    Each is described by the ellipse that has its second moments.
    """
    steps = [max(shortest / (network.SHORTEST * _SCALE_RATIO), 1)]
    while min(field.shape) > steps[-1] * network.LONGEST / _SCALE_RATIO:
        steps.append(steps[-1] * _SCALE_RATIO)
    answers = [network.answers(network.evened(rescaled(field, step))) for step in steps]
    candidates = {}
    for number, kind in enumerate(network.KINDS):
        votes = [_votes(answer, number, step) for answer, step in zip(answers, steps, strict=True)]
        pooled = _pooled(np.vstack(votes), np.array(steps))
        kept = _one_for_each(pooled, MIN_SCORE[kind])
        candidates[kind] = pooled.ellipses.take(kept)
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


def _pooled(votes: Floats, steps: NDArray[np.float64]) -> _Scored:
    """Average the votes for each object. A scale that should have seen it, and did not, counts against it."""
    votes = votes[np.argsort(-votes[:, 0], kind="stable")]
    chances, places, log_radii = votes[:, 0], votes[:, 1:3], votes[:, 3]
    nearby = scipy.spatial.KDTree(places).query_ball_point(places, _SAME_PLACE * np.exp(log_radii))
    is_free = np.ones(len(votes), bool)
    pools = []
    for best, near in enumerate(map(np.array, nearby)):
        if is_free[best]:
            alike = near[is_free[near] & (abs(log_radii[near] - log_radii[best]) < math.log(_SAME_SIZE))]
            is_free[alike] = False
            mean = np.average(votes[alike, 1:], axis=0, weights=chances[alike] ** 2)
            pools.append((chances[alike].sum(), *mean))
    total, x, y, log_radius, straight, slanting = np.array(pools, np.float32).reshape(-1, 6).T
    elongation = straight + 1j * slanting
    major, minor = np.exp(log_radius + abs(elongation)), np.exp(log_radius - abs(elongation))
    lengths = 2 * major[:, None] / steps
    expected = ((lengths > network.SHORTEST) & (lengths < network.LONGEST)).sum(axis=1)
    ellipses = Ellipses(x + 1j * y, major * np.exp(0.5j * np.angle(elongation)), minor)
    return _Scored(ellipses, total / np.maximum(expected, 1))


def _one_for_each(scored: _Scored, least: float) -> NDArray[np.bool_]:
    """Choose those above the least score, without the rings within shields or the coccospheres round them."""
    ellipses, scores = scored
    places = np.column_stack([ellipses.centre.real, ellipses.centre.imag])
    radii = np.sqrt(abs(ellipses.major) * ellipses.minor)
    nearby = scipy.spatial.KDTree(places).query_ball_point(places, radii)
    is_kept = scores > least
    for outer in np.argsort(-radii, kind="stable"):
        if not is_kept[outer]:
            continue
        near = np.array(nearby[outer])
        inner = near[radii[near] < radii[outer]]
        offsets = ellipses.take([outer]).radii(ellipses.centre[inner])[0]
        sizes = radii[inner] / radii[outer]
        is_within = offsets + sizes < _WITHIN
        is_concentric = offsets < _CONCENTRIC
        is_tile = is_within & ~is_concentric & (sizes > _SMALLEST_TILE) & (scores[inner] > least / 2)
        is_rival = is_concentric & (scores[inner] > scores[outer] + _CLEAR_LEAD)
        if is_tile.sum() >= 2 or is_rival.any():
            is_kept[outer] = False
        else:
            is_weaker_part = is_within & (scores[inner] < scores[outer] - _CLEAR_LEAD)
            is_kept[inner[is_concentric | is_weaker_part]] = False
    return is_kept
