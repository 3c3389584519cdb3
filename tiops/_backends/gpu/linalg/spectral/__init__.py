"""`qr`, `eigh` and `svd` of stacks of small matrices, by LAPACK's methods. Sizes are run-time arguments."""
