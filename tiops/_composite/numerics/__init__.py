"""NumPy's numerical functions: bins, interpolation, polynomials, and folds by any function of two arrays."""
