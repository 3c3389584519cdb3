"""Linear algebra: LAPACK on the host, with gradients in tiops ops."""
