"""FlowCam runs: a list (.lst) of particles, each of which is a tile of a collage."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources.decode import Image
from gpurqa.sources.delimited import column_key, to_text
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.images import IMAGE_SUFFIXES, load_image
from gpurqa.sources.instruments import flowcam
from gpurqa.sources.instruments.conventions import Cells
from gpurqa.sources.samples import Sample
from gpurqa.sources.shards import SHARD_OBJECTS, Item, Reader, Shard, fingerprint
from gpurqa.sources.stores import File, FileReader, Files, as_text

LIST = ".lst"
COLLAGE = re.compile(r"(?P<run>.+)_\d{6}(?P<mask>_bin)?\.(tiff?|png|jpg|bmp)", re.IGNORECASE)
_WHOLE_FRAME = re.compile(r"(cal_image|rawfile)_\d+\.\w+", re.IGNORECASE)
_FIELD_COUNT = re.compile(r"num-fields\|(\d+)")
_BOX = ("image_x", "image_y", "image_w", "image_h")


class Particle(NamedTuple):
    """One row of a list."""

    number: str
    collage: str
    box: str
    """The x, y, width and height of its tile, with spaces between."""
    calibration: str
    own: tuple[str, ...]


class Runs(Format):
    """Lists with their collages. Masks, backgrounds and whole frames are no objects."""

    def visit(self, folder: Folder) -> Iterator[Shard]:
        names, images = folder.files.names, folder.unclaimed(*IMAGE_SUFFIXES)
        lists = folder.unclaimed(LIST)
        for row in lists:
            yield from self._run(folder, folder.files.file(row, folder.path))
        if not lists and not any(names[row].lower().endswith("_bin.tif") for row in images):
            return
        found = {
            row: match
            for row in folder.unclaimed(*IMAGE_SUFFIXES)
            if (match := COLLAGE.fullmatch(names[row]))
        }
        runs = {names[row][: -len(LIST)] for row in lists}
        masked = {match["run"] for match in found.values() if match["mask"]}
        folder.claim([row for row, match in found.items() if match["mask"]])
        unlisted = [
            row for row, match in found.items() if not match["mask"] and match["run"] in runs | masked
        ]
        self.place.pass_over(folder, unlisted, "FlowCam collages that no list names")
        frames = [row for row in folder.unclaimed(*IMAGE_SUFFIXES) if _WHOLE_FRAME.fullmatch(names[row])]
        self.place.pass_over(folder, frames, "FlowCam backgrounds and whole frames")

    def _run(self, given: Folder, file: File) -> Iterator[Shard]:
        folder = self.place.folder(given.path)  # A list may have been given without its collages.
        run = file.path[len(folder.path) : -len(LIST)]
        try:
            with self.place.tree.store.reader() as reader:
                data = reader.read(file)
                if b"num-fields|" not in data[:100] and not any(map(_is_of(run), folder.files.names)):
                    return
                particles = _particles(to_text(data), self.place.findings.kept_columns)
                beside = (
                    _beside(reader, folder, run, ends) for ends in (("summary.txt", "summary.csv"), (".ctx",))
                )
                sample = self._sample(as_text(run), self.place.name(file.path), particles, *beside)
        except GpurqaError as error:
            status = error.status if isinstance(error, Unmeasurable) else Status.UNREADABLE
            yield Refused(self.place, file.path, Unmeasurable(status, f"{error}; its collages are left out"))
            return
        given.claim(
            [row for row in given.unclaimed(LIST) if given.path + given.files.names[row] == file.path]
        )
        rows = {name.lower(): row for row, name in enumerate(folder.files.names)}
        collages = {
            name: folder.files.file(folder.claim([rows[name.lower()]])[0], folder.path)
            if name.lower() in rows
            else File(folder.path + name)
            for name in {particle.collage for particle in particles}
        }
        given.claim([row for row, name in enumerate(given.files.names) if folder.claimed[rows[name.lower()]]])
        folder.is_class = False
        held: list[Particle] = []
        for _, tiles in groupby(particles, attrgetter("collage")):
            if len(held) >= SHARD_OBJECTS:
                yield Tiles(self.place, file.path, as_text(run), sample, held, collages)
                held = []
            held += tiles
        yield Tiles(self.place, file.path, as_text(run), sample, held, collages)

    def _sample(
        self, run: str, source: str, particles: Sequence[Particle], summary: str, context: str
    ) -> Sample:
        calibrations = {particle.calibration for particle in particles} - {""}
        if len(calibrations) > 1:
            raise GpurqaError("its particles differ in cal_const, so it is not the list of one run")
        cells = Cells({"cal_const": calibrations.pop().replace(",", ".")} if calibrations else {})
        instrument = replace(
            flowcam.FLOWCAM, water=lambda _: flowcam.water_of_run(summary, context, len(particles))
        )
        return instrument.sample(self.place.sample_name(run, source), cells, source)


def _is_of(run: str) -> "partial[re.Match[str] | None]":
    return partial(re.match, re.escape(run) + r"_\d{6}\.")


def _beside(reader: FileReader, folder: Folder, run: str, endings: tuple[str, ...]) -> str:
    """Read the file that is named after a run and ends so, if there is one."""
    spellings = {f"{run}{joint}{ending}".lower() for joint in ("", "_", "_run_") for ending in endings}
    row = next((row for row, name in enumerate(folder.files.names) if name.lower() in spellings), None)
    return "" if row is None else to_text(reader.read(folder.files.file(row, folder.path)))


def _particles(text: str, kept_columns: Sequence[str]) -> list[Particle]:
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2 or not (match := _FIELD_COUNT.fullmatch(lines[1].strip())):
        raise GpurqaError("it does not name its fields, as FlowCam's lists do from version 017")
    count = int(match[1])
    places = {column_key(line.partition("|")[0]): at for at, line in enumerate(lines[2 : 2 + count])}
    if absent := [name for name in ("id", "collage_file", *_BOX) if name not in places]:
        raise GpurqaError(f"it has no field {absent[0]}")
    box, own = ([places.get(name, -1) for name in names] for names in (_BOX, kept_columns))
    particles = {}
    for line in lines[2 + count :]:
        if len(fields := line.split("|")) < count:
            raise GpurqaError(f"it is cut short, or damaged, at particle {fields[0][:20]}")
        fields.append("")  # for the fields that are absent, whose place is -1
        number = fields[places["id"]].strip().zfill(5)
        if number in particles:
            raise GpurqaError(f"it lists particle {number[:20]} twice")
        particles[number] = Particle(
            number,
            re.split(r"[\\/]", fields[places["collage_file"]].strip())[-1],
            " ".join(fields[at].strip() or "?" for at in box),
            fields[places.get("cal_const", -1)].strip(),
            tuple(fields[at] for at in own),
        )
    return list(particles.values())


def cut_tile(collage: Image, box: str) -> Image:
    """Give a particle's own pixels."""
    numbers = box.split()
    height, width = collage.pixels.shape[:2]
    x, y, across, down = (
        map(int, numbers) if len(numbers) == 4 and all(map(str.isdecimal, numbers)) else (0, 0, 0, 0)
    )
    if not (across and down and x + across <= width and y + down <= height):
        raise Unmeasurable(Status.DAMAGED, "its tile does not lie within its collage")
    return Image(collage.pixels[y : y + down, x : x + across].copy())


