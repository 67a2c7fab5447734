"""Pixels to a mask, an outline, a distance series and sizes."""

from gpurqa.outline.footers import above_data_bar
from gpurqa.outline.grey import as_image, as_picture, bits_needed, eight_bit
from gpurqa.outline.margins import within_margins
from gpurqa.outline.pieces import Box
from gpurqa.outline.segment import find_shape
from gpurqa.outline.shape import Background, Segmentation, Shape
from gpurqa.outline.sizes import Sizes, in_micrometres, measure_sizes, size_mask
from gpurqa.outline.trace import distance_series
