"""Seeded generators of labelled images, for the demo, the notebooks and the tests."""

from gpurqa.synthetic.shapes import draw_shapes, write_shapes