class Tiles(Shard):
    """The particles of some collages of one run."""

    def __init__(
        self,
        place: Place,
        path: str,
        run: str,
        sample: Sample,
        particles: Sequence[Particle],
        collages: dict[str, File],
    ) -> None:
        self.source, self._store, self.samples = place.name(path), place.tree.store, (sample,)
        self._run, self._particles, self.count = run, particles, len(particles)
        self._collages = {particle.collage: collages[particle.collage] for particle in particles}
        files = Files.of(self._collages.values())
        self.size_bytes = int(files.sizes.clip(0).sum())
        self.fingerprint = fingerprint(self.source, files.state(), repr(particles), repr(sample))

    def items(self) -> Iterator[Item]:
        metadata = {"sample": self.samples[0].name}
        with self._store.reader() as reader:

            @lru_cache(1)
            def collage(name: str) -> Image | Unmeasurable:
                try:
                    return load_image(reader, self._collages[name])
                except Unmeasurable as fault:
                    return fault

            def load(particle: Particle) -> Image:
                if isinstance(whole := collage(particle.collage), Unmeasurable):
                    raise Unmeasurable(whole.status, whole.reason)
                return cut_tile(whole, particle.box)

            for particle in self._particles:
                name = as_text(self._collages[particle.collage].path.rpartition("/")[2])
                locator = f"{Reader.FLOWCAM}:{particle.box}/{name}"
                yield Item(
                    f"{self._run}_{particle.number}",
                    partial(load, particle),
                    locator,
                    metadata,
                    own=particle.own,
                )
