"""Sums corrected for the classifier's mistakes: each object is shared among the classes by its chances."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa.classify import (
    Candidates,
    MixPrior,
    Pools,
    Reliability,
    Spool,
    chances_in,
    first_classes,
    learn_prior,
    posteriors,
)
from gpurqa.export import mistakes
from gpurqa.export.intervals import ClassSums
from gpurqa.export.likeness import TrainingCheck
from gpurqa.export.validation import FLAG_STRATA, Review, Validated
from gpurqa.table import Chunk

log = logging.getLogger("gpurqa")

BALANCING_STEPS = 30
LEAST_OBJECTS = 1e-6
MAX_REVIEWED_VALUES = 4_000_000
"""The validated objects that are learnt from are thinned until they have no more chances than this."""


class Placement(NamedTuple):
    """Where some objects go in the sums."""

    rows: Indices
    """Each object's row, or -1 if it only helps to tell its pool's mix."""
    amounts: Mapping[str, Floats]
    """What each adds to each of the sums."""


class Correction:
    """Gathers a table's objects as they stream past, and then estimates their classes.

    Parameters
    ----------
    folder
        For scratch files.
    merged
        The number of the result's class for each of the model's classes. Several may have the same.
    """

    def __init__(self, folder: Path, reliability: Reliability, merged: Sequence[int]) -> None:
        self._spool, self._reliability = Spool(folder, reliability), reliability
        self._merged = np.array(merged, np.intp)
        self._estimated = self._labelled = self._validated = 0

    @property
    def has_objects(self) -> bool:
        """Whether any object had probabilities."""
        return bool(self._estimated or self._labelled)

    def add(self, rows: Chunk, numbers: Indices, carried: Mapping[str, object]) -> Flags:
        """Take some rows, and mark those whose class will be estimated. The others count as they are.

        `numbers` are their classes, negative for none. The columns of `carried` come back to be placed.
        """
        predicted = first_classes(rows["probabilities"], len(self._merged))
        is_usable = (predicted >= 0) & (numbers >= 0)
        predicted = self._merged[predicted]
        # The probabilities do not speak for a prediction that was changed in the table.
        is_estimated = is_usable & (predicted == numbers) & _flags(rows["known"].is_null())
        is_validated = is_usable & _flags(rows["validated"])
        is_novel, is_unsure = (_flags(rows[name].fill_null(False)) for name in ("novel", "unsure"))
        self._estimated += int(is_estimated.sum())
        self._labelled += int((is_usable & ~is_estimated).sum())
        self._validated += int(is_validated.sum())
        columns = {
            "probabilities": rows["probabilities"],
            "class": numbers.astype(np.int32),
            "predicted": predicted.astype(np.int16),
            "stratum": (FLAG_STRATA * predicted + 2 * is_novel + is_unsure).astype(np.int32),
            "is_estimated": is_estimated,
            "is_validated": is_validated,
            "is_novel": is_novel & is_estimated,
        }
        self._spool.add(pa.record_batch({**columns, **carried}).filter(is_usable))
        return np.asarray(is_estimated)

    def estimate(
        self,
        sums: Mapping[str, ClassSums],
        pool_of: Callable[[pa.RecordBatch], Indices],
        groups: Indices,
        place: Callable[[Chunk], Placement],
    ) -> Flags:
        """Add the estimated objects to the sums, and mark the groups that are unlike the training set.

        `pool_of` says which objects share a mix of classes, and `groups` has each pool's sample or bin.
        """
        likeness = TrainingCheck(int(groups.max()) + 1, self._reliability)
        if not self._estimated:
            return likeness.is_unlike
        classes = next(iter(sums.values())).value.shape[1]
        self._spool.arrange(pool_of, len(groups))
        prior = learn_prior(self._spool.for_learning()[1], self._reliability)
        validated = self._validated_objects(prior, classes, with_labels=False)
        are_fair, review = not (validated and validated.are_picked), None
        if are_fair:
            if self._labelled:
                prior = learn_prior(self._with_labels(*self._spool.for_learning()), self._reliability)
            if validated := self._validated_objects(prior, classes, with_labels=True):
                review = Review.fit(validated, len(groups))
        else:
            log.info(
                "The labels look picked by their class, as for training, so they count only for their own "
                "objects. Label every object that you look at, and they correct the others too."
            )
        reviewed = review.by_prediction if review else np.zeros(classes)

        for rows, unlabelled in self._spool.blocks():
            pools = self._with_labels(rows, unlabelled) if are_fair else unlabelled
            is_estimated, predicted = _flags(rows["is_estimated"]), _numbers(rows["predicted"])
            chances, mixes = posteriors(pools, prior)
            counts = pools.sum(chances.values, len(self._merged))
            pool_groups = groups[_numbers(rows["pool"])[pools.starts[:-1]]]
            likeness.add(pool_groups, unlabelled, chances, _flags(rows["is_novel"]))

            if not are_fair:
                chances = self._beside_labels(rows, pools, counts, mixes)
            chances, cautious = (
                self._as_result(each, classes, review, rows)
                for each in (chances, chances_in(pools, mistakes.cautious_mixes(counts)))
            )
            objects, per_held_out = self._merged_counts(counts, classes)
            errors = mistakes.shared_errors(
                pools.starts, cautious, is_estimated, predicted, objects, per_held_out, reviewed
            )
            placement = place(rows)
            at = np.where(is_estimated, placement.rows, -1)
            for name, amounts in placement.amounts.items():
                mistakes.add_objects(
                    sums[name], at, amounts, chances, cautious, pools.pool_of_objects, errors
                )
        return likeness.is_unlike

    def _with_labels(self, rows: Chunk, pools: Pools) -> Pools:
        """Leave each labelled object only its own class, if the model has that."""
        labels = _numbers(rows["class"])
        is_fixed = ~_flags(rows["is_estimated"]) & np.isin(labels, self._merged)
        if not is_fixed.any():
            return pools
        starts, classes, likelihoods = pools.likelihoods
        owners = pools.likelihoods.owners
        likelihoods = likelihoods * (~is_fixed[owners] | (self._merged[classes] == labels[owners]))
        # A label that is not among an object's candidates takes the place of the first.
        is_unlisted = np.add.reduceat(likelihoods, starts[:-1]) == 0
        classes = classes.copy()
        classes[starts[:-1][is_unlisted]] = (self._merged == labels[is_unlisted, None]).argmax(axis=1)
        likelihoods[starts[:-1][is_unlisted]] = 1
        return pools._replace(likelihoods=Candidates(starts, classes, likelihoods))

    def _beside_labels(self, rows: Chunk, pools: Pools, counts: Floats, mixes: Floats) -> Candidates:
        """Give the chances at which the unlabelled objects make up what the labelled ones leave of `counts`.

        The counts were estimated without any label, so this holds however the labelled objects were chosen.
        """
        classes = len(self._merged)
        is_estimated = _flags(rows["is_estimated"])[pools.likelihoods.owners]
        fixed = self._with_labels(rows, pools)
        labelled = fixed.sum(chances_in(fixed, mixes).values * ~is_estimated, classes)
        left = np.maximum(counts - labelled, LEAST_OBJECTS)
        weights = left.copy()
        for _ in range(BALANCING_STEPS):
            found = pools.sum(chances_in(pools, weights).values * is_estimated, classes)
            weights *= left / np.maximum(found, LEAST_OBJECTS)
            weights /= weights.sum(axis=1, keepdims=True)
            weights = np.maximum(weights, LEAST_OBJECTS**2)
        return chances_in(pools, weights)

    def _validated_objects(self, prior: MixPrior, classes: int, with_labels: bool) -> Validated | None:
        """Give the validated objects' chances from the rest of their pools, which may have their labels."""
        if not self._validated:
            return None
        share = MAX_REVIEWED_VALUES / (self._validated * max(classes, len(self._merged)))
        rng, found = np.random.default_rng(0), []
        for rows, unlabelled in self._spool.blocks():
            is_validated = _flags(rows["is_validated"])
            chosen = np.flatnonzero(is_validated & (rng.random(len(is_validated)) < share))
            if len(chosen):
                pools = self._with_labels(rows, unlabelled) if with_labels else unlabelled
                chances, mixes = posteriors(pools, prior)
                own, likelihoods = (
                    each.matrix(len(self._merged))[chosen].toarray()
                    for each in (chances, unlabelled.likelihoods)
                )
                odds = likelihoods * (mixes[unlabelled.pool_of_objects[chosen]] - own)
                odds = odds @ self._merging(classes)
                facts = (_numbers(rows[name])[chosen] for name in ("stratum", "class", "pool"))
                found.append((odds / odds.sum(axis=1, keepdims=True), *facts))
        return Validated(*map(np.concatenate, zip(*found, strict=True))) if found else None

    def _as_result(
        self,
        chances: Candidates,
        classes: int,
        review: Review | None,
        rows: Chunk,
    ) -> Candidates:
        """Turn chances of the model's classes into those of the result's."""
        if review is None and len(set(self._merged)) == len(self._merged):
            return chances._replace(classes=self._merged.astype(np.int16)[chances.classes])
        matrix = chances.matrix(len(self._merged)) @ self._merging(classes)
        if review:
            strata, pools = _numbers(rows["stratum"]), _numbers(rows["pool"])
            matrix = review.adjust(matrix, strata, pools, _flags(rows["is_estimated"]))
        return Candidates.of(matrix)

    def _merged_counts(self, counts: Floats, classes: int) -> tuple[Floats, Floats]:
        """Give the pools' objects of the result's classes, and how many they are for each held-out one."""
        objects = counts @ self._merging(classes)
        weighted = (counts**2 / np.maximum(self._reliability.held_out, 1)) @ self._merging(classes)
        ratios = np.divide(weighted, objects, out=np.zeros_like(objects), where=objects > 0)
        return np.ascontiguousarray(objects), np.ascontiguousarray(ratios)

    def _merging(self, classes: int) -> sparse.csr_array:
        ones, own = np.ones(len(self._merged), np.float32), np.arange(len(self._merged))
        return sparse.csr_array((ones, (own, self._merged)), (len(own), classes))


def _flags(column: pa.Array) -> Flags:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _numbers(column: pa.Array) -> Indices:
    return np.asarray(column.to_numpy(), np.intp)
