"""Finding the object that kills its worker.

A task keeps a journal file for as long as it runs, so a journal that is there at the start means that an
attempt died. The next attempt is careful: it measures one object at a time, and notes which.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

SUFFIX = ".journal"
STRIKES = 2
"""Deaths at one object that convict it. One may be chance: a worker can be killed from outside."""


class Journal:
    """The deaths of earlier attempts at a task, and the place of this one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.careful = path.exists()
        # An attempt is a line of "+position" on starting an object, and " " on leaving it alive.
        attempts = path.read_bytes().split(b"\n") if self.careful else []
        deaths = Counter(last for line in attempts if (last := line.rpartition(b"+")[2]).isdigit())
        self.deadly = {int(position) for position, count in deaths.items() if count >= STRIKES}

    def __enter__(self) -> Self:
        self._file = self._path.open("ab", buffering=0)
        self._file.write(b"\n")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)

    @contextmanager
    def watching(self, position: int) -> Iterator[None]:
        """Blame the object at this position if the process dies meanwhile."""
        self._file.write(b"+%d" % position)
        yield
        self._file.write(b" ")
