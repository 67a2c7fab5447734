"""What every instrument's conventions are made of, and the cells of an EcoTaxa table that they read."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from gpurqa.sources import values
from gpurqa.sources.samples import Direction, Sample

UNKNOWN_CODES = (999, 9999, 99_999, 999_999)
"""What people type into ZooProcess and its relatives for a value that they do not have."""
UM_PER_MM = ML_PER_LITRE = 1e3
ML_PER_M3 = 1e6
_NO_PIXEL_SIZE: tuple[float | None, str] = None, "give `pixel_size=`"

Value = TypeVar("Value")


class Impossible(Exception):
    """A value cannot be true, or can be read in two ways. The message names its column."""


class Water(NamedTuple):
    """The water that a sample's objects came from."""

    volume_ml: float | None
    note: str
    """How the volume was found, or why there is none."""
    tow_ml: float | None = None
    """The water of the whole catch, if nothing says how much of that was imaged."""


@dataclass(frozen=True)
class Cells:
    """A sample's filled cells by column, with the decimal mark that their table shows, if it shows one."""

    texts: Mapping[str, str]
    mark: str | None = None

    def first(self, *columns: str) -> str | None:
        """Name the first of these columns that is filled."""
        return next((column for column in columns if column in self.texts), None)

    def has_amount(self, *columns: str) -> bool:
        """Tell whether any of these columns has something other than zero."""
        return any(self.texts.get(column, "").strip("0.,") for column in columns)

    def amount(
        self, *columns: str, most: float, unit: str = "", unknown: Collection[float] = UNKNOWN_CODES
    ) -> float | None:
        """Read the first of these columns that has a positive number. Zero and the codes mean unknown."""
        for column in (column for column in columns if column in self.texts):
            text = self.texts[column]
            digits = re.sub(rf"(?i)^_+|[\s_]*{unit}$", "", text)
            # `2,150` has three decimals only in a table of decimal commas, and `2.150` only in any other.
            if values.may_be_thousands(digits) and (self.mark or ".") not in digits:
                raise Impossible(f"{column} {text!r} may have three decimals or be over a thousand")
            try:
                value = values.number(digits, no_thousands=True)
            except ValueError as error:
                raise Impossible(f"{column} {text!r} {error}") from None
            if not value or abs(value) in unknown:
                continue
            if not 0 < value <= most:
                raise Impossible(f"{column} is {text}, and must lie between 0 and {most:,.0f} {unit}".strip())
            return value
        return None


@dataclass(frozen=True)
class Instrument:
    """One instrument's conventions."""

    name: str
    spelling: str
    """A pattern for its name in `acq_instrument`, in lower case and without punctuation."""
    pixel_range_um: tuple[float, float]
    """The finest and the coarsest pixel that any model of it has, with a margin."""
    water: Callable[[Cells], Water]
    columns: tuple[str, ...] = ()
    """What `water` and `fraction` read."""
    pixel_columns: tuple[str, ...] = ()
    """Where its pixel size is, the best first. µm and mm are told apart by the range, whatever the title."""
    counts_pixels_per_um: bool = False
    telling_columns: tuple[str, ...] = ()
    """Columns that no other instrument fills, for tables that name none."""
    fraction: Callable[[Cells], float | None] = lambda _: None
    """The part of the catch that was imaged, where one catch is imaged in several size fractions."""
    is_subsampled: Callable[[Cells], bool] = lambda _: False
    """Whether only part of a catch was imaged, though `fraction` does not say so."""
    direction: Direction | None = None
    """The way on which it samples in a cast."""
    unknown_depths: tuple[float, ...] = UNKNOWN_CODES

    def can_have(self, pixel_size_um: float) -> bool:
        """Tell whether any model of it has such pixels."""
        return self.pixel_range_um[0] <= pixel_size_um <= self.pixel_range_um[1]

    def describe_pixels(self) -> str:
        """Say what its pixels can be, for a refusal."""
        return "no {} has such pixels, which measure {:g} to {:g} µm".format(self.name, *self.pixel_range_um)

    def sample(self, name: str, cells: Cells, source: str) -> Sample:
        """Read a sample's quantities. Those that cannot be true are noted, for the user to replace."""
        impossible = []

        def read(quantity: str, reader: Callable[[Cells], Value], otherwise: Value) -> Value:
            try:
                return reader(cells)
            except Impossible as reason:
                impossible.append((quantity, f"{source}: {reason}"))
                return otherwise

        volume, volume_note, tow_ml = read(
            "volume_ml", self.water, Water(None, "its source gives an impossible one")
        )
        pixel_size, pixel_note = read("pixel_size_um", self._pixel_size, _NO_PIXEL_SIZE)
        return Sample(
            name,
            volume,
            read("subsample_fraction", self.fraction, None),
            pixel_size,
            instrument=self.name,
            volume_note=volume_note,
            pixel_note=pixel_note,
            is_subsampled=self.is_subsampled(cells),
            tow_ml=tow_ml,
            impossible=tuple(impossible),
        )

    def _pixel_size(self, cells: Cells) -> tuple[float | None, str]:
        """Give the side of a pixel in µm, and where it was found or how it can be given."""
        for column in self.pixel_columns:
            if value := cells.amount(column, most=UNKNOWN_CODES[-1]):
                sizes = (value, 1 / value if self.counts_pixels_per_um else value * UM_PER_MM)
                if size := next(filter(self.can_have, sizes), None):
                    return round(size, 9), f"from {column}"
                raise Impossible(f"{column} is {value:g}, and {self.describe_pixels()}")
        for column in (each for each in cells.texts if "pixel" in each and each not in self.pixel_columns):
            return (
                None,
                f"confirm the unit of {column}, which is {cells.texts[column]}, by giving `pixel_size=`",
            )
        return _NO_PIXEL_SIZE
