"""Whether a sample looks like some mix of the training set's classes, as its correction assumes."""

import numpy as np

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa.classify import Pools, Reliability, ambiguity

USUAL_NOVEL_SHARE = 0.08
"""About 2% of objects like the training set's are novel, but a varied class may have this many."""
USUAL_EXCESS = 0.02
"""A sample's mean ambiguity may be this much above that of held-out objects of its classes."""
AMBIGUITY_SPREAD = 0.2
"""About the standard deviation of the ambiguity within a class."""
STANDARD_ERRORS = 3


class Likeness:
    """Looks for groups that have too many novel objects, or more ambiguous ones than their mix explains."""

    def __init__(self, groups: int, reliability: Reliability) -> None:
        self._reliability = reliability
        self._objects, self._novel, self._excess, self._held_out_error = np.zeros((4, groups))

    def add(self, group: Indices, pools: Pools, counts: Floats, is_novel: Flags) -> None:
        """Take some pools, with the group and the expected objects of each."""
        starts, _, likelihoods = pools.likelihoods
        greatest, total = (each.reduceat(likelihoods, starts[:-1]) for each in (np.maximum, np.add))
        observed = np.add.reduceat(ambiguity(greatest / total).astype(float), pools.starts[:-1])
        held_out_error = np.sqrt(counts**2 @ (1 / np.maximum(self._reliability.held_out, 1)))
        np.add.at(self._objects, group, np.diff(pools.starts))
        np.add.at(self._novel, group, np.add.reduceat(is_novel.astype(float), pools.starts[:-1]))
        np.add.at(self._excess, group, observed - counts @ self._reliability.ambiguity)
        np.add.at(self._held_out_error, group, held_out_error)

    @property
    def is_unlike(self) -> Flags:
        """Mark the groups that are unlike the training set."""
        usual = USUAL_NOVEL_SHARE * self._objects
        error = AMBIGUITY_SPREAD * np.sqrt(self._objects + self._held_out_error**2)
        has_many_novel = self._novel > usual + STANDARD_ERRORS * np.sqrt(usual) + 1
        is_ambiguous = self._excess > USUAL_EXCESS * self._objects + STANDARD_ERRORS * error
        return np.asarray(has_many_novel | is_ambiguous)
