"""Random expressions, for comparing the ways in which a function can be run."""

import operator

import numpy as np

import tiops
from tiops import _dtypes

SHAPES = [(5, 3, 7), (7,), (5, 1, 1), (3, 7), ()]
_DTYPES = [_dtypes.float32] * 4 + [_dtypes.float16, _dtypes.bfloat16, _dtypes.float64, _dtypes.int8, _dtypes.int32]

_UNARY = [tiops.exp, tiops.tanh, tiops.abs, tiops.negative, tiops.relu, tiops.square, tiops.floor, tiops.sigmoid]
_BINARY = [operator.add, operator.sub, operator.mul, operator.mul, operator.truediv, tiops.maximum]


def _pick(rng, items):
    return items[rng.integers(len(items))]


def _random_step(rng):
    """Return how many values a step takes, and its function."""
    number, dtype, keepdims = _pick(rng, [2, -3, 0.1, 1 / 3, -0.0]), _pick(rng, _DTYPES), bool(rng.integers(2))
    unary, binary, total = _pick(rng, _UNARY), _pick(rng, _BINARY), _pick(rng, [tiops.sum, tiops.mean])
    steps = [
        *[(1, unary)] * 4,
        *[(2, binary)] * 8,
        *[(1, lambda x: binary(x, number))] * 2,
        (1, lambda x: tiops.clip(x, -100, 100).astype(dtype)),
        (3, lambda c, x, y: tiops.where(c > 0, x, y)),
        (1, lambda x: x + tiops.rand(x.shape[-1:])),
        (1, lambda x: total(x, keepdims=keepdims)),
        (1, lambda x: total(x, -1 if keepdims else 0, keepdims=keepdims) if x.ndim else x),
    ]
    return _pick(rng, steps)


def random_function(rng, length=12):
    """Return a function, which returns a list of tensors, and arrays for its arguments."""
    arrays = [rng.uniform(-3, 3, _pick(rng, SHAPES)).astype(_pick(rng, _DTYPES)) for _ in range(3)]
    arrays[0] = rng.uniform(-3, 3, SHAPES[0]).astype(np.float32)
    steps = []
    for count in range(len(arrays), len(arrays) + length):
        arity, step = _random_step(rng)
        steps.append((step, [max(rng.integers(count, size=2)) for _ in range(arity)]))  # mostly recent values
    results = [-1, -2, int(rng.integers(len(arrays), len(arrays) + length))]

    def function(*inputs):
        values = list(inputs)
        for step, operands in steps:
            values.append(step(*(values[operand] for operand in operands)))
        return [values[result] for result in results]

    return function, arrays
