"""A differential fuzzer: random programs, run eagerly and fused, against NumPy. `make fuzz` runs it."""
