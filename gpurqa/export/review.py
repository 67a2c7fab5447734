"""What validated objects say of the others that have the same prediction.

For each predicted class, a factor for each true class makes the validated objects' chances agree with their
labels. The fit takes each object's probabilities as given, so it does not matter if objects were chosen for
review by their prediction, their confidence, their size or their sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from gpurqa._core.arrays import Flags, Floats, Indices

FACTOR_SPREAD = 1.5
"""The standard deviation of a normal prior on the logarithm of each factor."""
UNFORESEEN = 1e-3
"""Added to the chance of a class that review has found behind a prediction. The model may not know it."""


@dataclass(frozen=True)
class Review:
    """Matrices with a row for each predicted class, and a column for each true one."""

    found: Floats
    """The validated objects."""
    factors: Floats

    @classmethod
    def fit(cls, chances: Floats, predicted: Indices, labels: Indices) -> Self:
        """Learn from validated objects, and the chances that they would have had without their labels."""
        classes = chances.shape[1]
        found, factors = np.zeros((classes, classes)), np.ones((classes, classes))
        np.add.at(found, (predicted, labels), 1)
        for k in np.unique(predicted):
            factors[k] = _factors(chances[predicted == k] + UNFORESEEN * (found[k] > 0), found[k])
        return cls(found, factors)

    def adjust(self, chances: sparse.csr_array, predicted: Indices, is_estimated: Flags) -> sparse.csr_array:
        """Change the chances of the objects that have no label."""
        unforeseen = sparse.csr_array(UNFORESEEN * (self.found > 0))[predicted]
        chances = sparse.csr_array(chances + unforeseen.multiply(is_estimated[:, None]))
        lengths = np.diff(chances.indptr)
        chances.data *= self.factors[np.repeat(predicted, lengths), chances.indices]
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
