"""The arrays that programs ask for, each a function of a seed."""

import numpy as np

from tiops.testing._samples import random_bits, special_values, usual


def sample(seed, dtype, shape, special=0.0):
    """Ordinary values, with ties. A share of them, `special`, are edge cases or random bits instead."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    size = int(np.prod(shape))
    values = usual(rng, dtype, (-100, 100) if dtype.kind in "iu" and seed % 2 else (-4, 4), size)
    odd = special_values(dtype)
    others = [rng.permutation(values), rng.choice(odd, size), random_bits(rng, dtype, size)]
    for share, other in zip([0.1, special, special / 3], others, strict=True):
        chosen = rng.random(size) < share
        values[chosen] = other[chosen]
    return values.reshape(shape)


def positions(seed, shape, length):
    """Indices into an axis, which repeat and may be negative."""
    return np.random.default_rng(seed).integers(-length, max(length, 1), shape)


def mask(seed, shape):
    return np.asarray(np.random.default_rng(seed).random(shape) < 0.6)
