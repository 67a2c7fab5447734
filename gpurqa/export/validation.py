"""What validated objects say of the others that have the same prediction.

Objects are of one stratum if they share their predicted class and their flags. In each, a factor for each
true class makes the validated objects' chances agree with their labels. That holds if objects were chosen for
review by what the model said of them. It does not if they were picked by their true class: see `are_picked`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from gpurqa._core.arrays import Flags, Floats, Indices

FACTOR_SPREAD = 1.5
"""The standard deviation of a normal prior on the logarithm of each factor."""
UNFORESEEN = 1e-3
"""Added to the chance of a class that review has found behind a prediction. The model may not know it."""
FLAG_STRATA = 4
"""The strata of one predicted class: `unsure` or not, and `novel` or not."""
WIDESPREAD_POOLS = 3
"""What review finds in this many samples, or in half of them, is taken to hold in the others too."""
PICKED_DEVIATIONS = 3
"""Labels that hold this many standard deviations fewer mistakes than expected were picked by their class."""


class Validated(NamedTuple):
    """Some validated objects."""

    chances: Floats
    """Of each class, as they would be without the object's own label."""
    strata: Indices
    labels: Indices
    pools: Indices

    @property
    def are_picked(self) -> bool:
        """Whether they are no fair sample of their predictions.

        Training objects agree with the model too often, and so do those that were only confirmed. A file of
        corrections never agrees with it, whatever it predicted.
        """
        predicted = self.strata // FLAG_STRATA
        chances = self.chances[np.arange(len(predicted)), predicted]
        agreed = np.count_nonzero(self.labels == predicted)
        if not agreed:
            return len(np.unique(predicted)) > 1
        return bool(agreed - chances.sum() > PICKED_DEVIATIONS * np.sqrt((chances * (1 - chances)).sum() + 1))


@dataclass(frozen=True)
class Review:
    """Matrices with a row for each stratum and a last one for none, and a column for each true class."""

    found: Floats
    """The validated objects."""
    factors: Floats
    is_widespread: Flags
    seen: Indices
    """A number for each stratum and pool in which something was validated."""

    @classmethod
    def fit(cls, validated: Validated, pools: int) -> Self:
        """Learn from validated objects, in a table of so many pools."""
        chances, strata, labels, _ = validated
        shape = (FLAG_STRATA * chances.shape[1] + 1, chances.shape[1])
        found, factors = np.zeros(shape), np.ones(shape)
        np.add.at(found, (strata, labels), 1)
        for k in np.unique(strata):
            factors[k] = _factors(chances[strata == k] + UNFORESEEN * (found[k] > 0), found[k])
        seen = np.unique(validated.pools * len(found) + strata)
        reach = np.bincount(seen % len(found), minlength=len(found))
        return cls(found, factors, reach >= min(WIDESPREAD_POOLS, pools / 2), seen)

    @property
    def by_prediction(self) -> Floats:
        """For each predicted class, the validated objects that speak for the whole table."""
        counts = self.found.sum(axis=1) * self.is_widespread
        return np.asarray(counts[:-1].reshape(-1, FLAG_STRATA).sum(axis=1))

    def adjust(
        self, chances: sparse.csr_array, strata: Indices, pools: Indices, is_estimated: Flags
    ) -> sparse.csr_array:
        """Change the chances of the objects that have no label."""
        applies = self.is_widespread[strata] | np.isin(pools * len(self.found) + strata, self.seen)
        strata = np.where(applies, strata, len(self.found) - 1)
        unforeseen = sparse.csr_array(UNFORESEEN * (self.found > 0))[strata]
        chances = sparse.csr_array(chances + unforeseen.multiply(is_estimated[:, None]))
        lengths = np.diff(chances.indptr)
        chances.data *= self.factors[np.repeat(strata, lengths), chances.indices]
        chances.data /= np.repeat(chances.sum(axis=1), lengths)
        return chances


def _factors(chances: Floats, found: Floats) -> Floats:
    from scipy.optimize import minimize

    def loss(logs: Floats) -> tuple[float, Floats]:
        factors, pull = np.exp(logs), logs / FACTOR_SPREAD**2
        totals = chances @ factors
        expected = factors * ((1 / totals) @ chances)
        return np.log(totals).sum() - found @ logs + pull @ logs / 2, expected - found + pull

    return np.asarray(np.exp(minimize(loss, np.zeros(len(found)), jac=True, method="L-BFGS-B").x))
