"""Empty: scikit-learn imports this module of CuPy's, and calls nothing in it."""
