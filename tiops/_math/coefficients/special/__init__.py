"""The fitted polynomials of special functions."""
