"""What `tiops.optim` exports."""
