"""Where a run's parts go: an output folder, or a folder beside a CSV file until the table is whole."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.manifest import write_json
from gpurqa.pipeline.output import Output, claim
from gpurqa.pipeline.schema import to_attrs
from gpurqa.pipeline.settings import Record
from gpurqa.pipeline.tables import open_table


def is_csv(path: Path) -> bool:
    """Say whether an output is a CSV file."""
    return path.suffix.lower() == ".csv"


def staging(path: Path) -> Path:
    """Name the folder that holds an output's parts."""
    return path.with_name(f".{path.name}.parts") if is_csv(path) else path


def check(path: Path, overwrite: bool) -> None:
    """Refuse an output with the wrong kind of name, or a CSV file that may not be replaced."""
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise GpurqaError(f"the output {str(path)!r} must end in .parquet or .csv")
    if is_csv(path) and path.exists():
        from gpurqa.pipeline.spreadsheet import is_ours

        if not is_ours(path):
            raise GpurqaError(
                f"{path} exists and is not a table of gpurqa's; move it, or choose another output"
            )
        if not overwrite:
            raise GpurqaError(f"{path} exists; choose another output, or replace this one with --overwrite")
        try:
            path.open("r+b").close()  # Windows replaces no open file, and the run's work would be lost.
        except PermissionError:
            raise GpurqaError(
                f"{path} cannot be replaced: it is read-only, or open in another program"
            ) from None


@contextmanager
def opened(path: Path, record: Record, sources: list[str], overwrite: bool) -> Iterator[Output]:
    """Hold the folder for an output's parts. That of a CSV file starts empty, and goes at the end."""
    folder = staging(path).resolve()
    with ExitStack() as stack:
        output = stack.enter_context(claim(folder, record, sources, overwrite or is_csv(path)))
        if is_csv(path):
            # Only a run that held the lock removes the folder, and only once it has let go.
            release = stack.pop_all()
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(release)
        yield output


def export(folder: Path, path: Path) -> None:
    """Write a finished folder as a CSV file, with its record and samples beside it."""
    from gpurqa.pipeline.spreadsheet import record_path, write_csv

    table = open_table(folder)
    write_csv(path, table.schema, table.batches())
    write_json(record_path(path), to_attrs(table.record, table.samples))
