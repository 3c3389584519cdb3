"""What reductions, scans and matrix products do with each term."""
