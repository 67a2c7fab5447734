"""Numbers and times as they are written in tables and instruments' files. Faults raise `ValueError`."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

_BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"])
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or three decimals
_GROUPED = {
    mark: re.compile(rf"[-+]?\d{{1,3}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")
}
_PLAIN = str.maketrans("−", "-", " '’\u00a0\u202f\u2009")
_PART = r"\d+(?:[.,]\d+)?"
_SEXAGESIMAL = re.compile(
    rf"([-+]?)(?P<degrees>{_PART}) *(?:Â?[°º]|\ufffd) *"
    rf"(?:(?P<minutes>{_PART})(?:['′ ]+(?P<seconds>{_PART}))?)?"
    r"['′\"″ ]*([NSEWnsew]?)"
)
_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})\.?(?:[ T,]+(.+))?")
_CLOCK = re.compile(r"(\d\d?)(:[\d:.]+) ?([AP]M)?(.*)")


def is_blank(text: str) -> bool:
    """Tell whether a cell that should hold a number or a time says that there is none."""
    return text.lower() in _BLANKS


def may_be_thousands(text: str) -> bool:
    """Tell whether a number such as `1,234` may have three decimals, or be over a thousand."""
    return bool(_THOUSANDS.fullmatch(text.translate(_PLAIN)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Give the decimal mark that a table's numbers show beyond doubt, if they show just one."""
    marks = set()
    for cell in (cell.translate(_PLAIN) for cell in cells):
        found = re.findall("[.,]", cell)
        if found and not _THOUSANDS.fullmatch(cell):
            marks.add(found[-1] if found.count(found[-1]) == 1 else ".,".replace(found[-1], ""))
    return marks.pop() if len(marks) == 1 else None


def number(text: str, mark: str | None = None, *, no_thousands: bool = False) -> float | None:
    """Read a finite number, or none from a blank.

    Parameters
    ----------
    mark
        The table's decimal mark, which settles what `1,234` is. Without it, that is refused.
    no_thousands
        Whether a lone mark is always decimal, as it is when an instrument wrote it.
    """
    if is_blank(text):
        return None
    plain = text.translate(_PLAIN)
    if not _THOUSANDS.fullmatch(plain):
        mark = decimal_mark([plain]) or "."
    elif no_thousands:
        mark = plain[-4]
    elif mark is None:
        whole = plain[:-4] + plain[-3:]
        raise ValueError(f"may be {whole} or a number with three decimals; write {whole} or {plain}0")
    if _GROUPED[mark].fullmatch(plain):
        plain = plain.replace(".,".replace(mark, ""), "")
    with suppress(ValueError):
        if math.isfinite(value := float(plain.replace(mark, "."))) and "_" not in plain:
            return value
    raise ValueError("is not a number")


def degrees(text: str) -> float | None:
    """Read a latitude or longitude: in decimals, or with minutes as in `-43°30 0` or `43°30.5'S`."""
    if not (match := _SEXAGESIMAL.fullmatch(text.replace("−", "-"))):
        return number(text, no_thousands=True)
    whole, minutes, seconds = (float(part.replace(",", ".")) for part in match.groupdict("0").values())
    if minutes >= 60 or seconds >= 60:
        raise ValueError("has more than 60 minutes or seconds")
    is_negative = match[1] == "-" or match[5].upper() in ("S", "W")
    return (whole + minutes / 60 + seconds / 3600) * (-1 if is_negative else 1)


def moment(text: str) -> datetime | None:
    """Read a date, with or without a time, or none from a blank. It is in UTC unless it has an offset."""
    if is_blank(text):
        return None
    text = text.upper().removesuffix("UTC").strip()
    if match := _DATE.fullmatch(text):
        text = _iso_date(*match.group(1, 2, 3, 4)) + (f"T{_iso_clock(match[5])}" if match[5] else "")
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("is not a time such as 2024-03-31 14:30") from None


def _iso_date(first: str, mark: str, middle: str, last: str) -> str:
    if len(first) == 4:
        return f"{first}-{middle:0>2}-{last:0>2}"
    if mark != "." and int(first) != int(middle) and max(int(first), int(middle)) <= 12:
        raise ValueError("may have the day or the month first; write dates as 2024-03-31")
    day, month = (middle, first) if int(middle) > 12 else (first, middle)
    return f"{last}-{month:0>2}-{day:0>2}"


def _iso_clock(clock: str) -> str:
    if not (match := _CLOCK.fullmatch(clock)):
        return clock
    hour = int(match[1]) % 12 + 12 * (match[3] == "PM") if match[3] else int(match[1])
    return f"{hour:02}{match[2]}{match[4]}"
