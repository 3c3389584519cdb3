"""Fourier transforms on a GPU.

`plan` splits a transform into passes, each a launch of `kernel`. There a workgroup transforms some rows in shared
memory (`tile`), in the arithmetic of `terms`, with roots of unity from `tables`.
"""
