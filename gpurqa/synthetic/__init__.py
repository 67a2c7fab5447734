"""Seeded generators of labelled images, for the demo, the notebooks and the tests."""
