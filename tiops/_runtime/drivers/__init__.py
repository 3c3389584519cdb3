"""What tiops asks of each kind of device directly, since Taichi does not."""
