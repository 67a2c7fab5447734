"""A table's rows as `export` reads them, with their samples and labels."""
