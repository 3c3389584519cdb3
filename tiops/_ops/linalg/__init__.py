"""Products, and decompositions by LAPACK on the host with gradients in tiops ops."""
