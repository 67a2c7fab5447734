"""`gpurqa detect`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpurqa.cli.progress import printable, start_no_idle_threads, watching


def detect(
    fields: Annotated[
        list[Path], typer.Argument(metavar="FIELD...", help="Micrographs, and folders or zips of them.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="A folder that extract and predict then read."),
    ],
    min_size: Annotated[float, typer.Option(help="The length of the smallest object, in pixels.")] = 36,
    max_size: Annotated[float, typer.Option(help="The length of the largest object, in pixels.")] = 400,
    background: Annotated[str, typer.Option(metavar="KIND", help="dark or light.")] = "dark",
    footer: Annotated[int | None, typer.Option(help="Rows of the data bar. By default, detected.")] = None,
    seed: Annotated[int, typer.Option(help="For the random fits.")] = 0,
    workers: Annotated[
        int | None, typer.Option(help="Fields at once. By default, one for each core.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")] = False,
) -> None:
    """Find coccoliths among the particles of whole micrographs, and write crops, masks and overlays."""
    arguments: dict[str, Any] = dict(locals())
    start_no_idle_threads()
    with watching():
        from gpurqa.detection import api

        table = api.detect(**arguments)
    listed = table.attrs["gpurqa_fields"]
    failed = [field for field in listed if field["status"] != "ok"]
    counts = f"{len(table):,} objects, {table['completed'].sum():,} of them completed"
    print(printable(f"{output}: {counts}, in {len(listed) - len(failed):,} of {len(listed):,} fields"))
    if failed:
        print(printable(f"  Left out {len(failed):,}, such as {failed[0]['id']!r}: {failed[0]['reason']}"))
    if 2 * len(failed) > len(listed):
        sys.exit("gpurqa: most fields could not be read")
