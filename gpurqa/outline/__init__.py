"""Pixels to a mask, the mask to an outline, and the outline to a distance series."""
