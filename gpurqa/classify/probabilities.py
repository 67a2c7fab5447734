"""From a model's scores to a probability for every class, fitted to held-out objects.

Abundances rest on the small probabilities as much as on the large. If detritus is a thousand times as common
as a diatom, it matters whether an object's chance of being detritus is 0.01 or 0.0001. So after the
temperature, a penalised multinomial regression bends the log-probabilities, gives each class its own slope
and bias, and lets each class raise or lower the others that it resembles.
"""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, Floats, Indices, namespace
from gpurqa._core.threads import one_thread
from gpurqa.classify.contract import Arrays
from gpurqa.classify.models.numerics import ABSENT, class_sums, softmax
from gpurqa.table import Table

KNOTS = (0, -1, -3, -6, -10)
"""The log-probabilities below which the curve may take another slope."""
LEAST_LOG_PROBABILITY = -30
PENALTIES = {"bends": 2.0, "class_slopes": 50.0, "class_biases": 1.0, "class_pairs": 1.0}
"""The precision of a normal prior on each kind of coefficient. With all at 0, only the temperature acts."""
MAX_VALUES = 2_000_000
"""The commonest classes are thinned until the held-out scores have no more values than this."""
MAX_ITERATIONS = 150
ALIKE_RATE = 0.25
"""Two classes can hardly be told apart if this share are mistaken in a choice between the two."""


@dataclass(frozen=True)
class Reliability:
    """What training learnt of a model's probabilities, by class. A table of predictions records it."""

    priors: list[float]
    """The mix of classes in which the probabilities hold."""
    held_out: list[int]
    """The objects that they were fitted to."""
    ambiguity: list[float]
    """The mean of `ambiguity` over those objects."""
    alike: list[list[int]]
    """The pairs of classes that cannot be told apart."""
    novel_shares: list[float]
    """The share of the held-out objects that their scores made novel."""

    @classmethod
    def of_table(cls, table: Table) -> Self | None:
        """Take it from a table's record, if that has it and the table has probabilities."""
        recorded = table.record and table.record.model and table.record.model.get("reliability")
        return cls(**recorded) if recorded and "probabilities" in table.schema.names else None

    @classmethod
    def of(cls, arrays: Arrays) -> Self | None:
        """Take it from a model's arrays, unless they are of release 0.1.0."""
        if "priors" not in arrays:
            return None
        return cls(*(arrays[each.name].tolist() for each in fields(cls)))

    def to_json(self) -> dict[str, Any]:
        """Give plain values, which the constructor takes by name."""
        return asdict(self)


def fit(scores: NDArray[np.float32], y: Indices, sharpness: Array, priors: Floats) -> Arrays:
    """Fit the probabilities for a mix of `priors`, on held-out scores and their true classes."""
    chosen = _usable_rows(scores, y)
    scores, y = scores[chosen], y[chosen]
    held_out = np.bincount(y, minlength=len(priors))
    # The held-out objects have a mix of their own, which is no part of what is to be learnt.
    offsets = np.log(np.maximum(held_out, 0.5) / priors).astype(np.float32)
    with one_thread():
        arrays = _regress(_log_probabilities(scores, sharpness), y, offsets)
        likelihoods = apply(arrays | {"sharpness": sharpness}, scores) / priors
    likelihoods /= likelihoods.sum(axis=1, keepdims=True)
    # A class with no held-out objects is taken to be as ambiguous as any can be.
    ambiguities = np.bincount(y, ambiguity(likelihoods.max(axis=1)), len(priors)) + (held_out == 0)
    return arrays | {
        "priors": priors,
        "held_out": held_out,
        "ambiguity": (ambiguities / np.maximum(held_out, 1)).round(4),
        "alike": _alike_pairs(likelihoods, y),
    }


def apply(arrays: Arrays, scores: Array) -> Array:
    """Give each row's probability of each class. A model of release 0.1.0 has only the temperature."""
    logs = _log_probabilities(scores, arrays["sharpness"])
    if "priors" not in arrays:
        return softmax(logs)
    return softmax(_logits(arrays, logs, namespace(logs).exp(logs), _hinges(logs)))


