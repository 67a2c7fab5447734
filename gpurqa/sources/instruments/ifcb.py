"""IFCB: a syringe is emptied at a steady rate, and the camera is blind for a while after each trigger."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa.sources.delimited import column_key
from gpurqa.sources.instruments.conventions import Cells, Instrument, Water
from gpurqa.sources.values import number

ML_PER_SECOND = 0.25 / 60
SYRINGE_ML = 5.0
TOLERANCE = 0.02
"""Clocks and volumes that differ by less than this share agree, as in WHOI's software."""
MAX_QUIET_INTERVALS = 10
"""A run may go on after its last trigger for this many times the usual wait between triggers."""
OLD_BLIND_SECONDS, REBUILT_BLIND_SECONDS = 0.073, 0.05
"""The least time that a trigger costs an old instrument, and IFCB5 from June 2015."""
NOT_SAMPLES = ("beads", "skip")
"""The names of folders whose bins are no samples."""

_REBUILT_IFCB5 = "IFCB5_2015_152"
_TRIGGER, _TRIGGER_TIME, _RUN_TIME, _INHIBIT_TIME = 0, 1, 22, 23  # fields of a new .adc file
_OPENED, _GRABBED = 7, 8  # fields of an old one
_MAX_STEP_BACK, _MAX_STEP = 0.1, 5  # seconds that one line can change the blind time by, unless it is corrupt
_MAX_CLOCK_LAG = 10  # seconds between a line's two clocks, beyond which one was never reset
_DAY_SECONDS = 86_400


class Header:
    """The settings and totals in a .hdr file."""

    def __init__(self, data: bytes) -> None:
        found = re.findall(r"(\w+) *: *([^\r\n]*)", data.decode("latin-1").lower())
        self.texts = {key: text.strip() for key, text in found}
        self._kinds = self.texts.get("runtype", ""), self.texts.get("sampletype", "")

    def number(self, *keys: str) -> float | None:
        """Read the first of these that is there, if it is a number."""
        with suppress(ValueError):
            return number(next((self.texts[key] for key in keys if key in self.texts), ""), no_thousands=True)
        return None

    @property
    def fields(self) -> list[str]:
        """The names of the fields of the .adc file, where they are given."""
        return [column_key(name) for name in self.texts.get("adcfileformat", "").split(",")]

    @property
    def is_beads(self) -> bool:
        """Whether the run was of calibration beads."""
        return any("bead" in kind for kind in self._kinds)

    @property
    def speed(self) -> float:
        """How many times the usual flow the run had."""
        is_fast = self.texts.get("runsamplefast") == "true" or self.number("runsamplefast")
        return max(self.number("runfastfactor") or 1, 1) if is_fast else 1

    @property
    def syringe_ml(self) -> float:
        """The water that was drawn."""
        keys = ["altsyringesamplevolume"] if "alt" in self._kinds else []
        return self.number(*keys, "syringesamplevolume") or SYRINGE_ML


class Clocks(NamedTuple):
    """Seconds of running, and of being blind, up to the last of so many triggers."""

    run: float
    inhibited: float
    triggers: float


def read_clocks(lines: list[bytes]) -> Clocks | None:
    """Read the clocks that run up in the lines of a new .adc file, passing over corrupt ones."""
    numbers = _fields(lines, (_TRIGGER, _TRIGGER_TIME, _RUN_TIME, _INHIBIT_TIME))
    if not len(numbers):
        return None
    trigger, time, run, inhibited = numbers.T
    steps = np.diff(inhibited, prepend=inhibited[0])
    usual_step = float(np.median(steps[1:])) if len(steps) > 1 else 0.0
    is_sound = (steps > -_MAX_STEP_BACK) & (steps < max(_MAX_STEP, _MAX_STEP * usual_step))
    # Where a line is corrupt, its trigger is taken to have cost the usual time.
    blind = inhibited[0] + np.where(is_sound, steps, usual_step).sum()
    lag = float(np.median((run - time)[:50]))
    if lag > _MAX_CLOCK_LAG and time[-1] > time[0]:  # The clocks went on from the run before.
        return Clocks(time[-1], blind - inhibited[0] + usual_step, trigger[-1])
    is_corrupt = abs(run[-1] - time[-1] - lag) > _MAX_CLOCK_LAG and time[-1] > time[0]
    return Clocks(time[-1] + lag if is_corrupt else run[-1], blind, trigger[-1])


