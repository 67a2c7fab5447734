"""Writing an archive that EcoTaxa imports.

Rows and features come from two streams, in any order. They meet in a scratch SQLite file.
"""

import io
import logging
import re
import secrets
import sqlite3
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa._core.outputs import SIGNATURE, naming_faults, replacing, scratch_folder
from gpurqa.export import archive_columns as cells
from gpurqa.export.classified import Classified
from gpurqa.export.origin import Origin
from gpurqa.sources import Image, Reader, encode_png, is_ecotaxa_table

log = logging.getLogger("gpurqa")

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE objects (
    id TEXT, source TEXT, pixels TEXT, locator, ok, unjudged, status, annotation, cells, name, image,
    features, UNIQUE (id, source)
);
CREATE TABLE features (id TEXT, source TEXT, pixels TEXT, cells, UNIQUE (id, source) ON CONFLICT IGNORE);
CREATE INDEX by_pixels ON features (id, pixels);
"""
# The images may have moved between the two tables. Where hashes are lacking, only a unique id then tells.
_MATCH = """
UPDATE objects SET features = coalesce(
    (SELECT rowid FROM features f WHERE f.id = objects.id AND f.pixels = objects.pixels),
    (SELECT rowid FROM features f WHERE f.id = objects.id AND (f.pixels = objects.pixels) IS NULL
        AND f.source = objects.source),
    (SELECT rowid FROM features f WHERE f.id = objects.id AND (f.pixels = objects.pixels) IS NULL
        AND f.id = objects.name GROUP BY f.id HAVING count(*) = 1)
) WHERE ok
"""


def write_archive(rows: Classified, origin: Origin, path: Path, update: bool, annotate: bool) -> None:
    """Write a new import with images, or an update without. `gpurqa.export` describes the arguments."""
    with (
        naming_faults(path),
        origin.pixels,
        scratch_folder(path.parent) as scratch,
        closing(sqlite3.connect(scratch / "objects.db")) as database,
    ):
        try:
            database.executescript(_TABLES)
            archive = _Archive(database, rows, origin)
            archive.add_rows(update)
            archive.add_features(scratch, update)
            with replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
                zipped.comment = SIGNATURE.encode()
                statuses = archive.write_update(zipped, annotate) if update else archive.write_import(zipped)
        except sqlite3.OperationalError as error:
            raise GpurqaError(f"cannot write scratch files beside {path}: {error}") from error
    kinds = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
    what = "an update of" if update else "a new import of"
    log.info("%s: %s %s objects (%s).", path, what, f"{statuses.total():,}", kinds)


class _Archive:
    def __init__(self, database: sqlite3.Connection, rows: Classified, origin: Origin) -> None:
        self._database, self._rows, self._origin = database, rows, origin
        self._titles: dict[str, str] = {}
        self._no_features = ""
        self._place = [column.name for column in rows.table.carried if column.name in cells.PLACE]
        # EcoTaxa can be told to skip the tables whose names it has seen.
        self._name = f"ecotaxa_gpurqa_{time.strftime('%Y%m%d')}_{secrets.token_hex(4)}"
        self._annotated: set[str] = set()

    def add_rows(self, update: bool) -> None:
        rows, wanted = (
            self._rows,
            [*cells.NUMBERS, *self._place, *cells.CONTEXT, "annotation_category", "pixel_hash", "locator"],
        )
        for chunk in rows.chunks(wanted, keep_loose_copies=True):
            columns = ({} if update else cells.context(chunk, rows)) | cells.results(chunk, self._place)
            self._titles = cells.types(columns)
            category, status = cells.annotation(chunk)
            measured = pc.equal(chunk["status"], Status.OK.value)
            own = (
                chunk["id"],
                chunk["source"],
                chunk["pixel_hash"],
                chunk["locator"],
                measured,
                cells.is_unjudged(chunk),
                status,
            )
            self._annotated.update(chunk["source"].filter(chunk["annotation_status"].is_valid()).to_pylist())
            values = [each.to_pylist() for each in own]
            values += [cells.lines([category, status]), cells.lines(list(columns.values()))]
            try:
                insert = "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)"
                self._database.executemany(insert, zip(*values, strict=True))
            except sqlite3.IntegrityError:
                raise GpurqaError(f"{rows.table.name} has two rows with the same source and id") from None
        if not self._titles:
            raise GpurqaError(f"{rows.table.name} has no objects")

        def name(given: str, source: str, is_shared: bool) -> str:
            # An update must use the id that EcoTaxa has, whatever that is.
            return given if update and is_ecotaxa_table(source) else cells.fitting(given, source * is_shared)

        self._database.create_function("name", 3, name)
        shared = "EXISTS (SELECT 1 FROM objects o WHERE o.id = objects.id AND o.source != objects.source)"
        self._database.execute(f"UPDATE objects SET name = name(id, source, {shared})")
        twice = "SELECT name, min(source), max(source) FROM objects GROUP BY name HAVING count(*) > 1"
        if found := self._database.execute(twice).fetchone():
            raise GpurqaError("object {!r} is in both {} and {}; export them one at a time".format(*found))
        if renamed := self._database.execute("SELECT count(*) FROM objects WHERE name != id").fetchone()[0]:
            log.warning("%s ids are repeated or unfit for EcoTaxa, and end in a hash there.", f"{renamed:,}")

    def add_features(self, scratch: Path, update: bool) -> None:
        tables, names = self._origin.measurements(self._rows.sources, scratch)
        taken = self._project_columns() if update else set()
        names = cells.fitting_features(
            names, self._place, taken, may_drop=update and not self._origin.has_chosen_features
        )
        self._titles |= cells.feature_titles(names)
        self._no_features = "\t" * len(names)
        keys = ["id", "source", "pixel_hash"]
        # An empty first cell makes each line start with its tab, so that there may be no features at all.
        for chunk in (chunk for table in tables for chunk in table.chunks([*keys, *names], least_rows=1)):
            values = (
                *(chunk[key].to_pylist() for key in keys),
                cells.lines([pa.nulls(len(chunk["id"])), *(chunk[name] for name in names)]),
            )
            insert = "INSERT INTO features VALUES (?, coalesce(?, ''), ?, ?)"
            self._database.executemany(insert, zip(*values, strict=True))
        self._database.execute(_MATCH)
        number, example = self._count("ok AND features IS NULL")
        if number:
            raise _changed(f"the features of {number:,} measured objects, such as {example!r}")

    def _project_columns(self) -> set[str]:
        """Give the free columns that the objects' project is known to have already."""
        headers = map(self._origin.pixels.first_line, filter(is_ecotaxa_table, self._rows.sources))
        taken = {title for header in headers for title in cells.free_columns(header)}
        has_bins = self._count(f"locator LIKE '{Reader.IFCB}:%'")[0]
        return taken | cells.IFCB_PROJECT_COLUMNS if has_bins else taken

    def write_import(self, zipped: zipfile.ZipFile) -> Counter[str]:
        objects = self._database.execute(
            "SELECT rowid, name, ok, source, id, locator, pixels FROM objects ORDER BY rowid"
        )
        for row, name, was_measured, *place in objects:
            try:
                image = self._origin.pixels.read(*place)
            except Unmeasurable as fault:
                if was_measured:
                    raise _changed(f"the image of {place[1]!r} ({fault})") from None
                continue
            zipped.writestr(member := _image_name(name), _png(image))
            self._database.execute("UPDATE objects SET image = ? WHERE rowid = ?", (member, row))
        number, example = self._count("image IS NULL")
        if number == self._count("1")[0]:
            raise GpurqaError("none of the objects has an image that can be read")
        if number:
            log.warning("%s objects have no image, and are left out, such as %r.", f"{number:,}", example)
        head = {"img_file_name": "[t]", "img_rank": "[f]"} | cells.ANNOTATION
        cell = "image || char(9) || '0' || char(9) || annotation || char(9)"
        return self._write_table(zipped, f"{self._name}.tsv", head, cell, "image IS NOT NULL")

    def write_update(self, zipped: zipfile.ZipFile, annotate: bool) -> Counter[str]:
        # Only a table with EcoTaxa's statuses can say that nobody has judged an object.
        sources = set(self._rows.sources if annotate else ())
        telling = set(filter(self._has_statuses, filter(is_ecotaxa_table, sources)))
        if silent := sources - telling:
            message = "%s has no object_annotation_status to say who judged what, so it gets no categories."
            log.warning(message, min(silent))
        self._database.create_function("is_telling", 1, telling.__contains__)
        is_open = "unjudged AND is_telling(source)"
        statuses: Counter[str] = Counter()
        if self._count(is_open)[0]:
            table = f"{self._name}_predicted.tsv"
            statuses = self._write_table(zipped, table, cells.ANNOTATION, "annotation || char(9)", is_open)
        # Even an empty annotation would wipe EcoTaxa's, so these rows have no such columns.
        if self._count(f"NOT ({is_open})")[0]:
            others = self._write_table(zipped, f"{self._name}.tsv", {}, "''", f"NOT ({is_open})")
            statuses["with their annotations left alone"] = others.total()
        return statuses

    def _has_statuses(self, source: str) -> bool:
        return (
            source in self._annotated
            or b"object_annotation_status" in self._origin.pixels.first_line(source).lower()
        )

    def _write_table(
        self, zipped: zipfile.ZipFile, member: str, head: dict[str, str], head_cells: str, where: str
    ) -> Counter[str]:
        titles = {"object_id": "[t]"} | head | self._titles
        found = self._database.execute(
            f"SELECT name, {head_cells}, cells, (SELECT f.cells FROM features f WHERE f.rowid = features), "
            f"status FROM objects WHERE {where} ORDER BY rowid"
        )
        statuses: Counter[str] = Counter()

        def lines() -> Iterator[str]:
            yield from ("\t".join(row) for row in (titles, titles.values()))
            for name, first, own, features, status in found:
                statuses[status or "unclassified"] += 1
                yield f"{cells.quoted(name)}\t{first}{own}{features or self._no_features}"

        _write_lines(zipped, member, lines())
        return statuses

    def _count(self, where: str) -> tuple[int, str]:
        number, example = self._database.execute(f"SELECT count(*), id FROM objects WHERE {where}").fetchone()
        return number, example


