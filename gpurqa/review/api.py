"""`review`: see, label and correct a table's objects in a local page."""

import logging
import threading
import webbrowser
from contextlib import suppress
from dataclasses import replace

from gpurqa._core.errors import GpurqaError, check_whole, counted
from gpurqa._core.outputs import PathLike, as_path
from gpurqa.classify import Model, load_model, predict_to
from gpurqa.pipeline import Data
from gpurqa.review.folders import write_folders
from gpurqa.review.server import listen
from gpurqa.review.session import Session
from gpurqa.table import TableLike, is_table, open_table

log = logging.getLogger("gpurqa")


def review(
    table: TableLike,
    output: PathLike,
    *,
    model: Model | PathLike | None = None,
    browser: bool = True,
    port: int = 0,
    source: Data | None = None,
    folder_labels: bool = False,
    folders: PathLike | None = None,
) -> None:
    """Print the link of a local page for labelling a table's objects, and serve it until interrupted.

    Parameters
    ----------
    table : path or DataFrame
        A finished table from `extract` or `predict`.
    output : path
        The `.csv` file of labels, which `train`, `evaluate` and `export` take. An existing one is carried on.
    model : Model or path, optional
        A model whose predictions are suggested, in place of any that the table has.
    browser : bool
        Open the page in the usual browser.
    port : int
        The port on this machine. By default, any free one.
    source : path or paths, optional
        The images or the feature table, if they are not where they were.
    folder_labels : bool
        True if a person sorted the images into their folders, whose names are then labels already.
    folders : path, optional
        Show no page, and write the labelled objects into this new folder, with a folder for each class.
    """
    check_whole("port", port, 0, 65_535)
    if not is_table(table):
        raise GpurqaError(f"{str(table)[:200]} is not a table; run extract on images, and review its output")
    opened = open_table(table)
    if model is not None and not isinstance(model, Model):
        model = load_model(model)
    if (
        model and opened.feature_columns
    ):  # If the model does not suit the table, say so before the page opens.
        first = replace(opened, parts=opened.parts[:1]).to_pandas().head(1)
        predict_to(model, first, None, workers=1)
    with Session(opened, as_path(output), model, source, folder_labels) as session:
        if folders is not None:
            write_folders(session, as_path(folders))
            return
        server, link = listen(session, port)
        threading.Thread(target=session.prepare, daemon=True).start()
        print(link, flush=True)
        log.info("Open that link. Every label is saved in %s as you give it. Ctrl-C stops.", output)
        if browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        with suppress(KeyboardInterrupt), server:
            server.serve_forever()
        log.info("%s: %s.", output, counted(len(session.state.file.labels), "label"))
