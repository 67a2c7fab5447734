"""A source's folders as the formats see them: files to be claimed, each by one format."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import NoReturn

import numpy as np

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.shards import Item, Shard, fingerprint
from gpurqa.sources.stores import Files, Tree, as_text


class Folder:
    """One folder of a tree: its files, the names of its folders, and which files are spoken for."""

    def __init__(self, path: str, files: Files, folders: list[str]) -> None:
        self.path, self.files, self.folders = path, files, folders
        self.claimed = bytearray(len(files))
        self.is_class = True
        """Whether its name is the label of the plain images in it."""
        self._codes: defaultdict[str, int] = defaultdict(count().__next__)
        suffixes = (name[name.rfind(".") :].lower() for name in files.names)
        self._suffixes = np.fromiter(map(self._codes.__getitem__, suffixes), np.int32, len(files))

    def unclaimed(self, *suffixes: str) -> list[int]:
        """Give the rows of the files with these suffixes, in any letter case, that no format has taken."""
        codes = [self._codes[suffix] for suffix in suffixes if suffix in self._codes]
        if not codes:
            return []
        wanted = np.logical_or.reduce([self._suffixes == code for code in codes])
        rows: list[int] = np.flatnonzero(wanted & ~np.frombuffer(self.claimed, bool)).tolist()
        return rows

    def others(self) -> Counter[str]:
        """Count the files that no format has taken, by suffix."""
        is_free = ~np.frombuffer(self.claimed, bool)
        counts = np.bincount(self._suffixes[is_free], minlength=len(self._codes)).tolist()
        return +Counter(dict(zip(self._codes, counts, strict=True)))

    def claim(self, rows: list[int]) -> list[int]:
        """Take files, so that no other format lists them, and give their rows back."""
        for row in rows:
            self.claimed[row] = True
        return rows


@dataclass
class Findings:
    """What a whole listing has come across so far."""

    kept_columns: Sequence[str] = ()
    """The instruments' own columns that it is to look out for, spelt by `column_key`."""
    passed_over: Counter[str] = field(default_factory=Counter)
    """How many files or bins of each kind were recognised, and are no objects."""
    samples: dict[str, object] = field(default_factory=dict)
    """Each sample's name, with what tells it from others of that name."""
    classes: dict[str, str] = field(default_factory=dict)
    """The first spelling of each folder's name, by `fold_name`."""
    empty_folders: list[str] = field(default_factory=list)
    """The whole paths of the folders that have no data, at any depth. Each may be an empty sample."""


class Place:
    """A tree, and where it stands in its source.

    Parameters
    ----------
    source
        The absolute path that the user's source is known by.
    prefix
        The path from there to the tree, which is empty unless the tree is a zip within the source.
    """

    def __init__(self, tree: Tree, source: str, findings: Findings, prefix: str = "") -> None:
        self.tree, self.source, self.findings, self.prefix = tree, source, findings, prefix
        self.ahead: dict[str, Folder] = {}
        """Folders that have been opened but not yet listed."""

    def folder(self, path: str) -> Folder:
        """Open a folder. What is claimed in it is remembered until its turn comes."""
        if path not in self.ahead:
            self.ahead[path] = Folder(path, *self.tree.contents(path))
        return self.ahead[path]

    def pass_over(self, folder: Folder, rows: list[int], kind: str) -> None:
        """Keep some files from every format, and count them."""
        if folder.claim(rows):
            self.findings.passed_over[kind] += len(rows)

    def sample_name(self, name: str, identity: object, detail: str = "") -> str:
        """Give a sample its own name, or if a different sample has that, the name with a detail or number."""
        details = chain([detail] if detail else [], count(2))
        names = chain([name], (f"{name} ({each})" for each in details))
        return next(each for each in names if self.findings.samples.setdefault(each, identity) == identity)

    def name(self, path: str) -> str:
        """Give the whole path of a file, for a message or a `source` column."""
        return f"{self.source.rstrip('/')}/{as_text(self.prefix + path)}"


class Format(ABC):
    """Finds one format's shards in the folders of one tree, which it is shown from the top down."""

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def visit(self, folder: Folder) -> Iterator[Shard]:
        """Claim this format's files in a folder, and yield the shards that are complete."""

    def finish(self) -> Iterator[Shard]:
        """Yield what was held back in case the next folder added to it."""
        yield from ()


class Refused(Shard):
    """A zip or table whose objects cannot be named. It is one row, so that it is not lost unseen."""

    count = 1

    def __init__(self, place: Place, path: str, fault: Unmeasurable) -> None:
        self.source, self._id, self._fault = place.source, as_text(place.prefix + path), fault
        self.message = f"{place.name(path)}: {fault}"
        self.fingerprint = fingerprint("refused", self.message, fault.status)

    def items(self) -> Iterator[Item]:
        yield Item(self._id, partial(fail, self._fault.status, self.message), None, {})


def fail(status: Status, reason: str) -> NoReturn:
    """Be the `load` of an object that has no pixels."""
    raise Unmeasurable(status, reason)
