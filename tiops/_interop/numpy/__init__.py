"""What NumPy's ufuncs and other functions do with tensors."""
