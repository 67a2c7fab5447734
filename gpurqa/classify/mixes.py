"""The mix of classes in each sample, and so each object's chance of each class in that sample.

An object's chance of a class is in proportion to its likelihood, times the number of the sample's other
objects that are expected to have that class. Repeating this until it settles is the EM of Saerens, Latinne
and Decaestecker, in its collapsed form: no object counts as evidence for itself.

A Dirichlet prior adds imagined objects to every sample. Their mix lies between that of the other samples and
that of the training set. That blend and their number are those that best foretell the objects one by one. So
samples that are alike borrow much from each other, and samples that differ borrow next to nothing.

The probabilities were fitted to a limited number of objects, and EM magnifies their errors. So where those
errors could explain all that sets the samples apart from the training set's mix, that mix is kept.

A "pool" is a set of objects that share one mix, such as a sample or a bin.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.jit import jit
from gpurqa.classify.packing import MAX_CANDIDATES, Candidates
from gpurqa.classify.probabilities import Reliability

TOLERANCE = 0.004
"""A pool has settled when a sweep moves no class by more than this share of its counting error."""
SETTLING_OBJECTS = 10_000
"""A larger pool need only settle as one of this size would, since the calibration's errors then outweigh."""
MAX_SWEEPS = 200
STRENGTHS = 2.0 ** np.arange(15)
"""The numbers of imagined objects that are tried."""
TRAINING_PARTS = (0.02, 0.1, 0.3, 0.6, 1.0)
"""The parts of them that are tried for the training set's mix."""
USUAL_STRENGTH, STRENGTH_SPREAD = 8.0, 2.5
"""A log-normal prior on that number, which decides when there are too few objects to tell."""
LOOSENING, LEAST_LOOSENED = 6.0, 4.0
"""A pool may divide the imagined objects by powers of the first, as long as the second are left."""
LOOSENING_COST = 3.0
"""It does so if that raises its log-likelihood by this much, or about twentyfold."""
TRUSTED_DEPARTURES = (2.0, 4.0)
"""Between these departures from the training set's mix, trust in that mix falls from full to none."""
LEAST_EXCESS = 0.3
"""A pool's departure counts as at least this much more than chance explains."""
COMMON_CLASSES = 3
UNLISTED_RATIO = 0.3
"""A common class that was cut off an object's list gets this share of the last listed likelihood."""


class Pools(NamedTuple):
    """The objects of some pools, in order."""

    numbers: Indices
    starts: Indices
    """Where each pool's objects start, and then where the last one's end."""
    likelihoods: Candidates

    @classmethod
    def of(cls, pool: Indices, probabilities: Candidates, priors: Floats) -> Self:
        """Gather objects that are sorted by their pool."""
        numbers, starts = np.unique(pool, return_index=True)
        starts = np.append(starts, len(pool))
        return cls(numbers, starts, Candidates(*_likelihoods(starts, *probabilities, priors)))

    @property
    def pool_of_objects(self) -> Indices:
        """Each object's place in `numbers`."""
        return np.repeat(np.arange(len(self.numbers)), np.diff(self.starts))

    def sum(self, values: NDArray[np.float32], classes: int) -> Floats:
        """Add up a value for each entry, by pool and class."""
        return _sum_by_class(self.likelihoods.starts[self.starts], self.likelihoods.classes, values, classes)


@dataclass(frozen=True)
class MixPrior:
    """The imagined objects that each pool starts with."""

    reliability: Reliability
    pools: Indices
    """The pools that it was learnt from, in order."""
    counts: Floats
    """Their expected objects of each class."""
    strength: float = USUAL_STRENGTH
    training_part: float = TRAINING_PARTS[1]
    training_trust: float = 0.0
    """From 0 to 1: how far the pools together may have the training set's mix, for all that can be told."""

    def borrowed(self, pools: Indices) -> Floats:
        """Give the imagined objects of each class for these pools. No pool borrows from itself."""
        training_mix = np.array(self.reliability.priors)
        others = np.tile(self.counts.sum(axis=0), (len(pools), 1))
        is_known = np.isin(pools, self.pools)
        others[is_known] -= self.counts[np.searchsorted(self.pools, pools[is_known])]
        others = np.maximum(others, 0) + training_mix  # One object, for when there are no others.
        others /= others.sum(axis=1, keepdims=True)
        own_part = (1 - self.training_part) * (1 - self.training_trust)
        return np.asarray(self.strength * (own_part * others + (1 - own_part) * training_mix))

    def imagined(self, pools: Pools) -> Floats:
        """Add to `borrowed` what holds a large pool at the training set's mix, unless it clearly differs."""
        counts = _plain_counts(pools, self.reliability)
        objects = counts.sum(axis=1)
        excess = np.maximum(_departure(counts, self.reliability) - 1, LEAST_EXCESS)
        held = self.training_trust * objects**2 / (objects + sum(self.reliability.held_out)) / excess**2
        return self._loosened(pools) + np.outer(held, self.reliability.priors)

    def _loosened(self, pools: Pools) -> Floats:
        """Give `borrowed`, but less of it for a pool that stands out among like ones, as a bloom does."""
        borrowed = self.borrowed(pools.numbers)
        steps = np.arange(int(np.log(self.strength / LEAST_LOOSENED) / np.log(LOOSENING)) + 1)
        if len(steps) < 2:
            return borrowed
        order = _shuffled(pools)
        merits = [
            _log_evidence(pools.starts, order, *pools.likelihoods, borrowed / LOOSENING**step)
            - LOOSENING_COST * (step > 0)
            for step in steps
        ]
        return np.asarray(borrowed / LOOSENING ** np.argmax(merits, axis=0)[:, None])


