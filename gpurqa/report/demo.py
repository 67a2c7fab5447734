"""The whole job on the paper's five geometric shapes."""

from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

from gpurqa.pipeline.api import extract_to
from gpurqa.pipeline.summary import Progress, Summary
from gpurqa.report import studying
from gpurqa.report.combinations import PAPER_SHAPES
from gpurqa.report.outputs import Folder, PathLike
from gpurqa.synthetic.shapes import write_shapes

IMAGES, TABLE = "shapes", "shapes.parquet"


def demo(
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    backend: str = "auto",
    progress: Callable[[Progress], None] | None = None,
) -> tuple[Path, Summary, studying.Study]:
    """Draw the shapes, measure them and study them, in `output` or else in a new temporary folder."""
    place = mkdtemp(prefix="gpurqa-demo-") if output is None else output
    folder = Folder(place, (IMAGES, TABLE, *studying.FILES), overwrite)
    folder.claim()
    images, table = folder.path / IMAGES, folder.path / TABLE
    write_shapes(images)
    summary = extract_to(images, table, features="paper", backend=backend, overwrite=True, progress=progress)
    result = studying.study(table, backend=backend)
    folder.write(studying.contents(result, paper=list(PAPER_SHAPES.values())))
    return folder.path, summary, result
