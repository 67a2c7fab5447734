"""Instruments."""

from gpurqa.sources.samples import Direction


def usual_direction(name: str | None) -> Direction | None:
    """Give the way on which an instrument samples."""
    return {"LOKI": Direction.UP, "UVP5": Direction.DOWN, "UVP6": Direction.DOWN}.get(name or "")
