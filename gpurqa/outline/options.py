"""What a user can say about segmentation."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from gpurqa._core.errors import GpurqaError

Background = Literal["auto", "dark", "light"]


@dataclass(frozen=True, slots=True)
class Segmentation:
    """How objects are told from the ground. The defaults work it out from each image.

    Parameters
    ----------
    background : {"auto", "dark", "light"}
        With "dark", only what is brighter than the ground is object; with "light", only what is darker.
    threshold : float, optional
        A grey value in the image's own scale. The object is what lies strictly beyond it.
    footer : int, optional
        Rows to cut from the bottom. By default a footer is detected; 0 says that there is none.
    """

    background: Background = "auto"
    threshold: float | None = None
    footer: int | None = None

    def __post_init__(self) -> None:
        if self.background not in get_args(Background):
            raise GpurqaError(f"background must be auto, dark or light, not {self.background!r}")
        # Plain Python numbers, so that the settings can be stored as JSON.
        if self.threshold is not None:
            if not (_is(self.threshold, Real) and 0 <= self.threshold < math.inf):
                raise GpurqaError(f"threshold must be a grey value of 0 or more, not {self.threshold!r}")
            object.__setattr__(self, "threshold", float(self.threshold))
        if self.footer is not None:
            if not (_is(self.footer, Integral) and self.footer >= 0):
                raise GpurqaError(f"footer must be a whole number of rows, 0 or more, not {self.footer!r}")
            object.__setattr__(self, "footer", int(self.footer))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
