"""From what the user names as a source to a stream of shards, in a fixed order."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TypeAlias, cast

from gpurqa._core.errors import GpurqaError, Unmeasurable, counted
from gpurqa._core.outputs import LITTER, PathLike, as_path
from gpurqa.sources import crops, ecotaxa, flowcam, ifcb, images, loki, videos, zooprocess
from gpurqa.sources.decode import is_image
from gpurqa.sources.folders import Findings, Folder, Format, Place, Refused
from gpurqa.sources.frames import FRAME_SUFFIXES, SampleOf, Sequences, array_frame_shards
from gpurqa.sources.images import IMAGE_SUFFIXES
from gpurqa.sources.shards import Shard
from gpurqa.sources.stores import DiskTree, Files, Tree, as_text
from gpurqa.sources.zips import Zip, ZipTree

log = logging.getLogger("gpurqa")

Source: TypeAlias = PathLike | Iterable[PathLike] | images.Arrays
"""Folders, zips, images, EcoTaxa tables, FlowCam lists or files of IFCB bins; or images in memory."""

FORMATS: tuple[type[Format], ...] = (
    zooprocess.Projects,
    crops.Detections,
    ecotaxa.Tables,
    flowcam.Runs,
    ifcb.Bins,
    loki.Hauls,
    images.Images,
)
"""Every format, in the order in which they may claim a folder's files."""
_NOTES = (".txt", ".md", ".log", ".json", ".xml", *LITTER)
"""A folder with only such files is empty. Any other file may hold objects that cannot be read."""
_VIDEOS = "videos, which need `frames=True`"
_NO_PICTURES = {
    *(*_NOTES, ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".pdf", ".doc", ".docx", ".html", ".svg"),
    *(".py", ".r", ".m", ".ipynb", ".ini", ".cfg", ".yaml", ".yml", ".toml", ".bak", ".gpurqa", ".model"),
    *(".tmd", ".dat", ".mat", ".pid", ".ctx", ".cla", ".lst", ".hdr", ".db"),
}
"""Files with any other suffix may hold pictures, and are counted if they are not read."""


