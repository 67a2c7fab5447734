"""A trained model, and its file: a zip of `model.json` and NumPy arrays. Loading it runs no code."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpurqa._core import VERSION
from gpurqa._core.arrays import Array, namespace
from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import MODEL_HEADER, Kind, PathLike, as_path, check_output, write_bytes
from gpurqa.classify import calibration, novelty, probabilities
from gpurqa.classify.contract import MODELS, Arrays, method
from gpurqa.classify.models import lda, staged
from gpurqa.classify.models.numerics import BLOCK_ROWS, in_blocks
from gpurqa.classify.probabilities import Reliability
from gpurqa.classify.stages import Stages
from gpurqa.table import Provenance

FORMAT = "gpurqa model"
FORMAT_VERSION = 1
"""Rises whenever an earlier release could misread a file. A predictor never changes within a version."""
GROUPS = ("arrays", "calibration", "novelty")
"""The fields of `Model` that hold arrays. Each is a folder in the zip."""
MAX_BYTES = 1 << 30


class Predictions(NamedTuple):
    """What a model says of each row, in arrays of the kind that it was given."""

    best: Array
    """The best class's place in `Model.classes`."""
    confidence: Array
    """The chance that it is right, in the training set's mix of classes."""
    novel: Array
    """Whether the row is unlike every class."""


class Assessment(NamedTuple):
    """The fields of `Predictions`, and all else that `predict` stores."""

    best: Array
    confidence: Array
    novel: Array
    novelty: Array
    """About one object of the known classes in 10 ** novelty is as unlike them. NaN for a model of 0.1.0."""
    probabilities: Array
    """Of each class, in float32."""


