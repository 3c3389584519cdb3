"""Exchanging tensors with other libraries."""
