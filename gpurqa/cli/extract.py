"""`gpurqa extract`."""

from typing import Any

from gpurqa.cli import options
from gpurqa.cli.progress import conclude, start_no_idle_threads, watching


def extract(
    source: options.Sources,
    output: options.Output,
    features: options.Features = None,
    overwrite: options.Overwrite = False,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    samples: options.Samples = None,
    pixel_size: options.PixelSize = None,
    masks: options.Masks = None,
    background: options.Background = "auto",
    threshold: options.Threshold = None,
    footer: options.Footer = None,
    m: options.M = 6,
    tau: options.Tau = 6,
    eps: options.Eps = 3.0,
    rate: options.Rate = None,
    theiler: options.Theiler = 1,
    lmin: options.Lmin = 2,
    vmin: options.Vmin = 2,
    zscore: options.Zscore = True,
    circular: options.Circular = True,
    norm: options.Norm = "euclidean",
) -> None:
    """Measure every object, and write a table with a row for each. Run it again to resume."""
    arguments: dict[str, Any] = dict(locals())
    start_no_idle_threads()
    with watching() as progress:
        from gpurqa.pipeline.api import extract_to

        summary = extract_to(**arguments, progress=progress)
    conclude(summary)
