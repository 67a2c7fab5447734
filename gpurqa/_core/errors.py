"""The ways that things go wrong, and the wording of messages.

A message names a Python argument in backticks, as `overwrite=True` or `labels=`. The command line shows
those as its options, --overwrite and --labels.
"""

from collections.abc import Sequence
from enum import StrEnum
from numbers import Integral


class GpurqaError(ValueError):
    """A fault that the user can put right. The command line prints its message and no traceback."""


class Status(StrEnum):
    """The values of a table's `status` column."""

    OK = "ok"
    UNREADABLE = "unreadable"  # not an image that can be decoded
    DAMAGED = "damaged"  # truncated, or corrupt by the decoder's own checks
    MISSING = "missing"  # listed by the source, but without pixels
    READ_ERROR = "read_error"  # the disk failed, or a zip's checksum did; the next run tries again
    TOO_LARGE = "too_large"  # past the limit on pixels or bytes
    BLANK = "blank"  # no object in the image
    CROWDED = "crowded"  # a scene of many separate organisms, and no vignette of one
    BAD_MASK = "bad_mask"  # the user's mask is absent, unreadable or of another size
    TOO_LONG = "too_long"  # past the limit on outline points
    TOO_SHORT = "too_short"  # with circular=False, an outline too short for one vector
    TOO_COMPLEX = "too_complex"  # only in tables of release 0.1.0, which had a limit on a plot's runs
    CRASHED = "crashed"  # the object killed its worker


class Unmeasurable(GpurqaError):
    """One object cannot be measured. In a run it becomes a row with this status, and the run goes on."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason

    def __str__(self) -> str:
        return self.reason

    def of_mask(self) -> "Unmeasurable":
        """Give the fault of an object whose mask has this fault. A disk's failure is still tried again."""
        status = Status.READ_ERROR if self.status is Status.READ_ERROR else Status.BAD_MASK
        return Unmeasurable(status, f"its mask: {self}")


def check_whole(name: str, value: object, least: int, most: int | None = None) -> None:
    """Refuse a setting that is not a whole number in its range."""
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most:,}"
        raise GpurqaError(f"{name}={value!r} must be a whole number{allowed}")


def counted(number: int, noun: str, plural: str = "") -> str:
    """Spell a number of things, as in "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], shown: int = 5) -> str:
    """List the first few names for a message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more