class Listing:
    """A source's shards. Each pass makes them as they are asked for, in the same order, and decodes nothing.

    Parameters
    ----------
    source
        A path, several paths, or a sequence of image arrays.
    masks
        The folder or zip of the user's masks. If it lies within the source, its image files are not objects.
    is_sample
        Tells the paths that are samples. Among other paths, they may be empty.
    kept_columns
        The instruments' own columns whose cells the items are to have.
    frames
        If the images are whole frames, what gives the sample that the user names for a path.

    Raises
    ------
    GpurqaError
        Here, if a path is missing. As a pass starts, if a path holds nothing that can be read. Later, if a
        folder cannot be listed.
    """

    def __init__(
        self,
        source: Source,
        masks: Path | None = None,
        is_sample: Callable[[str], bool] = lambda _: False,
        kept_columns: Sequence[str] = (),
        frames: SampleOf | None = None,
    ) -> None:
        self._frames = frames and partial(Sequences, frames)
        self._is_sample, self._kept_columns = is_sample, kept_columns
        if isinstance(source, str | os.PathLike):
            source = [source]
        if not isinstance(source, Iterable):
            raise GpurqaError(f"A source is a path, several paths or a sequence of arrays, not {source!r}.")
        given = source if getattr(source, "ndim", 1) != 1 else list(source)
        if isinstance(given, list) and not given:
            raise GpurqaError("No source was given: the list of paths or images is empty.")
        named = isinstance(given, list) and any(isinstance(each, str | os.PathLike) for each in given)
        self.paths = _distinct(_readable([existing_path(each) for each in given])) if named else []
        self.arrays = [] if named else images.as_images(cast(images.Arrays, given))
        # Images may also be their own masks.
        is_within = masks and self.paths != [masks] and any(map(masks.is_relative_to, self.paths))
        self._masks = _spelt(masks) if masks and is_within else None
        self.findings = Findings()
        """What the latest pass has come across."""

    def __iter__(self) -> Iterator[Shard]:
        if not self.paths:
            return (array_frame_shards if self._frames else images.array_shards)(self.arrays)
        self.findings = findings = Findings(self._kept_columns)
        (first_name, first), *others = self._listers()
        shards = self._started(first_name, first, findings)
        for name, other in others:  # listed afresh in their turn, since a zip's index takes memory
            self._started(name, other, Findings())
        shards = chain(shards, chain.from_iterable(other(findings) for _, other in others))
        if (shard := next(shards, None)) is None and findings.passed_over:
            raise GpurqaError(
                f"Found no objects in {first_name}. {describe_passed_over(findings.passed_over)}"
            )
        return _reported(chain([shard] if shard else [], shards))

    def _started(
        self, name: str, lister: Callable[[Findings], Iterator[Shard]], findings: Findings
    ) -> Iterator[Shard]:
        """Look ahead as far as the first shard that is not a refusal, and refuse a path that has nothing."""
        shards = lister(findings)
        if self._may_be_empty(name):
            return shards
        refused: list[Refused] = []
        for shard in shards:
            if not isinstance(shard, Refused):
                return chain(refused, [shard], shards)
            refused.append(shard)
        if refused:
            raise GpurqaError(f"{refused[0].message}.")
        if not findings.passed_over:
            raise GpurqaError(
                f"Found no images, EcoTaxa objects, IFCB bins, FlowCam runs or LOKI pictures in {name}."
            )
        return shards

    def _may_be_empty(self, name: str) -> bool:
        return name == self._masks or (len(self.paths) > 1 and self._is_sample(name))

    def _listers(self) -> Iterator[tuple[str, Callable[[Findings], Iterator[Shard]]]]:
        """Yield each source's name, and a function that lists it. Loose files of one folder go together."""
        for folder, group in groupby(self.paths, lambda path: None if is_tree(path) else path.parent):
            if folder is None:
                yield from ((_spelt(path), partial(self._list_tree, path)) for path in group)
            else:
                names = [path.name for path in group]
                yield _spelt(folder / names[0]), partial(self._list_loose, folder, names)

    def _list_loose(self, root: Path, names: list[str], findings: Findings) -> Iterator[Shard]:
        if not self._frames:
            return _list_files(root, names, findings)
        place, given = _loose_files(root, names, findings)
        return self._frames(place).add(given, range(len(names)))

    def _list_tree(self, path: Path, findings: Findings) -> Iterator[Shard]:
        return self._walk(Place(open_tree(path), _spelt(path), findings))

    def _walk(self, place: Place) -> Generator[Shard, None, bool]:
        """Show every folder to every format, from the top down and in order of name, and enter the zips.

        Say at the end whether the tree has any data.
        """
        formats: list[Format] = [self._frames(place)] if self._frames else [kind(place) for kind in FORMATS]
        top = place.folder("")
        if isinstance(place.tree, ZipTree) and len(top.folders) == 1 and not top.unclaimed(*IMAGE_SUFFIXES):
            wrapper = place.folder(top.folders[0] + "/")
            wrapper.is_class = not wrapper.folders
        waiting, empty = [""], dict[str, None]()
        while waiting:
            folder = place.folder(waiting.pop())
            if self._masks and place.name(folder.path).startswith(f"{self._masks}/"):
                folder.claim(folder.unclaimed(*IMAGE_SUFFIXES))
            for found in formats:
                yield from found.visit(folder)
            del place.ahead[folder.path]
            _count_unread(folder, place.findings)
            has_data = not all(name.lower().endswith((*_NOTES, ".zip")) for name in folder.files.names)
            for file in folder.files.take(folder.unclaimed(".zip"), folder.path):
                has_data |= yield from self._enter(place, Zip(place.tree.store, file))
            empty[folder.path] = None
            for above in accumulate(["", *folder.path.split("/")[:-1]], "{}{}/".format) if has_data else ():
                empty.pop(above, None)
            waiting += [f"{folder.path}{name}/" for name in reversed(folder.folders)]
        for found in formats:
            yield from found.finish()
        place.findings.empty_folders += [place.name(path).rstrip("/") for path in empty]
        return "" not in empty

    def _enter(self, place: Place, archive: Zip) -> Generator[Shard, None, bool]:
        path = archive.file.path
        try:
            tree = ZipTree(archive, place.tree)
        except Unmeasurable as fault:
            yield Refused(place, path, fault)
            return True
        if tree.is_own_output:
            log.info("%s is an export of gpurqa's, and is read only if it is named.", place.name(path))
            return True
        return (yield from self._walk(Place(tree, place.source, place.findings, f"{place.prefix}{path}/")))


def _count_unread(folder: Folder, findings: Findings) -> None:
    for suffix, count in folder.others().items():
        if suffix in videos.SUFFIXES:
            findings.passed_over[_VIDEOS] += count
        elif suffix not in _NO_PICTURES and suffix not in (*IMAGE_SUFFIXES, ".zip"):
            kind = f"{as_text(suffix)} files" if suffix.startswith(".") else "files with no extension"
            findings.passed_over[f"{kind}, which are not read"] += count


def existing_path(given: object) -> Path:
    """Give the one absolute spelling of a path. A link to a file keeps its own name."""
    if not isinstance(given, str | os.PathLike):
        raise GpurqaError(f"Paths cannot be mixed with other things, such as a {type(given).__name__}.")
    path = as_path(given)
    try:
        if not os.fspath(given) or not path.exists():
            raise GpurqaError(f"No such file or folder: '{as_text(os.fspath(given))}'.")
        if not path.is_dir() and not path.is_file():
            raise GpurqaError(f"{as_text(str(path))} is neither a file nor a folder.")
        return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    except OSError as error:
        raise GpurqaError(f"Cannot read {as_text(str(path))}: {error.strerror}.") from None


