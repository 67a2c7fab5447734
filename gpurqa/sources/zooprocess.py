"""The projects of ZooProcess and UVPapp, which hold scans, backgrounds and copies beside their vignettes."""

import re
from collections.abc import Iterator

from gpurqa.sources.folders import Folder, Format, Place
from gpurqa.sources.images import IMAGE_SUFFIXES
from gpurqa.sources.shards import Shard

_SUFFIXES = (*IMAGE_SUFFIXES, ".gif", ".zip", ".lst", ".vig")
_NO_VIGNETTES = re.compile(
    r"/(zooscan_(back|check|config|meta|results)(/.*)?|zooscan_scan(/_raw(/.*)?)?|raw/hdr\d{14}(/.*)?)/$",
    re.IGNORECASE,
)
"""Folders that never hold vignettes, even if the user names them."""
_WHOLE_SCAN = re.compile(
    r".*(_(vis|msk|out)\d\.(tif|zip|gif)|_sep\.gif|_back(ground)?_(large|narrow).*\.tif)"
)
_SCANS_FOLDER = re.compile(r"/_work/[^/]+/$", re.IGNORECASE)
_WITH_VIGNETTES = {"zooscan_scan", "work", "ecodata", "ecotaxa"}
"""The folders of a project in which its objects are."""


class Projects(Format):
    """Passes over all but the vignettes, which the other formats then list."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._passed_over: tuple[str, ...] = ()
        self._work: tuple[str, ...] = ()

    def visit(self, folder: Folder) -> Iterator[Shard]:
        inner = {name.lower(): f"{folder.path}{name}/" for name in folder.folders}
        if "zooscan_scan" in inner and "pid_process" in inner:
            self._passed_over += (inner["pid_process"],)
        elif {"config", "meta", "raw"} <= inner.keys() and not _WITH_VIGNETTES.isdisjoint(inner):
            self._passed_over += tuple(path for name, path in inner.items() if name not in _WITH_VIGNETTES)
            self._work += tuple(path for name, path in inner.items() if name in _WITH_VIGNETTES)
        whole, names = self.place.name(folder.path), folder.files.names
        if folder.path.startswith(self._passed_over) or _NO_VIGNETTES.search(whole):
            rows = folder.unclaimed(*_SUFFIXES)
        elif whole.lower().endswith("/_raw/"):
            rows = [row for row in folder.unclaimed(".tif", ".zip") if "_raw_" in names[row].lower()]
        else:
            rows = [
                row
                for row in folder.unclaimed(".tif", ".zip", ".gif")
                if _WHOLE_SCAN.fullmatch(names[row].lower())
            ]
            rows += folder.unclaimed(".vig")
        self.place.pass_over(folder, rows, "scans, backgrounds, copies and raw files of ZooProcess or UVPapp")
        if _SCANS_FOLDER.search(whole) or folder.path.startswith(self._work):
            folder.is_class = False  # It is named after a scan or a cast.
        yield from ()
