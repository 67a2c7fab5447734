"""Figures and pages. The names load when they are first used, since matplotlib takes long to import."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
