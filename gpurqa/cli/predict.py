"""`gpurqa predict`."""

from pathlib import Path
from typing import Annotated

import typer

from gpurqa.cli import options
from gpurqa.cli.progress import conclude, start_no_idle_threads, watching


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")],
    data: Annotated[
        list[Path], typer.Argument(metavar="TABLE|SOURCE...", help="Images, or tables that extract wrote.")
    ],
    output: options.Output,
    unsure_below: Annotated[float, typer.Option(help="Flag objects with less confidence as unsure.")] = 0.7,
    overwrite: options.Overwrite = False,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    samples: options.Samples = None,
    pixel_size: options.PixelSize = None,
    masks: options.Masks = None,
) -> None:
    """Classify every object, and write a table with a row for each. Run it again to resume."""
    arguments = dict(locals())
    start_no_idle_threads()
    with watching() as progress:
        from gpurqa.classify.prediction import predict_to

        summary = predict_to(**arguments, progress=progress)
    flagged = dict.fromkeys(["unsure", "novel"], 0)
    for batch in summary.table.batches(list(flagged)):
        for flag in flagged:
            flagged[flag] += batch[flag].true_count
    conclude(summary)
    print(f"Flagged {flagged['unsure']:,} as unsure, and {flagged['novel']:,} as far from every known class.")
