"""The buffers behind tensors, their pools and their limits."""
