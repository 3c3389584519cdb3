"""The error, gamma and Bessel functions and their kin."""
