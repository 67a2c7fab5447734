"""What decides a table's values, and the record of it that every table carries."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import gpurqa
from gpurqa._core.errors import GpurqaError
from gpurqa.features import catalogue
from gpurqa.outline.options import Segmentation
from gpurqa.recurrence.parameters import Parameters

MEASUREMENT_VERSION = 1
"""Rises whenever the same image, with the same settings, would give other values."""
FORMAT_VERSION = 1
"""Rises whenever an earlier release could misread a stored table."""


@dataclass(frozen=True)
class Settings:
    """Everything but the image that decides an object's features. The back end is no part of it."""

    features: tuple[str, ...] = field(default_factory=lambda: catalogue.resolve(None))
    """Feature sets, as `catalogue.resolve` gives them."""
    segmentation: Segmentation = field(default_factory=Segmentation)
    recurrence: Parameters = field(default_factory=Parameters)

    def to_json(self) -> dict[str, Any]:
        """Give the settings as plain values that `json.dumps` takes."""
        return asdict(self) | {"features": list(self.features)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        try:
            segmentation, recurrence = Segmentation(**data["segmentation"]), Parameters(**data["recurrence"])
            return cls(tuple(data["features"]), segmentation, recurrence)
        except (KeyError, TypeError) as error:
            raise GpurqaError(f"the stored settings are damaged ({error!r})") from error

    def differences(self, other: "Settings") -> list[str]:
        """Name each setting that differs, as in "eps=3.0, not 2.5", with this one's value first."""
        mine, theirs = self.flat(), other.flat()
        return [f"{name}={mine[name]!r}, not {theirs[name]!r}" for name in mine if mine[name] != theirs[name]]

    def flat(self) -> dict[str, object]:
        """Give every setting under the name of its option."""
        return {"features": ",".join(self.features)} | asdict(self.segmentation) | asdict(self.recurrence)


@dataclass(frozen=True)
class Record:
    """How a table was made."""

    settings: Settings | None
    """None only for the output of a step over a table that had no record."""
    step: Mapping[str, Any] | None = None
    """The identity of the step that turned features into this table's columns, such as a model's."""
    masks: bool = False
    """Whether the user's masks took the place of segmentation."""
    measurement_version: int | None = MEASUREMENT_VERSION
    gpurqa_version: str = gpurqa.__version__
    labels: bool = False
    """Whether the user's file of labels took the place of the source's own. A rerun may change it."""

    def to_json(self) -> dict[str, Any]:
        """Give the record as plain values that `json.dumps` takes."""
        return {
            "format_version": FORMAT_VERSION,
            "gpurqa_version": self.gpurqa_version,
            "measurement_version": self.measurement_version,
            "settings": self.settings and self.settings.to_json(),
            "masks": self.masks,
            "labels": self.labels,
            "step": self.step and dict(self.step),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], name: str) -> Self:
        """Undo `to_json`. `name` is what messages call the table."""
        try:
            if data["format_version"] > FORMAT_VERSION:
                raise GpurqaError(
                    f"{name} has format version {data['format_version']}, and gpurqa {gpurqa.__version__} "
                    f"reads up to {FORMAT_VERSION}; upgrade gpurqa"
                )
            settings = data["settings"] and Settings.from_json(data["settings"])
            versions = data["measurement_version"], data["gpurqa_version"]
            return cls(settings, data["step"], data["masks"], *versions, labels=data["labels"])
        except (KeyError, TypeError) as error:
            raise GpurqaError(f"the record of {name} is damaged ({error!r})") from error

    def differences(self, other: "Record") -> list[str]:
        """Name all that keeps the rows of two tables from being mixed, with this one's value first."""
        found = self.settings.differences(other.settings) if self.settings and other.settings else []
        mine, theirs = (
            {"measurement version": record.measurement_version, "masks": record.masks, **(record.step or {})}
            for record in (self, other)
        )
        return found + [
            f"{name}={mine.get(name)!r:.80}, not {theirs.get(name)!r:.80}"
            for name in mine | theirs
            if mine.get(name) != theirs.get(name)
        ]
