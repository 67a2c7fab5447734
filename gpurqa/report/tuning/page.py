"""The files of a sweep."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpurqa.report.combinations import BASELINE, WITH_EYES, title
from gpurqa.report.figures import image_bytes
from gpurqa.report.objects import thumbnails
from gpurqa.report.page import render
from gpurqa.report.tuning.figures import SYMBOLS, Specimen, heat_maps, plot_panels
from gpurqa.report.tuning.traces import Traces

if TYPE_CHECKING:
    from gpurqa.report.sweeping import Sweep

PAGE = "sweep.html"
_PANELS = ("plots_by_m.png", "plots_by_tau.png", "plots_by_threshold.png")
FILES = (PAGE, "scores.csv", "best.csv", "eye_gain.csv", "heat_maps.png", *_PANELS)
MOST_CLASSES = 9


def contents(result: "Sweep", traces: Traces, source: Any) -> dict[str, Any]:
    """Give the content of each of `FILES`."""
    grid, specimens = result.grid, list(_specimens(traces, source))
    best = grid.settings[result.scores.loc[result.scores["features"] == WITH_EYES, "accuracy"].argmax()]
    maps = image_bytes(heat_maps(result.scores, grid))
    panels = [image_bytes(plot_panels(specimens, best, *axis)) for axis in grid.axes.items()]
    names = {"symbols": SYMBOLS, "title": title, "baseline": BASELINE}
    return {
        "scores.csv": result.scores,
        "best.csv": result.best.reset_index(),
        "eye_gain.csv": result.eye_gain.reset_index(),
        "heat_maps.png": maps,
        **dict(zip(_PANELS, panels, strict=True)),
        PAGE: render(
            "sweep.html",
            heading="Sweep of m, τ and the threshold",
            sweep=result,
            maps=maps,
            panels=panels,
            **names,
        ),
    }


def _specimens(traces: Traces, source: Any) -> Iterator[Specimen]:
    """Stand for each of the largest classes by its object of median outline length."""
    rows, chosen = traces.labelled.rows, {}
    for k in np.sort(np.argsort(-rows.counts, kind="stable")[:MOST_CLASSES]):
        members = np.flatnonzero(rows.y == k)
        row = members[np.argsort(traces.series.lengths[members], kind="stable")[len(members) // 2]]
        place, name = traces.labelled.objects.iloc[row]
        chosen[place, name] = row
    pictures, _ = thumbnails(chosen, source)
    for key, row in chosen.items():
        yield Specimen(rows.classes[rows.y[row]], pictures.get(key), traces.series.rows[row])
