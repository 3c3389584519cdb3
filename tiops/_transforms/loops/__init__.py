"""Loops and branches on arrays, and `checkpoint`: functions whose argument is traced once, into a graph of its own."""
