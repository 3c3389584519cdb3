"""Polynomial coefficients, lowest power first. `make coefficients` writes these modules; do not edit them."""
