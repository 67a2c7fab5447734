"""pandas on first use. Its import takes as long as measuring a thousand images, and `extract` needs none."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["keep_arrow_from_importing_pandas", "pd"]


class _LazyPandas:
    def __getattr__(self, name: str) -> object:
        return getattr(import_module("pandas"), name)


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _LazyPandas()


class _PandasHider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_importing_pandas() -> None:
    """Let Arrow believe that there is no pandas, until a table is converted to it or from it.

    Arrow imports pandas for its first array, only to see whether it was given a Series. So this is for a
    process of our own, which gives it none.
    """
    if "pandas" in sys.modules:
        return
    import pyarrow as pa

    sys.meta_path.insert(0, hider := _PandasHider())
    try:
        pa.array([""])  # Both its Python and its C++ look once, and remember.
    finally:
        sys.meta_path.remove(hider)
