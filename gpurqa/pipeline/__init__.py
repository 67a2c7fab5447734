"""Units of input to a table: in this process or over Dask, written part by part, and resumed."""
