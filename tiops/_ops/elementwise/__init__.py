"""Arithmetic, comparisons and the elementary functions."""