def learn_prior(pools: Pools, reliability: Reliability) -> MixPrior:
    """Choose the prior under which these pools are likeliest."""
    likelihoods, objects = pools.likelihoods, int(pools.starts[-1])
    chances, _ = _settle(np.array([0, objects]), *likelihoods, np.array([reliability.priors]))
    best = MixPrior(reliability, pools.numbers, pools.sum(chances, len(reliability.priors)))

    order = _shuffled(pools)

    def merit(tried: MixPrior) -> float:
        evidence = _log_evidence(pools.starts, order, *likelihoods, tried.borrowed(pools.numbers)).sum()
        return float(evidence - (np.log(tried.strength / USUAL_STRENGTH) / STRENGTH_SPREAD) ** 2 / 2)

    for _ in range(2):
        best = max((replace(best, strength=strength) for strength in STRENGTHS), key=merit)
        best = max((replace(best, training_part=part) for part in TRAINING_PARTS), key=merit)
    departure = _departure(_plain_counts(pools, reliability).sum(axis=0, keepdims=True), reliability)
    return replace(best, training_trust=float(np.interp(departure[0], TRUSTED_DEPARTURES, (1, 0))))


def posteriors(pools: Pools, prior: MixPrior) -> tuple[Candidates, Floats]:
    """Give each object's chances, and each pool's objects of each class, the imagined ones included."""
    chances, weights = _settle(pools.starts, *pools.likelihoods, prior.imagined(pools))
    return pools.likelihoods._replace(values=chances), weights


def chances_in(pools: Pools, mixes: Floats) -> Candidates:
    """Give each object's chances, were these the pools' mixes."""
    return pools.likelihoods._replace(values=_chances_in(pools.starts, *pools.likelihoods, mixes))


def _shuffled(pools: Pools) -> Indices:
    """Order each pool's objects at random. In a sorted table, a run of one class would pass for the mix."""
    pool = pools.pool_of_objects
    places = np.arange(len(pool)) - pools.starts[pool]
    return np.argsort(pool + np.random.default_rng(0).random(places.max() + 1)[places])


def _plain_counts(pools: Pools, reliability: Reliability) -> Floats:
    """Add up the probabilities as the model gave them, for the training set's mix."""
    chances = chances_in(pools, np.tile(reliability.priors, (len(pools.numbers), 1)))
    return pools.sum(chances.values, len(reliability.priors))


def _departure(counts: Floats, reliability: Reliability) -> Floats:
    """Say how far each row of plain counts is from the training set's mix, as χ² per degree of freedom.

    It is about 1 where counting and the few held-out objects explain the difference.
    """
    mix, objects = np.array(reliability.priors), counts.sum(axis=1, keepdims=True)
    clarity = np.maximum(1 - np.array(reliability.ambiguity), 1 / len(mix))
    variance = clarity * (mix / objects + mix**2 / np.maximum(reliability.held_out, 1))
    return np.asarray(((counts / objects - mix) ** 2 / variance).sum(axis=1) / (len(mix) - 1))


