"""Shapes to features: one module for each feature set, and the table that names them."""
