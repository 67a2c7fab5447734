"""How far a corrected count may be wrong, by the classifier's mistakes and its limited training set.

With r an object's chance of class k, n the pool's objects of each class, and m the held-out objects that
the probabilities were fitted to, the variance of the count of k is

    C / (1 − λ)  +  CALIBRATION_PART · T / (1 − λ)²

C = Σ r (1 − r) is the doubt that would remain if the mix were known.
T = Σ_j (n_j / m_j) Σ r_j (r − [j = k])² is what m objects leave unknown of how often class j looks like k.
λ is the part of an error in the mix that one round of EM keeps. It nears 1 for classes that look the same.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa._core.jit import jit
from gpurqa.classify import Candidates
from gpurqa.export.intervals import ClassSums

CALIBRATION_PART = 0.4
"""T is for rates that are counted outright. A smooth, penalised fit errs less. This was set by simulation."""
MAX_KEPT = 0.97
"""The limit on λ."""
ADDED_OBJECTS, ADDED_SHARE = 1.0, 0.05
"""The doubt is worked out with this many more of each class, and this share of the pool spread over them.

Otherwise a class that seems absent would seem surely so, however well a common class could hide it."""
HALF_REVIEWED = 10
"""With this many validated objects of a predicted class, they and the training set have equal say in T."""
NEGLIGIBLE = 1e-3
"""A chance below this is left out of the overlaps between classes."""


def cautious_mixes(mixes: Floats) -> Floats:
    """Give the mixes in which the doubt is worked out."""
    return np.asarray(mixes + ADDED_OBJECTS + ADDED_SHARE * mixes.mean(axis=1, keepdims=True))


def shared_errors(
    pools: Indices,
    cautious: Candidates,
    is_estimated: Flags,
    predicted: Indices,
    objects: Floats,
    per_held_out: Floats,
    reviewed: Floats,
) -> Floats:
    """Give, by pool and class, the standard deviation of all the variance but C, for each unit of C.

    Parameters
    ----------
    pools
        Where each pool's objects start, and then where the last one's end.
    cautious, is_estimated, predicted
        The objects' chances in the `cautious_mixes`, whether those are what counts, and their predictions.
    objects, per_held_out
        n and n / m, by pool and class.
    reviewed
        How many validated objects each class was predicted for.
    """
    doubt, calibration, kept = _variances(
        pools, *cautious, is_estimated, predicted, objects, per_held_out, reviewed
    )
    kept = np.minimum(kept, MAX_KEPT)
    variance = doubt * kept / (1 - kept) + CALIBRATION_PART * calibration / (1 - kept) ** 2
    return np.divide(np.sqrt(variance), doubt, out=np.zeros_like(doubt), where=doubt > 0)


def add_objects(
    sums: ClassSums,
    rows: Indices,
    amounts: Floats,
    chances: Candidates,
    cautious: Candidates,
    pool: Indices,
    errors: Floats,
) -> None:
    """Share each object's amount among the classes, in its row of the sums. A row of -1 leaves it out.

    `errors` are the `shared_errors`, and `pool` is each object's row in those.
    """
    _add_chances(rows, amounts, *chances, sums.value, sums.squares, sums.largest)
    _add_doubts(rows, amounts, *cautious, pool, errors, sums.shared_error, sums.own_variance)


@jit
def _variances(
    pools: Indices,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    chances: NDArray[np.float32],
    is_estimated: Flags,
    predicted: Indices,
    objects: Floats,
    per_held_out: Floats,
    reviewed: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Give C, T and λ."""
    doubt, calibration, kept = np.zeros(objects.shape), np.zeros(objects.shape), np.zeros(objects.shape)
    count = objects.shape[1]
    for pool in range(len(objects)):
        expected, predictions, overlaps = np.zeros(count), np.zeros(count), np.zeros((count, count))
        for row in range(pools[pool], pools[pool + 1]):
            predictions[predicted[row]] += is_estimated[row]
        for row in range(pools[pool], pools[pool + 1]):
            entries = range(starts[row], starts[row + 1])
            mean_ratio = 0.0
            for entry in entries:
                expected[classes[entry]] += chances[entry]
                mean_ratio += chances[entry] * per_held_out[pool, classes[entry]]
            if not is_estimated[row]:
                continue
            validated = reviewed[predicted[row]]
            training_say = HALF_REVIEWED / (HALF_REVIEWED + validated)
            review_ratio = predictions[predicted[row]] / (HALF_REVIEWED + validated) if validated else 0.0
            for entry in entries:
                k, chance = classes[entry], min(chances[entry], 1.0)
                own_ratio = chance * per_held_out[pool, k]
                of_training = chance**2 * max(mean_ratio - own_ratio, 0) + own_ratio * (1 - chance) ** 2
                doubt[pool, k] += chance * (1 - chance)
                calibration[pool, k] += training_say * of_training + review_ratio * chance * (1 - chance)
                if chance > NEGLIGIBLE:
                    for other in entries:
                        overlaps[k, classes[other]] += chance * chances[other]
        for k in range(count):
            expected[k] = max(expected[k], objects[pool, k]) + 0.5  # Jeffreys's half an object
        for k in range(count):
            if doubt[pool, k] > NEGLIGIBLE:
                # What class k gains, its rivals lose in proportion to their overlaps with it.
                kept[pool, k] = doubt[pool, k] / expected[k]
                for rival in range(count):
                    if rival != k and overlaps[k, rival]:
                        kept[pool, k] += overlaps[k, rival] ** 2 / (doubt[pool, k] * expected[rival])
    return doubt, calibration, kept


@jit
def _add_chances(
    rows: Indices,
    amounts: Floats,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    chances: NDArray[np.float32],
    value: Floats,
    squares: Floats,
    largest: Floats,
) -> None:
    for place, row in enumerate(rows):
        if row >= 0:
            for entry in range(starts[place], starts[place + 1]):
                k, part = classes[entry], chances[entry] * amounts[place]
                value[row, k] += part
                squares[row, k] += part * amounts[place]
                largest[row, k] = max(largest[row, k], part)


@jit
def _add_doubts(
    rows: Indices,
    amounts: Floats,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    chances: NDArray[np.float32],
    pool: Indices,
    errors: Floats,
    shared_error: Floats,
    own_variance: Floats,
) -> None:
    for place, row in enumerate(rows):
        if row >= 0:
            for entry in range(starts[place], starts[place + 1]):
                k, part = classes[entry], chances[entry] * max(1 - chances[entry], 0) * amounts[place]
                shared_error[row, k] += part * errors[pool[place], k]
                own_variance[row, k] += part * amounts[place]