def agree(header: Header, clocks: Clocks) -> bool:
    """Tell whether a header's totals are those of its .adc file."""
    totals = header.number("runtime"), header.number("inhibittime")
    return all(
        each is not None and abs(each - own) <= TOLERANCE * own
        for each, own in zip(totals, clocks[:2], strict=True)
    )


def water_of_bin(header: Header, clocks: Clocks | None) -> Water:
    """Give the water that a new instrument looked at. The .adc file checks the header, which can be wrong."""
    if not header.texts:
        return Water(None, "the bin has no header to give its flow")
    run, inhibited, origin = header.number("runtime"), header.number("inhibittime"), "the header"
    flow = ML_PER_SECOND * header.speed
    if clocks and clocks.run > 0:
        if run is None or not _may_have_run(run, clocks, header):
            run, origin = clocks.run, "the .adc file, which the header contradicts"
        if inhibited is None or (clocks.inhibited and abs(inhibited / clocks.inhibited - 1) > TOLERANCE):
            inhibited, origin = clocks.inhibited, "the .adc file, which the header contradicts"
    if run is None or inhibited is None or not run > inhibited >= 0:
        return Water(None, "neither the header nor the .adc file has a usable runTime and inhibitTime")
    volume = float(flow * (run - inhibited))
    if volume > (1 + TOLERANCE) * header.syringe_ml:
        return Water(None, "its runTime would take more water than the syringe held")
    rate = f"{flow * 60:g} ml a minute"
    return Water(min(volume, header.syringe_ml), f"{rate} × (runTime − inhibitTime), from {origin}")


def _may_have_run(seconds: float, clocks: Clocks, header: Header) -> bool:
    """Tell whether a run can have lasted so long. In clear water it ends well after its last trigger."""
    if abs(seconds - clocks.run) <= TOLERANCE * clocks.run:
        return True
    fits_syringe = seconds * ML_PER_SECOND * header.speed <= (1 + TOLERANCE) * header.syringe_ml
    has_all_triggers = (header.number("triggercount") or 0) <= clocks.triggers
    longest_wait = MAX_QUIET_INTERVALS * seconds / max(clocks.triggers, 1)
    return fits_syringe and has_all_triggers and 0 < seconds - clocks.run <= longest_wait


def water_of_old_bin(name: str, lines: list[bytes]) -> Water:
    """Give the water that an old instrument looked at, by the rule of WHOI's pyifcb."""
    numbers = _fields(lines, (_TRIGGER, _OPENED, _GRABBED))
    if not len(numbers):
        return Water(None, "an old bin without triggers does not say how long it ran")
    times = numbers[np.sort(np.unique(numbers[:, 0], return_index=True)[1]), 1:]
    opened, grabbed = np.where(times < 0, times + _DAY_SECONDS, times).T  # They wrap round at midnight.
    is_rebuilt = name.upper().startswith("IFCB5_") and name.upper() >= _REBUILT_IFCB5
    least = REBUILT_BLIND_SECONDS if is_rebuilt else OLD_BLIND_SECONDS
    volume = float(grabbed[-1] - np.maximum(opened[1:] - grabbed[:-1], least).sum() - least) * ML_PER_SECOND
    if not 0 < volume <= (1 + TOLERANCE) * SYRINGE_ML:
        return Water(None, "the times of its triggers give no volume that a syringe holds")
    return Water(volume, "0.25 ml a minute × the time between triggers")


def _fields(lines: list[bytes], places: tuple[int, ...]) -> Floats:
    """Read some fields of the lines that have them all."""
    rows = []
    for fields in (line.split(b",") for line in lines):
        with suppress(ValueError, IndexError):
            rows.append([float(fields[place]) for place in places])
    numbers = np.array(rows).reshape(-1, len(places))
    return np.compress(np.isfinite(numbers).all(axis=1), numbers, axis=0)


def water(cells: Cells) -> Water:
    """Give the water of a bin in an EcoTaxa table."""
    volume = cells.amount("acq_volume_sampled", most=(1 + TOLERANCE) * 2 * SYRINGE_ML, unit="ml")
    return Water(volume, "acq_volume_sampled" if volume else "acq_volume_sampled is empty")


IFCB = Instrument(
    name="IFCB",
    spelling="ifcb|flowcytobot",
    pixel_range_um=(0.2, 0.6),
    pixel_columns=("acq_resolution_pixel_per_micron", "acq_resolution_pixels_per_micron", "process_pixel"),
    counts_pixels_per_um=True,
    columns=("acq_volume_sampled",),
    telling_columns=("acq_resolution_pixel_per_micron", "acq_resolution_pixels_per_micron"),
    water=water,
)
