"""Exponentials, logarithms, powers and trigonometry of real numbers, and exact operations."""
