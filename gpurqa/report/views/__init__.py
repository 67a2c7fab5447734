"""The pictures and matrices of `inspect` and `study`."""
