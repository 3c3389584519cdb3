"""The special functions, with SciPy's names."""
