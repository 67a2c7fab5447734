"""The commands that fit models: train and evaluate."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

import gpurqa
from gpurqa.cli import options
from gpurqa.cli.progress import printable, watching


def train(
    data: options.Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    features: options.Features = None,
    model: options.Model = "mlp",
    stages: options.Stages = None,
    balanced: options.Balanced = False,
    seed: options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier model.")] = False,
    labels: options.Labels = None,
    classes: options.Classes = None,
    folder_labels: options.FolderLabels = None,
    pixel_size: options.PixelSize = None,
    backend: options.Backend = "auto",
) -> None:
    """Train a classifier on labelled objects, and write it to a file."""
    with watching() as progress:
        trained = gpurqa.train(
            data,
            output,
            features=features,
            model=model,
            stages=stages,
            balanced=balanced,
            seed=seed,
            overwrite=overwrite,
            labels=labels,
            classes=classes,
            folder_labels=folder_labels,
            pixel_size=pixel_size,
            backend=backend,
            progress=progress,
        )
    print(
        f"{printable(str(output))}: {trained.name}, trained on {sum(trained.counts):,} objects in "
        f"{len(trained.classes):,} classes, with {len(trained.columns)} features "
        f"({', '.join(trained.features)})"
    )


def evaluate(
    data: options.Data,
    features: options.Features = None,
    model: options.Model = "mlp",
    stages: options.Stages = None,
    folds: options.Folds = "5",
    repeats: options.Repeats = 1,
    balanced: options.Balanced = False,
    seed: options.Seed = 0,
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
    folder_labels: options.FolderLabels = None,
    backend: options.Backend = "auto",
) -> None:
    """Measure a model's accuracy by cross-validation, or score a table of predictions against labels."""
    with watching() as progress:
        if any(map(_has_predictions, data)):
            for_fitting = {
                "--features": features is not None,
                "--model": model != "mlp",
                "--stages": stages is not None,
                "--folds": folds != "5",
                "--repeats": repeats != 1,
                "--balanced": balanced,
                "--seed": seed != 0,
                "--report": report is not None,
            }
            if unused := [name for name, is_given in for_fitting.items() if is_given]:
                raise gpurqa.GpurqaError(f"{unused[0]} is for cross-validation, and not for predictions")
            if len(data) > 1:
                raise gpurqa.GpurqaError("a table of predictions is scored alone; give one at a time")
            scores = gpurqa.evaluate_predictions(
                data[0], labels=labels, classes=classes, folder_labels=folder_labels
            )
            print(json.dumps(scores.to_json(), indent=2) if as_json else _describe_scores(scores))
            return
        if report:
            from gpurqa._core.outputs import Kind, check_output

            check_output(report, Kind.REPORT, overwrite)
        result = gpurqa.evaluate(
            data,
            features=features,
            model=model,
            stages=stages,
            folds=folds,
            repeats=repeats,
            balanced=balanced,
            seed=seed,
            labels=labels,
            classes=classes,
            folder_labels=folder_labels,
            backend=backend,
            progress=progress,
        )
        print(json.dumps(result.to_json(), indent=2) if as_json else _describe(result))
        if report:
            gpurqa.write_report(result, report, overwrite=overwrite)


def _has_predictions(path: Path) -> bool:
    """Tell a table from predict, which has nothing to fit a model to, from features and images."""
    from gpurqa.table import is_table

    if not is_table(path):
        return False
    table = gpurqa.open_table(path)
    return "predicted" in table.schema.names and not table.feature_columns


def _describe_scores(scores: "gpurqa.PredictionScores") -> str:
    """Lay out the figures of a table of predictions for a terminal."""
    names = [printable(name) for name in scores.per_class.index]
    width = min(max(map(len, ["Class", *names])), 50)
    lines = [f"{'Class':{width}}     True  Counted  Estimated     Recall  Precision Confidence"]
    for name, (true, count, estimate, *shares) in zip(names, scores.per_class.to_numpy(), strict=True):
        rates = "".join(f"{'' if math.isnan(share) else f'{share:.1%}':>11}" for share in shares)
        lines.append(f"{name:{width}} {true:8,.0f} {count:8,.0f} {estimate:10,.1f}{rates}")

    error = f"{1000 * scores.plain_abundance_error:,.0f} in 1,000 objects by plain counting"
    if scores.corrected:
        error += f", and {1000 * scores.abundance_error:,.0f} as export corrects it"
    else:
        error += " (the table has no probabilities to correct it with)"
    coverage = "unknown: no sample has 10 validated objects of a class"
    if scores.coverage is not None:
        coverage = f"{scores.coverage:.1%} of {scores.intervals:,}, for classes with 10 or more objects"
    summary = {
        "Validated objects": f"{len(scores.objects):,}",
        "Samples": f"{scores.objects['sample'].nunique():,}",
        "Accuracy": f"{scores.accuracy:.1%}",
        "Balanced accuracy": f"{scores.balanced_accuracy:.1%}",
        "Error in abundance": error,
        "Coverage of intervals": coverage,
    }
    return "\n".join([*lines, "", *(f"{name:26}{value}" for name, value in summary.items())])


def _describe(result: "gpurqa.Evaluation") -> str:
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
        "Model": result.name + ", with balanced priors" * result.learner.options.balanced,
        "Features": f"{len(rows.columns)} ({', '.join(result.labelled.features)})",
        "Objects": f"{len(rows.y):,} in {len(rows.classes):,} classes",
        "Folds": folds,
        "Cross-validated accuracy": f"{result.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}{spread})",
        "Balanced accuracy": f"{result.balanced_accuracy:.1%} (cross-validated)",
        "Training-set accuracy": f"{result.training_accuracy:.1%} (optimistic: the model saw these objects)",
    }
    return "\n".join([*lines, "", *(f"{name:26}{value}" for name, value in summary.items())])
