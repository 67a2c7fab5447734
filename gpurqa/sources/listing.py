"""From what the user names as a source to a stream of units, in a fixed order."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, Unmeasurable
from gpurqa.sources import crops, ecotaxa, ifcb, images, loki
from gpurqa.sources.decode import is_image
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.stores import DiskTree, Tree, as_path, as_text
from gpurqa.sources.units import Unit
from gpurqa.sources.zip_index import ZipTree
from gpurqa.sources.zips import Zip

logger = logging.getLogger("gpurqa")

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[PathLike] | NDArray[Any] | Iterable[NDArray[Any]]

FORMATS: tuple[type[Format], ...] = (crops.Detections, ecotaxa.Tables, ifcb.Bins, loki.Hauls, images.Images)
"""Every format, in the order in which they may claim a folder's files."""


def list_units(source: Source, masks: object = None) -> Iterator[Unit]:
    """List a source's units of work, without decoding any image.

    Parameters
    ----------
    source
        A path, several paths, or a sequence of image arrays. A path is a folder, a zip, an image, an
        EcoTaxa table or a file of an IFCB bin.
    masks
        The user's masks. If they are a folder or zip within the source, its image files are not objects.

    Returns
    -------
    iterator of Unit
        Made as they are asked for. The same input gives the same units in the same order.

    Raises
    ------
    GpurqaError
        At once, if a path is missing or holds nothing that can be read. Later, if a folder cannot be listed.
    """
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, Iterable):
        raise GpurqaError(f"A source is a path, several paths or a sequence of arrays, not {source!r}.")
    given: Any = source if getattr(source, "ndim", 1) != 1 else list(source)
    if isinstance(given, list) and not given:
        raise GpurqaError("No source was given: the list of paths or images is empty.")
    if not isinstance(given, list) or not any(isinstance(each, str | os.PathLike) for each in given):
        return images.array_units(images.as_images(given))
    paths = _distinct(_readable([existing_path(each) for each in given]))
    shelf = _masks_within(paths, masks)
    (name, first), *others = _listers(paths, shelf)
    samples: dict[str, object] = {}
    units = first(samples) if name == shelf else _not_empty(name, first(samples))
    for other_name, other in others:  # listed afresh in their turn, since a zip's index takes memory
        if other_name != shelf:
            _not_empty(other_name, other({}))
    return _reported(chain(units, chain.from_iterable(other(samples) for _, other in others)))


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
    [(name, facts)] = disk.files([path.name])
    try:
        return ZipTree(Zip(disk.store, name, tuple(facts)))
    except Unmeasurable as fault:
        raise GpurqaError(f"{_spelt(path)}: {fault}.") from None


def is_tree(path: Path) -> bool:
    """Tell whether a path is a folder or a zip."""
    suffix = path.suffix.lower()
    return path.is_dir() or suffix == ".zip" or (suffix not in images.SUFFIXES and _head(path) == b"PK\3\4")


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise GpurqaError(f"Cannot read {_spelt(path)}: {error.strerror}.") from None


def _spelt(path: Path) -> str:
    return as_text(path.as_posix())


def _readable(paths: list[Path]) -> Iterator[Path]:
    """Add what belongs with a bin's file or a table, and drop the strays that a shell's `*` brings."""
    strays = [path for path in paths if not _is_known(path)]
    if len(strays) == len(paths):
        raise GpurqaError(f"{_spelt(paths[0])} is not an image, a zip, an EcoTaxa table or an IFCB file.")
    if strays:
        logger.warning("Left out %s files of no known format, such as %s.", len(strays), _spelt(strays[0]))
    left_out = set(strays)
    folders = {path.parent for path in paths if path.is_dir()}
    for path in paths:
        if path.parent in folders and ecotaxa.is_table(path.name):
            yield path.parent  # from `export/*`: listed apart, the table's images would come twice
        if path.suffix.lower() in ifcb.SUFFIXES and path.is_file():
            case = str.upper if path.suffix.isupper() else str.lower
            yield from filter(Path.is_file, (path.with_suffix(case(suffix)) for suffix in ifcb.SUFFIXES))
        if path not in left_out:
            yield path


