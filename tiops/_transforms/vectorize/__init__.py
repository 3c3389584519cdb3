"""New elementwise ops from scalar Python functions, which may branch and loop."""
