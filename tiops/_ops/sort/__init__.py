"""Sorting, and what is found by it."""
