"""The generator that has the methods of NumPy's. Its distributions are made of a few standard draws."""