@dataclass(frozen=True, eq=False)
class Model:
    """A trained classifier, as `train` and `load_model` give it."""

    name: str
    """The kind of model, such as `lda` or `mlp`."""
    classes: tuple[str, ...]
    counts: tuple[int, ...]
    """The training objects in each class."""
    features: tuple[str, ...]
    """The feature sets that it reads. Empty if it was trained on columns given by name."""
    columns: tuple[str, ...]
    balanced: bool
    seed: int
    record: Provenance | None
    """How the training table was measured, where that is recorded."""
    pixel_size_um: tuple[float, float] | None
    """The least and greatest pixel size in training, where known."""
    arrays: Arrays = field(repr=False)
    calibration: Arrays = field(repr=False)
    novelty: Arrays = field(repr=False)

    def scores(self, x: Array) -> Array:
        """Score each row of `columns` for each class. `x` is a NumPy or a CuPy array."""
        return in_blocks(self._scorer(x), x)

    def classify(self, x: Array) -> Predictions:
        """Classify rows of finite values of `columns`. `x` is a NumPy or a CuPy array."""
        return Predictions(*self._assess(x, with_probabilities=False)[:3])

    def predict_proba(self, x: Array) -> Array:
        """Give each row's calibrated probability of each of `classes`.

        They hold in the training set's mix of classes, or in an even mix if the model is `balanced`.

        Parameters
        ----------
        x : DataFrame, or NumPy or CuPy array
            A feature table, or rows of `columns`. The values must be finite.
        """
        if isinstance(x, pd.DataFrame):
            if absent := [name for name in self.columns if name not in x.columns]:
                raise GpurqaError(f"`x` lacks {len(absent)} of the model's features, such as {absent[0]!r}")
            x = x[list(self.columns)].to_numpy(np.float64)
        score, arrays = self._scorer(x), _beside(x, self.calibration)
        chances = in_blocks(lambda block: probabilities.apply(arrays, score(block)), x).astype(np.float64)
        return chances / chances.sum(axis=1, keepdims=True)

    def assess(self, x: Array) -> Assessment:
        """Do the work of `classify` and `predict_proba` on an array, and give each row's novelty too."""
        return self._assess(x, with_probabilities=True)

    @property
    def reliability(self) -> Reliability | None:
        """What training learnt of its probabilities. None for a model of release 0.1.0."""
        return Reliability.of({**self.calibration, **self.novelty})

    def _assess(self, x: Array, with_probabilities: bool) -> Assessment:
        xp = namespace(x)
        score = self._scorer(x)
        curve, known = _beside(x, self.calibration), _beside(x, self.novelty)
        best, confidence, novel, novelties = (
            xp.empty(len(x), kind) for kind in (np.intp, float, bool, float)
        )
        chances = xp.empty((len(x), len(self.classes) if with_probabilities else 0), np.float32)
        for start in range(0, len(x), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            scores = score(x[block])
            best[block] = scores.argmax(axis=1)
            confidence[block] = calibration.apply(curve, scores)
            novelties[block], novel[block] = novelty.apply(known, x[block], scores)
            if with_probabilities:
                chances[block] = probabilities.apply(curve, scores)
        return Assessment(best, confidence, novel, novelties, chances)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file, whole or not at all. An existing file is kept unless `overwrite`."""
        write_bytes(check_output(path, Kind.MODEL, overwrite), _to_bytes(self))

    @cached_property
    def digest(self) -> str:
        """A name for the model that follows from the contents of its file."""
        return _digest(_to_bytes(self))

    def loadings(self) -> pd.DataFrame:
        """Give an `lda` model's loadings: a row for each feature and a column for each root."""
        return self._by_root(self._lda()["loadings"], self.columns)

    def important_features(self) -> pd.DataFrame:
        """Mark the loadings that reach 10% of the largest with the same sign on the same root."""
        return self._by_root(lda.important(self._lda()["loadings"]), self.columns)

    def proportion_of_trace(self) -> "pd.Series[float]":
        """Give each root's share of the between-class variance, for an `lda` model."""
        shares: pd.Series[float] = self._by_root(self._lda()["proportion_of_trace"][None], ("share",)).iloc[0]
        return shares

    def canonical_scores(self, table: pd.DataFrame) -> pd.DataFrame:
        """Project a table's rows on the roots of an `lda` model."""
        x = table[list(self.columns)].to_numpy(np.float64)
        return self._by_root(lda.canonical_scores(self._lda(), x), table.index)

    def stages(self) -> Stages:
        """Give a `staged` model's groups, named by number, and the features that each stage uses."""
        if self.name != "staged":
            raise GpurqaError(f"only the model staged has stages, and this is {self.name}")
        return staged.stages_of(self.arrays, self.classes, self.columns)

    def _scorer(self, x: Array) -> Callable[[Array], Array]:
        if x.ndim != 2 or x.shape[1] != len(self.columns):
            raise GpurqaError(f"the model reads rows of {len(self.columns)} features, not shape {x.shape}")
        if not namespace(x).isfinite(x).all():
            raise GpurqaError("features must be finite; leave out the rows whose status is not ok")
        return partial(method(self.name).scores, _beside(x, self.arrays))

    def _lda(self) -> Arrays:
        if self.name != "lda":
            raise GpurqaError(f"only the model lda has roots and loadings, and this is {self.name}")
        return self.arrays

    @staticmethod
    def _by_root(values: Array, index: "tuple[str, ...] | pd.Index[str]") -> pd.DataFrame:
        return pd.DataFrame(values, index=index, columns=[f"LD{k + 1}" for k in range(values.shape[1])])


def _beside(x: Array, arrays: Mapping[str, Array]) -> Arrays:
    """Put arrays where `x` is."""
    return {name: namespace(x).asarray(array) for name, array in arrays.items()}


def _to_bytes(model: Model) -> bytes:
    """Give the contents of a model's file. Equal models give equal bytes."""
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "classes": model.classes,
        "counts": model.counts,
        "features": model.features,
        "columns": model.columns,
        "balanced": model.balanced,
        "seed": model.seed,
        "record": model.record and model.record.to_json(),
        "pixel_size_um": model.pixel_size_um,
        "arrays": {group: sorted(getattr(model, group)) for group in GROUPS},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MODEL_HEADER), json.dumps(header, indent=1))
        for group in GROUPS:
            for name, array in sorted(getattr(model, group).items()):
                with archive.open(zipfile.ZipInfo(f"{group}/{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def load_model(path: PathLike) -> Model:
    """Read a model file.

    Parameters
    ----------
    path : path
        A file that `train` or `Model.save` wrote, on any machine and back end.

    Raises
    ------
    GpurqaError
        If the file is missing, damaged, not a model, or in the format of a later release.
    """
    path = as_path(path)
    if not path.is_file():
        raise GpurqaError(f"{path} {'is not a model file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                model = _read(archive, str(path))
            _try_out(model)
        except _Refusal:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen types on damaged bytes
            raise GpurqaError(f"{path} is damaged or is not a gpurqa model ({error})") from error
    vars(model)["digest"] = _digest(
        path.read_bytes()
    )  # An earlier release may have spelt the header otherwise.
    return model


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class _Refusal(GpurqaError):
    """The file may be sound, but this release will not load it."""


def _read(archive: zipfile.ZipFile, name: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise _Refusal(f"{name} holds more than {MAX_BYTES >> 30} GiB, which is the limit for a model")
    header = json.loads(archive.read(MODEL_HEADER))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["format_version"] > FORMAT_VERSION or header["model"] not in MODELS:
        raise _Refusal(
            f"{name} is a {header['model']!r} model in format version {header['format_version']!r}, which is "
            f"newer than gpurqa {VERSION}; upgrade gpurqa"
        )
    groups = {
        group: {
            key: np.load(io.BytesIO(archive.read(f"{group}/{key}.npy")), allow_pickle=False)
            for key in header["arrays"][group]
        }
        for group in GROUPS
    }
    sizes = header["pixel_size_um"]
    return Model(
        name=header["model"],
        classes=_names(header, "classes"),
        counts=tuple(map(int, header["counts"])),
        features=_names(header, "features"),
        columns=_names(header, "columns"),
        balanced=bool(header["balanced"]),
        seed=int(header["seed"]),
        record=Provenance.from_json(header["record"], name) if header["record"] else None,
        pixel_size_um=(float(sizes[0]), float(sizes[1])) if sizes else None,
        **groups,
    )


def _names(header: Mapping[str, object], key: str) -> tuple[str, ...]:
    names = header[key]
    if not isinstance(names, list) or len({name for name in names if isinstance(name, str)}) < len(names):
        raise ValueError(f"its {key} are not a list of distinct names")
    return tuple(names)


def _try_out(model: Model) -> None:
    """Check that the arrays are finite and fit together, by classifying some rows."""
    for group in GROUPS:
        for name, array in getattr(model, group).items():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise ValueError(f"{group}/{name} is not an array of finite numbers")
    x = np.zeros((3, len(model.columns)))
    if model.scores(x).shape != (3, len(model.classes)) or len(model.counts) != len(model.classes):
        raise ValueError("its arrays do not match its classes")
    model.assess(x)
    if known := model.reliability:
        sizes = {len(known.priors), len(known.held_out), len(known.ambiguity), len(known.novel_shares)}
        if sizes != {len(model.classes)} or min(known.priors) <= 0:
            raise ValueError("its calibration does not match its classes")
