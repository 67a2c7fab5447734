"""The names of the 13 RQA and 4 ESQ measures, and the tallies that each one needs."""

from collections.abc import Iterable
from functools import lru_cache

from gpurqa._core.errors import GpurqaError
from gpurqa.recurrence.tallies import Wanted

_MEASURES_BY_TALLY = {
    "diagonals": ("det", "l_mean", "l_max", "entr"),
    "verticals": ("lam", "tt", "v_max"),
    "times": ("t1", "t2", "rpde"),
    "walks": ("clustering", "transitivity"),
    "eyes": ("eye_count", "eye_mean", "eye_median", "eye_sum"),
}

LINES = ("rr", *_MEASURES_BY_TALLY["diagonals"], *_MEASURES_BY_TALLY["verticals"])
RQA = (*LINES, *_MEASURES_BY_TALLY["times"], *_MEASURES_BY_TALLY["walks"])
ESQ = _MEASURES_BY_TALLY["eyes"]
MEASURES = RQA + ESQ

_GROUPS = {"lines": LINES, "rqa": RQA, "esq": ESQ}


def choose_measures(measures: str | Iterable[str] | None) -> tuple[str, ...]:
    """Turn names of measures and of groups, in a list or with commas, into measures in the order given."""
    if measures is None:
        return MEASURES
    names = measures.replace(",", " ").split() if isinstance(measures, str) else measures
    chosen: list[str] = []
    for name in names if isinstance(names, Iterable) else [names]:
        if not isinstance(name, str) or (name.lower() not in MEASURES and name.lower() not in _GROUPS):
            known = ", ".join([*_GROUPS, *MEASURES])
            raise GpurqaError(f"measures= names {name!r}, which is unknown; choose from {known}")
        chosen += _GROUPS.get(name.lower(), [name.lower()])
    if not chosen:
        raise GpurqaError(f"measures={measures!r} names no measure")
    return tuple(dict.fromkeys(chosen))


@lru_cache
def tallies_for(measures: tuple[str, ...]) -> Wanted:
    asked = set(measures)
    return Wanted(**{tally: not asked.isdisjoint(names) for tally, names in _MEASURES_BY_TALLY.items()})
