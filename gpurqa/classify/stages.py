"""The groups and features of the model `staged`: the paper's, a user's own, or a table of them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import PathLike, as_path
from gpurqa.features import catalogue
from gpurqa.sources import DelimitedText, column_key, fold_name

FIRST, REST = "first", "rest"
"""The names of the first stage, and of the group of all classes that no other group lists."""
HAMMERS = "hammers"
MAX_BYTES = 1 << 20

_HAMMER_NAMES = re.compile(r"(disco|rhabdo)sphaera|^(dt|rc|d_?tubifera|r_?clavigera)$")
_COLUMNS = {"group": ("stage", "groups"), "class": ("label", "species"), "features": ("feature", "columns")}


@dataclass(frozen=True)
class Stages:
    """How the model `staged` divides its work. What is left out is found from the training objects.

    Parameters
    ----------
    groups : dict of lists
        Each group's name and classes. Classes that are not listed form the group "rest".
    features : dict of lists
        Columns or feature sets, for the stage "first" and for each group by its name.

    Examples
    --------
    >>> stages = Stages({"rods": ["diatom", "fibre"]}, {"first": ["eccentricity"], "rest": ["standard"]})
    >>> stages.group_of("egg")
    'rest'
    """

    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part in (self.groups, self.features):
            if not isinstance(part, Mapping) or any(isinstance(v, str) or not len(v) for v in part.values()):
                raise GpurqaError(
                    f"stages need a dict that gives a list of names for each group, not {part!r}"
                )
        if FIRST in self.groups:
            raise GpurqaError(f"{FIRST!r} names the first stage, which has no classes; rename that group")
        listed = Counter(name for members in self.groups.values() for name in set(members))
        if twice := [name for name, count in listed.items() if count > 1]:
            raise GpurqaError(f"the class {twice[0]!r} is in more than one group")
        known = {FIRST, *self.groups, *[REST] * bool(self.groups)}
        if empty := [name for name in self.features if name not in known]:
            raise GpurqaError(f"the group {empty[0]!r} has features, but no classes are listed for it")

    def group_of(self, name: str) -> str:
        """Name the group of a class."""
        return next((group for group, members in self.groups.items() if name in members), REST)

    def sets(self) -> tuple[str, ...]:
        """List the feature sets that hold the features named."""
        named = set(_expand((name for names in self.features.values() for name in names), ()))
        return tuple(name for name in catalogue.SETS if named.intersection(catalogue.columns([name])))

    def validate(self, classes: Sequence[str], columns: Sequence[str]) -> "Stages":
        """Check the names against those of the labelled objects, and spell feature sets out as columns."""
        known = {fold_name(str(name)): name for name in classes}
        groups = {}
        for group, members in self.groups.items():
            if unknown := [name for name in members if fold_name(str(name)) not in known]:
                raise GpurqaError(f"the group {group!r} lists {unknown[0]!r}, and no object has that class")
            groups[group] = [known[fold_name(str(name))] for name in members]
        features = {stage: _expand(names, columns) for stage, names in self.features.items()}
        for stage, names in features.items():
            if unknown := [name for name in names if name not in columns]:
                raise GpurqaError(
                    f"the stage {stage!r} needs {unknown[0]!r}, which is not among the features in use; "
                    "check its spelling, and that `features=` has its set"
                )
        return Stages(groups, features)


class _Paper(Stages):
    """Brechner and Ade's stages. The hammers are known by the names of their classes."""

    def validate(self, classes: Sequence[str], columns: Sequence[str]) -> Stages:
        hammers = [name for name in classes if _HAMMER_NAMES.search(column_key(name))]
        if not hammers:
            raise GpurqaError(
                "stages='paper' needs a class of hammers, named Discosphaera, Rhabdosphaera, DT or RC; for "
                "other names, list the groups in a file"
            )
        return Stages({HAMMERS: hammers}, self.features).validate(classes, columns)


def _paper() -> Stages:
    columns = catalogue.columns(["coccolith"])
    moments = [name for name in columns if name.startswith("filled_hu")]
    others = [name for name in columns if name not in (*moments, "angular_frequency", "angular_ring")]
    return _Paper({HAMMERS: ["DT", "RC"]}, {FIRST: moments, HAMMERS: moments[:2], REST: others})


def _expand(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    """Replace the names of feature sets by their columns."""
    found: list[str] = []
    for name in names:
        word = name if name in columns else name.lower()
        is_set = word not in columns and (word in catalogue.SETS or word in catalogue.GROUPS)
        found += catalogue.columns(catalogue.resolve(word)) if is_set else [word]
    return list(dict.fromkeys(found))


def as_stages(stages: Stages | PathLike) -> Stages:
    """Take a `Stages`, the word "paper", or the path of a table of groups, classes and features."""
    if isinstance(stages, Stages):
        return stages
    if not isinstance(stages, str | os.PathLike):
        raise GpurqaError(f"stages={stages!r} must be 'paper', a file or a gpurqa.Stages")
    if stages == "paper":
        return _paper()
    path = as_path(stages)
    if not path.is_file():
        raise GpurqaError(f"stages={str(path)!r} is neither 'paper' nor a file")
    if path.stat().st_size > MAX_BYTES:
        raise GpurqaError(f"{path} is over {MAX_BYTES >> 20} MiB, which is the limit for a table of stages")
    try:
        return _read(DelimitedText([path.read_bytes()], _COLUMNS, required=2))
    except GpurqaError as error:
        raise GpurqaError(f"{path}: {error}") from None


def _read(table: DelimitedText) -> Stages:
    groups: dict[str, list[str]] = {}
    features: dict[str, list[str]] = {}
    for line, (written, label, names) in table:
        if not (group := fold_name(written).rstrip(".")):
            raise GpurqaError(f"line {line} has no group; give one in every row")
        if label:
            groups.setdefault(group, []).append(label)
        if words := re.findall(r"[^\s,;]+", names):
            features.setdefault(group, []).extend(words)
    if not groups and not features:
        raise GpurqaError("it lists no classes and no features")
    return Stages(groups, features)
