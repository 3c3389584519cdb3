"""Bessel functions: fits for the orders 0 and 1, and two methods for any other."""
