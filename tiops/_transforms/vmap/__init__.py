"""`vmap`, and the Jacobians that are made with it."""
