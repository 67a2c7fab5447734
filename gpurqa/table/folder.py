"""A table on disk: a folder of Parquet parts, with files that describe it."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import write_json
from gpurqa.table.provenance import Provenance
from gpurqa.table.schema import Census

MANIFEST = "_run.json"
SAMPLES = "_samples.json"
FOLDERS = "_folders.json"
HEADER = "header.parquet"
"""It has no rows. pandas takes `attrs` from the first file, and no part can know all the samples."""
UNFINISHED = "UNFINISHED-run-again-to-resume.parquet"
"""It is no Parquet file, so every other program refuses the folder, and names this file as the cause."""
PART_NAME = re.compile(r"part-\d{8}-(?P<key>[0-9a-f]{24}-[0-9a-f]{12})\.parquet")
"""A part's place in the table, then its key: a digest of what was measured, and one of the annotations."""
_STATUSES, _CENSUS = b"gpurqa_statuses", b"gpurqa_census"


@dataclass
class Manifest:
    """What a table's folder holds."""

    record: Provenance
    sources: list[str]
    """The absolute paths that the run was given."""
    finished: bool = False
    parts: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each part's file name and its rows by status, in the table's order, as of the last finished run."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder's manifest."""
        path = folder / MANIFEST
        try:
            data = json.loads(path.read_bytes())
            finished = data["finished"] and not (folder / UNFINISHED).exists()
            return cls(
                Provenance.from_json(data["record"], str(folder)), data["sources"], finished, data["parts"]
            )
        except FileNotFoundError:
            raise GpurqaError(f"{folder} is not the output of a gpurqa run: it has no {MANIFEST}") from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise GpurqaError(f"{path} is damaged ({error}); delete the table, and make it again") from error

    def write(self, folder: Path) -> None:
        """Replace a folder's manifest."""
        write_json(folder / MANIFEST, vars(self) | {"record": self.record.to_json()})


class PartCounts(NamedTuple):
    """What a part's footer says of its rows, so that a rerun need not read them."""

    statuses: dict[str, int]
    census: Census
    """As the source gave the rows, before the user's samples were joined."""


def part_name(index: int, key: str) -> str:
    """Name a part, so that names sort in the table's order."""
    return f"part-{index:08d}-{key}.parquet"


def list_parts(folder: Path) -> dict[Path, str]:
    """List the files in a folder that are named as parts, with their keys."""
    return {path: match["key"] for path in folder.glob("part-*") if (match := PART_NAME.fullmatch(path.name))}


def write_part(path: Path, rows: pa.Table, counts: PartCounts) -> None:
    """Write a part through to the disk."""
    footer = {_STATUSES: json.dumps(counts.statuses), _CENSUS: json.dumps(list(counts.census.items()))}
    rows = rows.replace_schema_metadata(rows.schema.metadata | footer)
    text = [column.name for column in rows.schema if pa.types.is_string(column.type)]
    numbers = [column.name for column in rows.schema if pa.types.is_floating(column.type)]
    encodings = {"use_dictionary": text, "use_byte_stream_split": numbers}
    with path.open("wb") as file:
        pq.write_table(rows, file, **encodings, write_statistics=text, write_page_checksum=True)
        file.flush()
        os.fsync(file.fileno())


def read_counts(path: Path) -> PartCounts | None:
    """Read a part's footer, or give None if the part is gone or cut short."""
    try:
        footer = pq.read_metadata(path).metadata
        census = Counter({tuple(key): rows for key, rows in json.loads(footer.get(_CENSUS, "[]"))})
        return PartCounts(json.loads(footer[_STATUSES]), census)
    except (OSError, ValueError, KeyError, TypeError):
        return None
