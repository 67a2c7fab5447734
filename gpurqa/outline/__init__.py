"""Pixels to a mask, an outline and a distance series."""

from gpurqa.outline.footers import above_data_bar
from gpurqa.outline.grey import as_image, as_picture, bits_needed, eight_bit
from gpurqa.outline.segment import find_shape
from gpurqa.outline.shape import Background, Segmentation, Shape
from gpurqa.outline.trace import distance_series
