"""`gpurqa evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpurqa.cli import model_options, options
from gpurqa.cli.progress import printable, watching

if TYPE_CHECKING:
    from gpurqa.classify.evaluation import Evaluation


def evaluate(
    data: model_options.Data,
    features: options.Features = None,
    model: model_options.Model = "mlp",
    stages: model_options.Stages = None,
    folds: model_options.Folds = "5",
    repeats: model_options.Repeats = 1,
    balanced: model_options.Balanced = False,
    seed: model_options.Seed = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with accuracies as fractions.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write an HTML report, with the worst confusions."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier report.")] = False,
    labels: options.Labels = None,
    classes: options.Classes = None,
    backend: options.Backend = "auto",
) -> None:
    """Measure a model's accuracy on labelled objects, by cross-validation."""
    arguments = dict(locals())
    del arguments["as_json"], arguments["report"], arguments["overwrite"]
    with watching() as progress:
        from gpurqa.classify import evaluation

        if report:
            from gpurqa.report.model_page import write_report
            from gpurqa.report.outputs import check_file

            check_file(report, overwrite)
        result = evaluation.evaluate(**arguments, progress=progress)
        print(json.dumps(result.to_json(), indent=2) if as_json else describe(result))
        if report:
            write_report(result, report, overwrite=overwrite)


def describe(result: "Evaluation") -> str:
    """Lay out the figures for a terminal, with the overall ones last, where they stay in sight."""
    names = [printable(name) for name in result.per_class.index]
    width = min(max(map(len, ["Class", *names])), 50)
    lines = [f"{'Class':{width}}  Objects  Recall  Precision      F1"]
    for name, (objects, recall, precision, f1) in zip(names, result.per_class.to_numpy(), strict=True):
        lines.append(f"{name:{width}} {objects:8,.0f} {recall:7.1%} {precision:10.1%} {f1:7.1%}")

    if result.folds == "loo":
        folds = "leave one object out"
    else:
        kind = "grouped by sample" if result.grouped else "not grouped by sample (too few samples are known)"
        folds = f"{result.folds} stratified, {kind}" + f", {result.repeats} repeats" * (result.repeats > 1)
    rows, (low, high) = result.labelled.rows, result.accuracy_interval
    spread = "" if result.accuracy_sd is None else f"; standard deviation of folds {result.accuracy_sd:.1%}"
    summary = {
        "Model": result.name + ", with balanced priors" * result.how.balanced,
        "Features": f"{len(rows.columns)} ({', '.join(result.labelled.features)})",
        "Objects": f"{len(rows.y):,} in {len(rows.classes):,} classes",
        "Folds": folds,
        "Cross-validated accuracy": f"{result.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}{spread})",
        "Balanced accuracy": f"{result.balanced_accuracy:.1%} (cross-validated)",
        "Training-set accuracy": f"{result.training_accuracy:.1%} (optimistic: the model saw these objects)",
    }
    return "\n".join([*lines, "", *(f"{name:26}{value}" for name, value in summary.items())])
