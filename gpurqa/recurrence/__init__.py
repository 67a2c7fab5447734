"""Series to padded batches, batches to integer tallies, and tallies to measures."""
