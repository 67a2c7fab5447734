"""What decides a table's values, and the record of it that every table carries."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from gpurqa._core import VERSION
from gpurqa._core.errors import GpurqaError
from gpurqa.detection import Framing
from gpurqa.features import catalogue, checked_digest
from gpurqa.outline import Segmentation
from gpurqa.recurrence import Parameters

MEASUREMENT_VERSION = 2
"""Rises whenever the same image, with the same settings, would give other values."""
FORMAT_VERSION = 2
"""Rises whenever an earlier release could misread a stored table."""


@dataclass(frozen=True)
class Settings:
    """Everything but the image that decides an object's features. The back end is no part of it."""

    features: tuple[str, ...] = catalogue.DEFAULT
    """Feature sets, as `catalogue.resolve` gives them."""
    segmentation: Segmentation = field(default_factory=Segmentation)
    recurrence: Parameters = field(default_factory=Parameters)
    weights: str | None = None
    """The hash of the network's weights, once a run has read them for the set `deep`."""

    def __post_init__(self) -> None:
        if catalogue.DEEP not in self.features:
            object.__setattr__(self, "weights", None)

    def flat(self) -> dict[str, object]:
        """Give every setting under the name of its option."""
        options = {"features": ",".join(self.features)} | asdict(self.segmentation) | asdict(self.recurrence)
        return options | ({"weights": self.weights} if self.weights else {})

    def with_own_weights(self) -> Self:
        """Fill in the hash of this machine's weights, if they are needed. Other weights are refused."""
        return (
            replace(self, weights=checked_digest(self.weights)) if catalogue.DEEP in self.features else self
        )

    def with_bit_depth(self, bit_depth: int | None) -> Self:
        """Fill in the bit depth, if it is still open."""
        bits = self.segmentation.bit_depth or bit_depth
        return replace(self, segmentation=replace(self.segmentation, bit_depth=bits))


