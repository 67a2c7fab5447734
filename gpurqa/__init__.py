"""Recurrence features and classes for plankton images, on CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpurqa._core.errors import GpurqaError

if TYPE_CHECKING:
    from gpurqa.classify.evaluation import evaluate as evaluate
    from gpurqa.classify.modelfile import load_model as load_model
    from gpurqa.classify.prediction import predict as predict
    from gpurqa.classify.prediction import predict_to as predict_to
    from gpurqa.classify.staged_plan import Stages as Stages
    from gpurqa.classify.training import train as train
    from gpurqa.classify.transformer import FeatureExtractor as FeatureExtractor
    from gpurqa.detection.api import detect as detect
    from gpurqa.outline.trace import distance_series as distance_series
    from gpurqa.pipeline.api import extract as extract
    from gpurqa.pipeline.api import extract_to as extract_to
    from gpurqa.recurrence.api import quantify as quantify
    from gpurqa.recurrence.api import recurrence_plot as recurrence_plot
    from gpurqa.report.export import export as export
    from gpurqa.report.inspection import inspect as inspect
    from gpurqa.report.model_page import write_report as write_report
    from gpurqa.report.studying import study as study
    from gpurqa.report.sweeping import sweep as sweep

__version__ = "0.1.0"

# Public names load on first use, so that `import gpurqa` loads no array library.
_HOMES = {
    "FeatureExtractor": "classify.transformer",
    "Stages": "classify.staged_plan",
    "evaluate": "classify.evaluation",
    "load_model": "classify.modelfile",
    "predict": "classify.prediction",
    "predict_to": "classify.prediction",
    "train": "classify.training",
    "detect": "detection.api",
    "distance_series": "outline.trace",
    "extract": "pipeline.api",
    "extract_to": "pipeline.api",
    "quantify": "recurrence.api",
    "recurrence_plot": "recurrence.api",
    "export": "report.export",
    "inspect": "report.inspection",
    "study": "report.studying",
    "sweep": "report.sweeping",
    "write_report": "report.model_page",
}
__all__ = ["GpurqaError", *_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpurqa' has no attribute {name!r}")
    return getattr(import_module(f"gpurqa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
