"""The grid, scores and page of `sweep`."""
