"""The gamma function, and the functions that are built on it."""