def _is_known(path: Path) -> bool:
    if path.suffix.lower() in (*images.SUFFIXES, *ifcb.SUFFIXES) or ecotaxa.is_table(path.name):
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


def _masks_within(paths: list[Path], masks: object) -> str | None:
    """Spell the masks' path if it is a part of the source. Images may also be their own masks."""
    if not isinstance(masks, str | os.PathLike):
        return None
    path = existing_path(masks)
    return _spelt(path) if paths != [path] and any(map(path.is_relative_to, paths)) else None


def _listers(
    paths: list[Path], shelf: str | None
) -> Iterator[tuple[str, Callable[[dict[str, object]], Iterator[Unit]]]]:
    """Yield each source's name, and a function that lists it. Loose files of one folder go together."""
    for folder, group in groupby(paths, lambda path: None if is_tree(path) else path.parent):
        if folder is None:
            yield from ((_spelt(path), partial(_list_tree, path, shelf)) for path in group)
        else:
            names = [path.name for path in group]
            yield _spelt(folder / names[0]), partial(_list_files, folder, names)


def _list_tree(path: Path, shelf: str | None, samples: dict[str, object]) -> Iterator[Unit]:
    return _walk(Place(open_tree(path), _spelt(path), samples), shelf)


def _list_files(root: Path, names: list[str], samples: dict[str, object]) -> Iterator[Unit]:
    """List some files of a folder. Plain images keep the order in which they were given."""
    tree = DiskTree(root)
    place = Place(tree, _spelt(root), samples)
    given = Folder("", tree.files(names), [])
    plain = images.Images(place)
    for found in (kind(place) for kind in FORMATS if kind is not images.Images):
        yield from found.visit(given)
        yield from found.finish()
        if whole := place.ahead.get(""):  # a table has looked its images up
            rows = map(whole.files.find, names)
            given.claim([at for at, row in enumerate(rows) if row is not None and whole.claimed[row]])
    yield from plain.add(given, [row for row, claimed in enumerate(given.claimed) if not claimed])
    yield from plain.finish()


def _walk(place: Place, shelf: str | None) -> Iterator[Unit]:
    """Show every folder to every format, from the top down and in order of name, and enter the zips."""
    formats = [kind(place) for kind in FORMATS]
    top = place.folder("")
    if isinstance(place.tree, ZipTree) and len(top.folders) == 1 and not top.unclaimed(*images.SUFFIXES):
        wrapper = place.folder(top.folders[0] + "/")
        wrapper.is_class = not wrapper.folders
    waiting = [""]
    while waiting:
        folder = place.folder(waiting.pop())
        if shelf and place.name(folder.path).startswith(f"{shelf}/"):
            folder.claim(folder.unclaimed(*images.SUFFIXES))
        for found in formats:
            yield from found.visit(folder)
        del place.ahead[folder.path]
        for path, facts in folder.files.take(folder.unclaimed(".zip"), folder.path):
            yield from _enter(place, Zip(place.tree.store, path, tuple(facts)), shelf)
        waiting += [f"{folder.path}{name}/" for name in reversed(folder.folders)]
    for found in formats:
        yield from found.finish()


def _enter(place: Place, archive: Zip, shelf: str | None) -> Iterator[Unit]:
    try:
        tree = ZipTree(archive, place.tree)
    except Unmeasurable as fault:
        yield Refused(place, archive.path, fault)
    else:
        yield from _walk(Place(tree, place.source, place.samples, f"{place.prefix}{archive.path}/"), shelf)


def _not_empty(name: str, units: Iterator[Unit]) -> Iterator[Unit]:
    """Look ahead as far as the first unit that is not a refusal."""
    refused: list[Refused] = []
    for unit in units:
        if not isinstance(unit, Refused):
            return chain(refused, [unit], units)
        refused.append(unit)
    if refused:
        raise GpurqaError(f"{refused[0].message}.")
    raise GpurqaError(f"Found no images, EcoTaxa objects, IFCB bins or LOKI pictures in {name}.")


def _reported(units: Iterator[Unit]) -> Iterator[Unit]:
    for unit in units:
        if isinstance(unit, Refused):
            logger.warning("%s.", unit.message)
        yield unit
