"""`gpurqa study`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurqa.cli import model_options, options
from gpurqa.cli.progress import printable, start_no_idle_threads, watching

if TYPE_CHECKING:
    from gpurqa.report.studying import Study


def study(
    data: model_options.Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for report.html and CSV tables.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier study.")] = False,
    folds: model_options.Folds = "5",
    repeats: model_options.Repeats = 1,
    seed: model_options.Seed = 0,
    labels: options.Labels = None,
    classes: options.Classes = None,
    backend: options.Backend = "auto",
) -> None:
    """Compare the paper's four combinations of features by LDA, and write a report."""
    arguments: dict[str, Any] = dict(locals())
    start_no_idle_threads()
    with watching() as progress:
        from gpurqa.report import studying

        result = studying.study(**arguments, progress=progress)
    print(describe(result, output))


def describe(result: "Study", folder: Path, paper: Mapping[str, float] | None = None) -> str:
    """Lay out a study's accuracies for a terminal, beside the paper's if given."""
    from gpurqa.report.combinations import title
    from gpurqa.report.studying import PAGE

    rows = next(iter(result.evaluations.values())).labelled.rows
    lines = [
        f"LDA on {len(rows.y):,} objects in {len(rows.classes):,} classes",
        f"{'Features':22}Cross-validated  Training set" + "  Paper (training set)" * bool(paper),
    ]
    for name, each in result.evaluations.items():
        spread = "" if each.accuracy_sd is None else f" ± {100 * each.accuracy_sd:.1f}"
        figures = f"{f'{each.accuracy:.1%}{spread}':>15}{each.training_accuracy:14.1%}"
        lines.append(f"{title(name):22}{figures}" + (f"{paper[name]:22.1%}" if paper else ""))
    if spread:
        lines.append("± is the standard deviation between folds. Training-set accuracy is optimistic.")
    return "\n".join([*lines, printable(f"Report: {folder / PAGE}")])
