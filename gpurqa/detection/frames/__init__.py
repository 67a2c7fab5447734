"""Finding the organisms in a whole frame: lighting, then contrast, then pieces, then objects."""

from gpurqa.detection.frames.finder import FINDING, FrameFinder, Framing, SearchedFrame
from gpurqa.detection.frames.stills import MIN_STILL_FRAMES
