"""The rows of the special functions."""
