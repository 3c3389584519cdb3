"""The tape, and gradients from it."""