@dataclass(frozen=True)
class Provenance:
    """How a table was made."""

    settings: Settings | None
    """None only for predictions from a table that did not say how it was measured."""
    model: Mapping[str, Any] | None = None
    """For predictions: the model's digest, its classes, the limit for `unsure`, and its `reliability`."""
    masks: bool = False
    """Whether the user's masks took the place of segmentation."""
    measurement_version: int | None = MEASUREMENT_VERSION
    gpurqa_version: str = VERSION
    given: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The `labels`, `classes`, `samples` and `pixel_size` that the run was given, as messages name them."""
    frames: Framing | None = None
    """How its objects were found, if they come from whole frames. A model takes them like any others."""

    @property
    def bit_depth(self) -> int | None:
        """The bits of its deep images, if it has any."""
        return self.settings.segmentation.bit_depth if self.settings else None

    def to_json(self) -> dict[str, Any]:
        """Give the record as plain values that `json.dumps` takes."""
        return {
            "format_version": FORMAT_VERSION,
            "gpurqa_version": self.gpurqa_version,
            "measurement_version": self.measurement_version,
            "settings": self.settings and asdict(self.settings) | {"features": list(self.settings.features)},
            "masks": self.masks,
            "frames": self.frames and asdict(self.frames),
            "labels": "labels" in self.given,
            "given": {option: list(names) for option, names in self.given.items()},
            "step": self.model and dict(self.model),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], name: str) -> Self:
        """Read the record of any released format. `name` is what messages call the table."""
        try:
            if data["format_version"] > FORMAT_VERSION:
                raise GpurqaError(
                    f"{name} has format version {data['format_version']}, and gpurqa {VERSION} "
                    f"reads up to {FORMAT_VERSION}; upgrade gpurqa"
                )
            if settings := data["settings"]:
                options = Segmentation(**settings["segmentation"]), Parameters(**settings["recurrence"])
                settings = Settings(tuple(settings["features"]), *options, settings.get("weights"))
            given = data.get("given", {"labels": ["a file"]} if data["labels"] else {})
            versions = data["measurement_version"], data["gpurqa_version"]
            frames = Framing(**data["frames"]) if data.get("frames") else None
            return cls(settings, data["step"], data["masks"], *versions, given, frames)
        except (KeyError, TypeError) as error:
            raise GpurqaError(f"the record of {name} is damaged ({error!r})") from error

    def to_text(self) -> str | None:
        """Give the `settings` column: the measurement version, and each setting that is not the default."""
        if self.settings is None:
            return None
        defaults = replace(self, settings=Settings(self.settings.features), masks=False)._measuring()
        changed = {name: value for name, value in self._measuring().items() if value != defaults.get(name)}
        changed |= self.framing() if self.frames else {}
        return " ".join(
            f"{name}={value!r}" for name, value in {"version": self.measurement_version, **changed}.items()
        )

    @classmethod
    def from_text(cls, text: str, features: tuple[str, ...]) -> Self:
        """Undo `to_text`."""
        try:
            values = {
                name: ast.literal_eval(value) for name, value in (each.split("=") for each in text.split())
            }
            version, masks = values.pop("version"), values.pop("masks", False)
            weights = values.pop("weights", None)
            names = [each.name for each in fields(Segmentation) if each.name in values]
            segmentation = Segmentation(**{name: values.pop(name) for name in names})
            framing = {each.name: values.pop(each.name) for each in fields(Framing) if each.name in values}
            frames = Framing(**framing) if values.pop("frames", False) else None
            settings = Settings(features, segmentation, Parameters(**values), weights)
            return cls(settings, None, masks, version, frames=frames)
        except (KeyError, TypeError, ValueError, SyntaxError) as error:
            raise GpurqaError(
                f"the settings {text!r:.200} cannot be read by this release of gpurqa"
            ) from error

    def with_features(self, features: tuple[str, ...]) -> Self:
        """Give the record of a table that has just these feature sets."""
        return replace(self, settings=self.settings and replace(self.settings, features=features))

    def differences(self, other: "Provenance") -> list[str]:
        """Name each way in which two tables' objects were measured differently, this one's value first.

        A table that met no image of more than 8 bits has no bit depth, and agrees with any. So it is with
        the weights of a table that has no deep features.
        """
        mine, theirs = self._measuring(), other._measuring()
        if None in (self.bit_depth, other.bit_depth):
            mine.pop("bit_depth", None)
        return _differences(mine, theirs)

    def framing(self) -> dict[str, object]:
        """Give the settings for whole frames under the names of their options."""
        return {"frames": True, **asdict(self.frames)} if self.frames else {"frames": False}

    def framing_differences(self, other: "Provenance") -> list[str]:
        """Name each way in which two tables' objects were found differently, this one's value first."""
        return _differences(self.framing(), other.framing())

    def _measuring(self) -> dict[str, object]:
        values = self.settings.flat() if self.settings else {}
        values.pop("features", None)
        return {"measurement version": self.measurement_version, "masks": self.masks, **values}


def _differences(mine: Mapping[str, object], theirs: Mapping[str, object]) -> list[str]:
    shared = [name for name in mine if name in theirs]
    return [f"{name}={mine[name]!r}, not {theirs[name]!r}" for name in shared if mine[name] != theirs[name]]


def common_provenance(records: Sequence[Provenance | None], name: str) -> Provenance | None:
    """Give how the objects of several tables were all measured, or None if that is not known of them all."""
    known = [record for record in records if record and record.settings]
    if not known:
        return None
    # All are compared with one that has whatever bit depth and weights any of them has.
    first = next((record for record in known if record.settings and record.settings.weights), known[0])
    bit_depth = next((record.bit_depth for record in known if record.bit_depth), None)
    first = replace(first, settings=first.settings and first.settings.with_bit_depth(bit_depth))
    for record in known:
        if differences := record.differences(first):
            raise GpurqaError(
                f"the objects of {name} were not all measured alike: some have {'; '.join(differences)}. "
                "Extract them together"
            )
    if len(known) < len(records):
        return None
    frames = first.frames if all(record.frames == first.frames for record in known) else None
    return replace(first, model=None, given={}, frames=frames)
