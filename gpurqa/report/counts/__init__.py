"""The counts, concentrations and profile plot of `export`."""