def open_tree(path: Path) -> Tree:
    """Open a folder or a zip that the user has named."""
    if path.is_dir():
        return DiskTree(path)
    disk = DiskTree(path.parent)
    try:
        return ZipTree(Zip(disk.store, disk.file(path.name)))
    except Unmeasurable as fault:
        raise GpurqaError(f"{_spelt(path)}: {fault}.") from None


def is_tree(path: Path) -> bool:
    """Tell whether a path is a folder or a zip."""
    suffix = path.suffix.lower()
    return (
        path.is_dir()
        or suffix == ".zip"
        or (suffix not in IMAGE_SUFFIXES and _head(path).startswith(b"PK\3\4"))
    )


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(12)
    except OSError as error:
        raise GpurqaError(f"Cannot read {_spelt(path)}: {error.strerror}.") from None


def _spelt(path: Path) -> str:
    return as_text(path.as_posix())


def _readable(paths: list[Path]) -> Iterator[Path]:
    """Add what belongs with a bin, a collage or a table, and drop the strays that a shell's `*` brings."""
    strays = [path for path in paths if not _is_known(path)]
    if len(strays) == len(paths):
        raise GpurqaError(
            f"{_spelt(paths[0])} is not an image, a zip, an EcoTaxa table, or a file of an IFCB or a FlowCam."
        )
    if strays:
        log.warning(
            "Left out %s of no known format, such as %s.", counted(len(strays), "file"), _spelt(strays[0])
        )
    left_out = set(strays)
    lists = cache(lambda folder: {each.name for each in folder.glob(f"*{flowcam.LIST}")})
    folders = {path.parent for path in paths if path.is_dir()}
    for path in paths:
        if path.parent in folders and ecotaxa.is_table(path.name):
            yield path.parent  # from `export/*`: listed apart, the table's images would come twice
        if path.suffix.lower() in ifcb.SUFFIXES and path.is_file():
            case = str.upper if path.suffix.isupper() else str.lower
            yield from filter(Path.is_file, (path.with_suffix(case(suffix)) for suffix in ifcb.SUFFIXES))
        if (collage := flowcam.COLLAGE.fullmatch(path.name)) and collage["run"] + flowcam.LIST in lists(
            path.parent
        ):
            yield path.with_name(collage["run"] + flowcam.LIST)
        if path not in left_out:
            yield path


def _is_known(path: Path) -> bool:
    if path.suffix.lower() in (*FRAME_SUFFIXES, *ifcb.SUFFIXES, flowcam.LIST) or ecotaxa.is_table(path.name):
        return not path.name.startswith("._")
    return is_tree(path) or is_image(_head(path))


def _distinct(paths: Iterable[Path]) -> list[Path]:
    """Drop paths that are repeated, or lie in a folder that is given too."""
    unique = dict.fromkeys(paths)
    inside = {
        folder: any(up in unique for up in (folder, *folder.parents))
        for folder in {path.parent for path in unique}
    }
    return [path for path in unique if path == path.parent or not inside[path.parent]]


def _loose_files(root: Path, names: list[str], findings: Findings) -> tuple[Place, Folder]:
    """Give some files of a folder as if it held no others."""
    tree = DiskTree(root)
    return Place(tree, _spelt(root), findings), Folder("", Files.of(map(tree.file, names)), [])


def _list_files(root: Path, names: list[str], findings: Findings) -> Iterator[Shard]:
    """List some files of a folder. Plain images keep the order in which they were given."""
    place, given = _loose_files(root, names, findings)
    place.pass_over(given, given.unclaimed(*videos.SUFFIXES), _VIDEOS)
    plain = images.Images(place)
    for found in (kind(place) for kind in FORMATS if kind is not images.Images):
        yield from found.visit(given)
        yield from found.finish()
        if whole := place.ahead.get(""):  # a table has looked its images up
            rows = map(whole.files.find, names)
            given.claim([at for at, row in enumerate(rows) if row is not None and whole.claimed[row]])
    yield from plain.add(given, [row for row, claimed in enumerate(given.claimed) if not claimed])
    yield from plain.finish()


def describe_passed_over(kinds: Mapping[str, int]) -> str:
    """Say in a sentence what a listing has passed over."""
    return "Passed over: " + "; ".join(f"{kind} ({count:,})" for kind, count in kinds.items()) + "."


def _reported(shards: Iterator[Shard]) -> Iterator[Shard]:
    for shard in shards:
        if isinstance(shard, Refused):
            log.warning("%s.", shard.message)
        yield shard
