"""`gpurqa status`."""

from pathlib import Path
from typing import Annotated

import typer

from gpurqa.cli.progress import printable

_PHASES = {
    "running": "running",
    "unfinished": "unfinished; run the command that made it again to resume",
    "finished": "finished",
}


def status(output: Annotated[Path, typer.Argument(metavar="OUT", help="The output of a run.")]) -> None:
    """Show whether a run is going on, stopped or finished, with its rows and settings."""
    from gpurqa.pipeline.state import read_state
    from gpurqa.pipeline.summary import describe_statuses

    state = read_state(output)
    lines = [f"{output}: {_PHASES[state.phase]}", describe_statuses(state.statuses)]
    if state.sources:
        more = f" and {len(state.sources) - 3:,} more" if len(state.sources) > 3 else ""
        lines.append(f"Sources: {', '.join(state.sources[:3])}{more}")
    if record := state.record:
        values = {
            **(record.settings.flat() if record.settings else {}),
            "masks": record.masks,
            "labels": record.labels,
            **(record.step or {}),
        }
        lines.append("Settings: " + " ".join(f"{name}={value}" for name, value in values.items()))
        lines.append(
            f"Made by gpurqa {record.gpurqa_version}, measurement version {record.measurement_version}"
        )
    for line in lines:
        print(printable(line))
