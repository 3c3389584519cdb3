"""Factorisations and solves on a GPU."""
