"""Whether a sample looks like some mix of the training set's classes, as its correction assumes."""

import numpy as np

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa.classify import Candidates, Pools, Reliability, ambiguity

USUAL_NOVEL_SHARE = 0.06
"""This share of a class may be novel by its features, beside those that its held-out scores made so."""
USUAL_EXCESS = 0.08
"""A class's mean ambiguity may be this much above that of its held-out objects, which other fits scored."""
AMBIGUITY_SPREAD = 0.2
"""About the standard deviation of the ambiguity within a class."""
LEAST_SHARE = 0.05
"""A class with this share of a group is tested alone too, since it may have taken in an unknown one."""
STANDARD_ERRORS = 3


class TrainingCheck:
    """Looks for groups that have too many novel objects, or more ambiguous ones than their mix explains."""

    def __init__(self, groups: int, reliability: Reliability) -> None:
        self._reliability = reliability
        self._novel = np.zeros(groups)
        self._objects, self._ambiguity = np.zeros((2, groups, len(reliability.priors)), np.float32)

    def add(self, group: Indices, pools: Pools, chances: Candidates, is_novel: Flags) -> None:
        """Take some pools and the group of each, with their objects' chances."""
        starts, _, likelihoods = pools.likelihoods
        greatest, total = (each.reduceat(likelihoods, starts[:-1]) for each in (np.maximum, np.add))
        ambiguities = np.repeat(ambiguity(greatest / total), np.diff(starts))
        labelled = pools._replace(likelihoods=chances)
        for sums, values in (
            (self._objects, chances.values),
            (self._ambiguity, chances.values * ambiguities),
        ):
            np.add.at(sums, group, labelled.sum(values, sums.shape[1]))
        np.add.at(self._novel, group, np.add.reduceat(is_novel.astype(float), pools.starts[:-1]))

    @property
    def is_unlike(self) -> Flags:
        """Mark the groups that are unlike the training set."""
        objects, everything = self._objects, self._objects.sum(axis=1)
        excess = self._ambiguity - objects * (np.array(self._reliability.ambiguity) + USUAL_EXCESS)
        variance = AMBIGUITY_SPREAD**2 * (objects + objects**2 / np.maximum(self._reliability.held_out, 1))
        is_common = objects >= LEAST_SHARE * everything[:, None]
        usual_novel = objects @ (np.array(self._reliability.novel_shares) + USUAL_NOVEL_SHARE)
        return np.asarray(
            _is_clear(excess.sum(axis=1), variance.sum(axis=1))
            | (_is_clear(excess, variance) & is_common).any(axis=1)
            | _is_clear(self._novel - usual_novel, usual_novel)
        )


def _is_clear(excess: Floats, variance: Floats) -> Flags:
    """Say whether an excess is more than chance, and one odd object, would explain."""
    return np.asarray(excess > STANDARD_ERRORS * np.sqrt(variance) + 1)
