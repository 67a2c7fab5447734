"""Finding objects in whole micrographs, among other particles."""

from gpurqa.detection.canvas import cut_out, draw_overlay
from gpurqa.detection.folder import TABLE, FieldNames, staged
from gpurqa.detection.frames import FINDING, MIN_STILL_FRAMES, FrameFinder, Framing, SearchedFrame
from gpurqa.detection.search import Search, search_field
