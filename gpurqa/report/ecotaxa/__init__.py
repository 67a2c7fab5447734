"""The EcoTaxa archive of `export`."""
