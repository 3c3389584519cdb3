"""The rows of `nn.functional`."""
