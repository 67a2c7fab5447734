"""The projects of ZooProcess and UVPapp, which hold scans, backgrounds and copies beside their vignettes."""

import re
from collections.abc import Iterator

from gpurqa.sources.folders import Folder, Format, Place
from gpurqa.sources.images import IMAGE_SUFFIXES
from gpurqa.sources.shards import Shard

_SUFFIXES = (*IMAGE_SUFFIXES, ".zip", ".lst", ".vig")
_NO_VIGNETTES = re.compile(r"/(zooscan_back|zooscan_scan/_raw|raw/hdr\d{14}|_work/[^/]+/multiples[^/]*)/")
"""Folders that hold no objects of their own, even if the user names them."""
_OTHER_PROJECT = re.compile(r"/(uvp|flowcam|generic)[^/]*/$")
_BACKGROUND = re.compile(r"\d{8}_\d{4}_back(ground)?_(large|narrow).*\.tif")
_WHOLE_SCAN = re.compile(r".*_((vis|msk|out|raw_)\d|sep)\.(tif|zip|gif)")
_SCANS_FOLDER = re.compile(r"/(_work/[^/]+|_raw)/$")
_WITH_VIGNETTES = {"work", "ecodata", "ecotaxa"}
"""The folders of a project in which its objects are."""


class Projects(Format):
    """Passes over all but the vignettes, which the other formats then list."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._passed_over: tuple[str, ...] = ()
        self._work: tuple[str, ...] = ()

    def visit(self, folder: Folder) -> Iterator[Shard]:
        whole = self.place.name(folder.path).lower()
        self._note_project(folder, whole)
        is_of_scan = _SCANS_FOLDER.search(whole) or folder.unclaimed(".pid")
        if folder.path.startswith(self._passed_over) or _NO_VIGNETTES.search(whole):
            rows = folder.unclaimed(*_SUFFIXES)
        elif whole.endswith("/zooscan_scan/"):
            rows = folder.unclaimed(".tif", ".zip")
        else:
            names = {row: folder.files.names[row].lower() for row in folder.unclaimed(".tif", ".zip", ".gif")}
            rows = folder.unclaimed(".vig") + [
                row
                for row, name in names.items()
                if _BACKGROUND.fullmatch(name) or (is_of_scan and _WHOLE_SCAN.fullmatch(name))
            ]
        self.place.pass_over(folder, rows, "scans, backgrounds, copies and raw files of ZooProcess or UVPapp")
        if _SCANS_FOLDER.search(whole) or folder.path.startswith(self._work):
            folder.is_class = False  # It is named after a scan or a cast.
        yield from ()

    def _note_project(self, folder: Folder, whole: str) -> None:
        """If this is a project's own folder, note which of those within it have the vignettes."""
        inner = {name.lower(): f"{folder.path}{name}/" for name in folder.folders}
        if "zooscan_scan" in inner:
            others = (name for name in inner if name.startswith(("zooscan_", "pid_process")))
            self._passed_over += tuple(inner[name] for name in others if name != "zooscan_scan")
        is_marked = _OTHER_PROJECT.search(whole) or not {"pid_process", "ecodata"}.isdisjoint(inner)
        if is_marked and {"config", "meta", "raw"} <= inner.keys():
            self._passed_over += tuple(path for name, path in inner.items() if name not in _WITH_VIGNETTES)
            self._work += tuple(path for name, path in inner.items() if name in _WITH_VIGNETTES)