def ambiguity(greatest: Array) -> Array:
    """Give the chance that an object is not of its likeliest class, were all classes equally common."""
    return 1 - greatest


def _log_probabilities(scores: Array, sharpness: Array) -> Array:
    xp = namespace(scores)
    return xp.maximum(xp.log(softmax(scores.astype(np.float32) * sharpness)), LEAST_LOG_PROBABILITY)


def _hinges(logs: Array) -> list[Array]:
    return [namespace(logs).minimum(logs - knot, 0) for knot in KNOTS]


def _logits(arrays: Arrays, logs: Array, chances: Array, hinges: list[Array]) -> Array:
    logits = logs * (1 + arrays["class_slopes"]) + arrays["class_biases"] + chances @ arrays["class_pairs"]
    for place, hinge in enumerate(hinges):
        logits += arrays["bends"][place] * hinge
    return logits


def _usable_rows(scores: NDArray[np.float32], y: Indices) -> Indices:
    """Choose the rows whose fold had their class to learn from, and thin the commonest classes."""
    usable = np.flatnonzero(scores[np.arange(len(y)), y] > ABSENT / 2)
    members = [usable[y[usable] == k] for k in range(scores.shape[1])]
    most = max(map(len, members))
    while most > 1 and sum(min(len(each), most) for each in members) * scores.shape[1] > MAX_VALUES:
        most = most * 9 // 10
    return np.concatenate([np.random.default_rng(0).permutation(each)[:most] for each in members])


def _regress(logs: NDArray[np.float32], y: Indices, offsets: NDArray[np.float32]) -> dict[str, Array]:
    from scipy.optimize import minimize

    classes, rows = logs.shape[1], np.arange(len(y))
    chances, hinges = np.exp(logs), _hinges(logs)
    shapes = {
        "bends": (len(KNOTS),),
        "class_slopes": (classes,),
        "class_biases": (classes,),
        "class_pairs": (classes, classes),
    }
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    penalties = np.repeat([PENALTIES[name] for name in shapes], sizes)
    # The search is quicker when the loss is about as steep along every coefficient.
    spread = chances * (1 - chances)
    curvatures = [
        [(spread * hinge**2).sum() for hinge in hinges],
        (spread * logs**2).sum(axis=0),
        spread.sum(axis=0),
        ((chances**2).T @ spread).ravel(),
    ]
    scales = (np.concatenate(curvatures) + penalties) ** -0.5

    def unpack(position: Floats) -> dict[str, Array]:
        parts = np.split((position * scales).astype(np.float32), np.cumsum(sizes)[:-1])
        return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    def loss(position: Floats) -> tuple[float, Floats]:
        errors = softmax(_logits(unpack(position), logs, chances, hinges) + offsets)
        surprise = -np.log(errors[rows, y]).sum(dtype=np.float64)
        errors[rows, y] -= 1
        gradients = [
            [np.vdot(errors, hinge) for hinge in hinges],
            (errors * logs).sum(axis=0),
            errors.sum(axis=0),
            (chances.T @ errors).ravel(),
        ]
        pull = penalties * position * scales
        return surprise + pull @ (position * scales) / 2, (np.concatenate(gradients) + pull) * scales

    limits = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    return unpack(minimize(loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=limits).x)


def _alike_pairs(likelihoods: Floats, y: Indices) -> Indices:
    """List the pairs of classes that are both expected and seen to be mistaken for each other often."""
    classes = likelihoods.shape[1]
    own = likelihoods[np.arange(len(y)), y][:, None]
    members = np.maximum(np.bincount(y, minlength=classes), 1)[:, None]

    def mean_rate(is_mistaken: Floats) -> Floats:
        rates = class_sums(is_mistaken, y, classes) / members
        return np.asarray(np.triu(rates + rates.T, 1) / 2)

    # An object's chance of being the other class, were the two the only classes and equally common.
    rival = likelihoods / (likelihoods + own)
    return np.argwhere(np.minimum(mean_rate(rival), mean_rate((rival >= 0.5).astype(float))) >= ALIKE_RATE)