@jit
def _likelihoods(
    pools: Indices,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    probabilities: NDArray[np.float32],
    priors: Floats,
) -> tuple[NDArray[np.int64], NDArray[np.int16], NDArray[np.float32]]:
    """Divide by the priors, and give every object its pool's commonest predictions as candidates too."""
    new_starts = np.zeros(len(starts), np.int64)
    new_classes = np.empty(len(classes) + COMMON_CLASSES * len(starts), np.int16)
    likelihoods = np.empty(len(new_classes), np.float32)
    last_listed_by = np.full(len(priors), -1)
    end = 0
    for pool in range(len(pools) - 1):
        predictions = np.zeros(len(priors))
        for row in range(pools[pool], pools[pool + 1]):
            predictions[classes[starts[row]]] += 1
        commonest = np.empty(min(COMMON_CLASSES, int(np.count_nonzero(predictions))), np.intp)
        for place in range(len(commonest)):
            commonest[place] = predictions.argmax()
            predictions[commonest[place]] = 0
        for row in range(pools[pool], pools[pool + 1]):
            for entry in range(starts[row], starts[row + 1]):
                new_classes[end] = classes[entry]
                likelihoods[end] = probabilities[entry] / priors[classes[entry]]
                last_listed_by[classes[entry]] = row
                end += 1
            if starts[row + 1] - starts[row] == MAX_CANDIDATES:
                unlisted = UNLISTED_RATIO * likelihoods[end - 1]
                for k in commonest:
                    if last_listed_by[k] != row:
                        new_classes[end], likelihoods[end] = k, unlisted
                        end += 1
            new_starts[row + 1] = end
    return new_starts, new_classes[:end], likelihoods[:end]


@jit
def _sum_by_class(
    bounds: NDArray[np.int64], classes: NDArray[np.int16], values: NDArray[np.float32], columns: int
) -> Floats:
    sums = np.zeros((len(bounds) - 1, columns))
    for pool in range(len(sums)):
        for entry in range(bounds[pool], bounds[pool + 1]):
            sums[pool, classes[entry]] += values[entry]
    return sums


@jit
def _chances_in(
    pools: Indices,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    likelihoods: NDArray[np.float32],
    mixes: Floats,
) -> NDArray[np.float32]:
    chances = np.empty_like(likelihoods)
    for pool in range(len(pools) - 1):
        for row in range(pools[pool], pools[pool + 1]):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += mixes[pool, classes[entry]] * likelihoods[entry]
            for entry in range(starts[row], starts[row + 1]):
                chances[entry] = mixes[pool, classes[entry]] * likelihoods[entry] / total
    return chances


@jit
def _settle(
    pools: Indices,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    likelihoods: NDArray[np.float32],
    imagined: Floats,
) -> tuple[NDArray[np.float32], Floats]:
    chances = np.zeros(len(likelihoods), np.float32)
    weights = imagined.copy()
    for pool in range(len(pools) - 1):
        weight = weights[pool]
        unit = max((pools[pool + 1] - pools[pool]) / SETTLING_OBJECTS, 1.0)
        # The first sweep is by likelihood alone, so that the first objects do not set the mix.
        for row in range(pools[pool], pools[pool + 1]):
            total = likelihoods[starts[row] : starts[row + 1]].sum()
            for entry in range(starts[row], starts[row + 1]):
                chances[entry] = likelihoods[entry] / total
                weight[classes[entry]] += chances[entry]
        for _ in range(MAX_SWEEPS):
            before = weight.copy()
            for row in range(pools[pool], pools[pool + 1]):
                entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
                total = 0.0
                for entry in entries:
                    k = np.uint16(classes[entry])  # An unsigned index needs no test for wrapping round.
                    weight[k] -= chances[entry]
                    total += weight[k] * likelihoods[entry]
                scale = 1 / total
                for entry in entries:
                    k = np.uint16(classes[entry])
                    chances[entry] = weight[k] * likelihoods[entry] * scale
                    weight[k] += chances[entry]
            is_settled = True
            for place, now in enumerate(weight):
                is_settled &= (now - before[place]) ** 2 <= TOLERANCE**2 * unit * (now + unit)
            if is_settled:
                break
    return chances, weights


@jit
def _log_evidence(
    pools: Indices,
    order: Indices,
    starts: NDArray[np.int64],
    classes: NDArray[np.int16],
    likelihoods: NDArray[np.float32],
    imagined: Floats,
) -> Floats:
    """Add up by pool the log-likelihood of each object, in the mix of the imagined and earlier objects."""
    evidence = np.zeros(len(pools) - 1)
    for pool in range(len(pools) - 1):
        weight = imagined[pool].copy()
        seen = weight.sum()
        for row in order[pools[pool] : pools[pool + 1]]:
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += weight[classes[entry]] * likelihoods[entry]
            for entry in range(starts[row], starts[row + 1]):
                weight[classes[entry]] *= 1 + likelihoods[entry] / total
            evidence[pool] += np.log(total / seen)
            seen += 1
    return evidence
