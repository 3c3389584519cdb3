"""Programs under `vmap`, with their own inputs as the last example of a batch."""

import random

import tiops
from fuzz.dtypes import is_inexact

_EXACT_FOLDS = {"max", "min", "argmax", "argmin", "any", "all", "sort", "argsort"}


def is_exact(program, values):
    """Return whether a batch must give the program's own bits. It may add floats in another order."""
    folds = (step for step in program.steps if step.kind == "fold" and step.op not in _EXACT_FOLDS)
    return not any(is_inexact(values[step.name]) for step in folds)


def in_a_batch(function, other=tiops.flip):
    """Return a function that gives the same results, as an example beside one whose inputs `other` makes from its own.

    The inputs' shapes choose which of them the two share, and the batch axes.
    """

    def batched(*inputs):
        rng = random.Random(str([x.shape for x in inputs if isinstance(x, tiops.Tensor)]))
        axes = [rng.randint(0, x.ndim) if isinstance(x, tiops.Tensor) and rng.random() < 0.7 else None for x in inputs]
        batches = [x if at is None else tiops.stack([other(x), x], at) for x, at in zip(inputs, axes, strict=True)]
        return [result[..., 1] for result in tiops.vmap(function, axes, -1, axis_size=2)(*batches)]

    return batched
