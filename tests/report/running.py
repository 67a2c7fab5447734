"""Running the command line in this process, and reading the pages that it writes."""

import contextlib
import io
import logging
import sys
from unittest import mock

from bs4 import BeautifulSoup

from gpurqa.cli import main

AWKWARD = (
    "<script>alert(1)</script>",
    "=cmd|' /C calc'!A0",
    "$\\frac{$ _a \x1b[31m[bold]",
    "label",
    "_橈脚類",
)
"""Names for five classes, each a trap for HTML, a spreadsheet, mathtext, a terminal or a legend."""


def run(*arguments):
    """Give a command's exit code or message, and what it printed."""
    printed, log = io.StringIO(), logging.getLogger("gpurqa")
    with (
        mock.patch.object(sys, "argv", ["gpurqa", *map(str, arguments)]),
        mock.patch.object(log, "handlers", []),
        mock.patch.object(log, "level", log.level),
        contextlib.redirect_stdout(printed),
    ):
        try:
            main()
        except SystemExit as stop:
            return stop.code, printed.getvalue()


def page(path):
    return BeautifulSoup(path.read_bytes(), "html.parser")
