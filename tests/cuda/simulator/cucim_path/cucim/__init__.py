"""A stand-in for cuCIM, over scikit-image."""

__version__ = "26.10.00+simulated"
