"""CSV and TSV files, as instruments write them and as people save them from a spreadsheet or from R."""

import csv
import io
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter

import pyarrow as pa

from gpurqa._core.errors import GpurqaError
from gpurqa.sources.values import decimal_mark

_MISSING = re.compile("NA|<NA>|#N/A|nan|NaN")
"""How R, pandas and Excel write a missing value."""
HEADER_LINES = 50
"""The header is among this many first lines."""
_DELIMITERS = "\t;,|"
_TYPES = tuple(f"[{letter}]" for letter in string.ascii_lowercase)
"""The cells of EcoTaxa's row of types. It knows `[t]` and `[f]`, and other programs write more."""

Columns = Mapping[str, Sequence[str]]
"""For each column that is wanted, its other names."""


class NoHeader(GpurqaError):
    """A file has no line that names the columns needed."""


def to_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    if text is None or "\0" in text:
        raise GpurqaError("it has NUL bytes, so it is damaged or is not text; save it as CSV UTF-8")
    return text


def column_key(title: str) -> str:
    """Spell a column's title one way: `Pixel size (µm)` is `pixel_size_um`, and `%` is `percent`."""
    title = unicodedata.normalize("NFKC", title).casefold()
    title = title.replace("μ", "u").replace("%", " percent ").replace("‰", " permille ")
    return "_".join(re.findall(r"[^\W_]+", title))


def tidy(cell: str) -> str:
    """Take off a cell's padding and quotes, and the `=` before them that keeps it text in a spreadsheet."""
    cell = cell.strip().strip("\ufeff\u200b").replace("\u00a0", " ")
    if cell[-1:] == '"' and cell[:-1].startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell


def _lines(block: bytes) -> list[str]:
    text = to_text(block)
    return (
        (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)
        .removesuffix("\n")
        .split("\n")
    )


