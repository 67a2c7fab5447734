"""Choosing each series' eps so that its plot has a fixed recurrence rate.

The plot is that of the least eps with 24 significant bits at which at least that share of the cells off the
main diagonal is black. Back ends only count black cells, so they all find the same eps for that plot.
"""

from itertools import count

from gpurqa._core.arrays import Array, namespace
from gpurqa.recurrence.parameters import MAX_MAGNITUDE, Parameters
from gpurqa.recurrence.tallies import Batch, Engine

_DROPPED_BITS = 29  # of a float64's 53
_GUESSES = 10  # after so many steps of false position, every other step bisects, which bounds the search


def with_rate(batch: Batch, rate: float, engine: Engine, parameters: Parameters) -> Batch:
    """Return the batch with the eps of each series replaced."""
    xp = namespace(batch.sizes)
    pairs = batch.sizes * (batch.sizes - 1) // 2
    # Rounding must not turn 0.1 of 990 pairs into more than 99.
    wanted = xp.ceil(pairs * (rate * (1 - 2.0**-50))).astype(xp.int64)
    farthest = 4 * parameters.m * xp.abs(batch.samples).max(axis=1) + 4 / MAX_MAGNITUDE

    # Too few pairs recur at `low`, and enough at `high`. `short` and `over` weigh them for the next guess.
    low, high = _rank(xp.full(len(pairs), 1 / MAX_MAGNITUDE)), _rank(farthest)
    short, over = wanted.astype(xp.float64), (pairs - wanted).astype(xp.float64)
    last_enough = xp.zeros(len(pairs), xp.bool_)
    for step in count():
        # Once exactly the wanted pairs recur, a smaller eps can only give the same plot.
        rows = xp.flatnonzero((high - low > 1) & (over > 0))
        if not len(rows):
            break
        below, above = low[rows], high[rows]
        share = short[rows] / (short[rows] + over[rows])
        guess = _rank(_value(below) + share * (_value(above) - _value(below)))
        if step >= _GUESSES and step % 2:
            guess = (below + above) // 2
        guess = xp.minimum(xp.maximum(guess, below + 1), above - 1)
        trial = Batch(batch.samples[rows], batch.sizes[rows], _value(guess))
        excess = (engine.black_cells(trial, parameters) - trial.sizes) // 2 - wanted[rows]
        enough = excess >= 0
        # An end that stays put twice running loses half its weight (the Illinois rule).
        weight = 1 - 0.5 * (enough == last_enough[rows])
        low[rows], high[rows] = xp.where(enough, below, guess), xp.where(enough, guess, above)
        short[rows] = xp.where(enough, short[rows] * weight, -excess)
        over[rows] = xp.where(enough, excess, over[rows] * weight)
        last_enough[rows] = enough
    return batch._replace(eps=_value(high))


def _rank(values: Array) -> Array:
    """Number the positive floats that have 24 significant bits, in order."""
    return values.view(namespace(values).int64) >> _DROPPED_BITS


def _value(ranks: Array) -> Array:
    return (ranks << _DROPPED_BITS).view(namespace(ranks).float64)