def _changed(what: str) -> GpurqaError:
    return GpurqaError(
        f"cannot find {what}; the source has changed or moved. "
        "Give the right one with `source=`, or run predict again"
    )


def _write_lines(zipped: zipfile.ZipFile, member: str, lines: Iterable[str]) -> None:
    """EcoTaxa reads Latin-1 unless a table starts with a byte order mark."""
    info = zipfile.ZipInfo(member, time.localtime()[:6])
    info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    with io.TextIOWrapper(zipped.open(info, "w", force_zip64=True), "utf-8-sig", newline="") as file:
        file.writelines(f"{line}\n" for line in lines)


def _image_name(object_id: str) -> str:
    """Name an image after its object, so that EcoTaxa refuses an id that an earlier import has used.

    With another file name, it would take the image for a second view of the earlier object.
    """
    digits = cells.short_hash(object_id)
    return f"images/{digits[:2]}/{re.sub(r'[^A-Za-z0-9_-]+', '_', object_id)[-60:]}_{digits}.png"


def _png(image: Image) -> bytes:
    """Encode 8-bit pixels as they are. Deeper ones are stretched to 8 bits, which a browser can show."""
    if (pixels := image.pixels).dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        values = values[..., :3] if values.ndim == 3 else values
        pixels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    return encode_png(Image(pixels, image.mask))