class DelimitedText:
    """The wanted columns of a table, row by row, as text.

    Parameters
    ----------
    blocks
        The file's bytes, whole or cut at line ends.
    columns
        The columns to give, in this order. One that the table lacks is empty in every row.
    required
        How many of the first columns the header must have.
    bare_pair
        Whether a table of just two columns may do without known titles.

    Raises
    ------
    GpurqaError
        Here or while reading. The message gives the line, but leaves the file for the caller to name.
    """

    def __init__(
        self, blocks: Iterable[bytes], columns: Columns, required: int, bare_pair: bool = False
    ) -> None:
        lines = chain.from_iterable(map(_lines, blocks))
        head = list(islice(lines, HEADER_LINES))
        self._names = [{name, *others} for name, others in columns.items()]
        self._columns = list(columns)
        self.delimiter, self._skipped, self._places = "", 0, [-1] * len(columns)
        self.header: list[str] = []
        """The title of every column, spelt by `column_key`."""
        self.titles: list[str] = []
        """The same, as they are written."""
        if not self._find_header(head, required) and not (bare_pair and self._find_pair(head)):
            needed = " and ".join(map(repr, self._columns[:required]))
            first = next((line.strip()[:80] for line in head if line.strip()), "")
            raise NoHeader(f"it has no header with {needed}" + (f"; it begins {first!r}" if first else ""))
        self.lines = chain(head[self._skipped :], lines)
        """The lines below the header. They can be read once."""
        self.present = {name for name, place in zip(columns, self._places, strict=True) if place >= 0}

    def want_the_rest(self) -> list[str]:
        """Give the titles of the other columns, whose cells then follow the wanted ones in each row."""
        rest = [place for place in range(len(self.titles)) if place not in self._places]
        self._places += rest
        return [self.titles[place] for place in rest]

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and tidy cells."""
        return ((line, list(map(tidy, cells))) for line, cells in self.untidy())

    def untidy(self) -> Iterator[tuple[int, Sequence[str]]]:
        """Yield rows with padding and quotes. Blanks, comments, titles and types are left out."""
        pick: Callable[[list[str]], Sequence[str]] = itemgetter(*self._places)
        width, first, has_tabs = len(self.header), self._places[0], self.delimiter == "\t"
        not_data = {"", *_TYPES, self.header[first]}
        lines = enumerate(self.lines, self._skipped + 1)
        for number, line in lines:
            cells = line.split(self.delimiter)
            # An export quotes every cell between its tabs. The few that are wanted can be left to `tidy`.
            if '"' in line and not (has_tabs and len(cells) == width and line.count('"') % 2 == 0):
                cells = self._unquote(number, line, lines)
            if len(cells) < width:
                if len(cells) == 1 and line.startswith(("#", "```")):
                    continue
                cells += [""] * (width - len(cells))
            elif len(cells) > width and any(map(tidy, cells[width:])):
                raise GpurqaError(
                    f"line {number} has {len(cells)} cells where {width} are expected; a value with "
                    f"{self.delimiter!r} in it needs quotes"
                )
            if _MISSING.search(line) and '"NA"' not in line:  # R puts text in quotes
                cells = [
                    "" if _MISSING.fullmatch(cell.strip()) and at != first else cell
                    for at, cell in enumerate(cells)
                ]
            cells.append("")  # for the columns that are absent, whose place is -1
            if cells[first].strip(' "').lower() not in not_data or self._is_data(cells, pick(cells)):
                yield number, pick(cells)

    def _is_data(self, cells: list[str], wanted: Sequence[str]) -> bool:
        is_header = list(map(column_key, cells[: len(self.header)])) == self.header
        return not is_header and any(tidy(cell).lower() not in ("", *_TYPES) for cell in wanted)

    def _unquote(self, number: int, line: str, rest: Iterator[tuple[int, str]]) -> list[str]:
        """Split a line that has quotes, and take further lines if a quoted cell goes on."""
        taken = [line + "\n"]

        def further() -> Iterator[str]:
            for _, more in islice(rest, HEADER_LINES):
                taken.append(more + "\n")
                yield taken[-1]
            raise GpurqaError(f"line {number} opens a quote that is never closed")

        try:
            cells = next(
                csv.reader(chain(taken[:1], further()), delimiter=self.delimiter, skipinitialspace=True)
            )
            if len(taken) > 1:  # stray quotes would swallow the rows between them
                next(csv.reader(taken, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise GpurqaError(f"line {number} has a stray quote or is too long: {error}") from None
        return cells

    def _find_header(self, head: list[str], required: int) -> bool:
        for number, line in enumerate(head, 1):
            splits = {delimiter: list(map(column_key, _split(line, delimiter))) for delimiter in _DELIMITERS}
            delimiter, titles = max(splits.items(), key=lambda split: self._known(split[1]))
            found = [[at for at, title in enumerate(titles) if title in names] for names in self._names]
            if all(found[:required]) and (len(titles) > 1 or not self._splits_later(head[number:])):
                self.delimiter, self._skipped, self.header = delimiter, number, titles
                self.titles = list(map(tidy, _split(line, delimiter)))
                self._places = [self._choose(*pair) for pair in zip(self._columns, found, strict=True)]
                return True
        return False

    def _known(self, titles: list[str]) -> int:
        return sum(not names.isdisjoint(titles) for names in self._names)

    @staticmethod
    def _splits_later(lines: list[str]) -> bool:
        """A title line may be a lone word such as `Sample`, with the real table below it."""
        return any(delimiter in line for line in lines for delimiter in _DELIMITERS)

    def _choose(self, name: str, places: list[int]) -> int:
        places = [place for place in places if self.header[place] == name] or places
        if len(places) > 1:
            titles = " and ".join(repr(self.header[place]) for place in places)
            raise GpurqaError(f"{titles} could each be the {name!r} column; keep one under that title")
        return places[0] if places else -1

    def _find_pair(self, head: list[str]) -> bool:
        for delimiter in _DELIMITERS:
            rows = [list(map(column_key, _split(line, delimiter))) for line in head]
            filled = [(number, row) for number, row in enumerate(rows) if any(row[1:])]
            if not filled or any(any(row[2:]) for _, row in filled):
                continue
            (number, (left, right, *_)), (first, second, *_) = filled[0], self._names
            titled = bool({left, right} & (first | second))
            self.delimiter, self._skipped = delimiter, number + titled
            self.header = [left, right] if titled else ["", ""]
            self._places[:2] = (1, 0) if left not in first and (left in second or right in first) else (0, 1)
            return True
        return False


def read_typed(data: bytes, types: Mapping[str, pa.DataType], keys: Sequence[str]) -> pa.Table:
    """Read every column of a wide table, which must have one of the columns `keys`.

    Titles that are spelt like those of `types` take their names and types. Other columns are inferred.
    """
    from pyarrow import csv as arrow_csv

    for key in keys:
        try:
            text = DelimitedText([data], dict.fromkeys([key, *types], ()), required=1)
            break
        except NoHeader:
            if key == keys[-1]:
                raise
    names = [key if key in types else title for key, title in zip(text.header, text.titles, strict=True)]
    lines = list(text.lines)
    cells = (cell for line in lines[:HEADER_LINES] for cell in _split(line, text.delimiter))
    mark = decimal_mark(cell for cell in cells if re.fullmatch(r"-?\d+[.,]\d+", cell))
    content = "\n".join([*lines, "", ""]).encode()

    def read(quotes_make_text: bool, columns: list[str]) -> pa.Table:
        return arrow_csv.read_csv(
            io.BytesIO(content),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(
                delimiter=text.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            arrow_csv.ConvertOptions(
                column_types=dict(types),
                include_columns=columns,
                null_values=["", "NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not quotes_make_text,
                decimal_point=mark or ".",
            ),
        )

    try:
        # A quoted "NA" is a name, as R has it. A number is missing whether its cell is quoted or not.
        table, texts = read(False, []), read(True, [name for name in names if types.get(name) == pa.string()])
        for name in texts.column_names:
            table = table.set_column(names.index(name), name, texts[name])
        return table
    except pa.ArrowInvalid as error:
        cause = re.sub(
            r"^In CSV column #(\d+)", lambda found: f"in column {names[int(found[1])]!r}", str(error)
        )
        raise GpurqaError(ascii(cause)[1:-1][:300]) from error


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
