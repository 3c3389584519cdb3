"""Linear algebra: LAPACK on the host, with gradients and norms in tiops ops."""
