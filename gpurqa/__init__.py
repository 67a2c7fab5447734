"""Recurrence features and classes for plankton images, on CPUs and GPUs."""

import lazy_loader

from gpurqa._core import VERSION

__version__ = VERSION

# The public names are listed in __init__.pyi. They load on first use, so `import gpurqa` costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
